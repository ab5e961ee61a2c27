import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.compute_on import compute_on

DATA = np.linspace(-1, 2, 8, dtype=np.float32).reshape(4, 2)


@compute_on(compute_type="device_host", out_memory_spaces=jax.memory.Space.Device)
def loglikelihood(location):
    return -jnp.sum(jnp.log1p(jnp.square(DATA - location)))


def logdensity(location):
    return loglikelihood(location) - 0.5 * jnp.sum(location**2)
