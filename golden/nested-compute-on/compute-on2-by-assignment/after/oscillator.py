import jax
import jax.numpy as jnp
from jax.experimental.compute_on import compute_on2 as place

from hostops import decay


@place(compute_type="device", out_memory_spaces=jax.memory.Space.Device)
def _position_region(omega, t, decay_out):
    return jnp.cos(omega * t) * decay_out


def position(t, omega):
    decay_out = decay(t)
    return _position_region(omega, t, decay_out)
