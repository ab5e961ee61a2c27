import jax
from jax.experimental.compute_on import compute_on


def on_host(fn):
    return compute_on(fn, compute_type="device_host", out_memory_spaces=jax.memory.Space.Device)
