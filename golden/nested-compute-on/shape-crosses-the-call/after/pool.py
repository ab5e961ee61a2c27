import jax
import jax.numpy as jnp
from jax.experimental.compute_on import compute_on


@compute_on(compute_type="device_host", out_memory_spaces=jax.memory.Space.Device)
def centre(row):
    """Subtract the mean of each row."""
    return _centre_body(row)


@jax.vmap
def _centre_body(row):
    return jnp.sin(row - row.mean())


@compute_on(compute_type="device", out_memory_spaces=jax.memory.Space.Device)
def pool(x):
    rows = x.shape[0]
    centred = _centre_body(jnp.cos(x))
    return centred.reshape(rows, -1, 2).max(-1)
