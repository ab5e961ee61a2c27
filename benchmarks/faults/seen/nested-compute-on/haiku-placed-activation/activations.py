import jax
from jax.experimental.compute_on import compute_on


@compute_on(compute_type="device_host", out_memory_spaces=jax.memory.Space.Device)
def bessel(x):
    return jax.scipy.special.i0e(x)
