import jax
import jax.numpy as jnp
from jax.experimental.compute_on import compute_on2

DEVICE = jax.memory.Space.Device


@compute_on2(compute_type="device_host", out_memory_spaces=DEVICE)
def embed(x):
    return jnp.sin(x)


@jax.jit
def head(x, activation="tanh"):
    hidden = embed(x)

    @compute_on2(compute_type="device", out_memory_spaces=DEVICE)
    def _head_region(hidden):
        return getattr(jnp, activation)(hidden)

    return _head_region(hidden)
