import jax
import jax.numpy as jnp
import numpy as np
from jax._src import error_check
from jax.sharding import Mesh

devices = np.array(jax.devices())
left = Mesh(devices[:4], ("replica",))
right = Mesh(devices[4:], ("replica",))


@jax.jit
def root(x):
    error_check.set_error_if(x < 0, "negative input")
    return jnp.sqrt(x)


def run(a, b):
    with jax.set_mesh(left):
        first = root(jax.device_put(a, jax.P("replica")))
        error_check.raise_if_error()
    with jax.set_mesh(right):
        second = root(jax.device_put(b, jax.P("replica")))
        error_check.raise_if_error()
    return jax.device_get((first, second))
