import diffrax
import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.compute_on import compute_on

TIMES = np.linspace(0, 1, 5, dtype=np.float32)


@compute_on(compute_type="device_host", out_memory_spaces=jax.memory.Space.Device)
def forcing(t):
    return jnp.interp(t, TIMES, TIMES**2)


def vector_field(t, y, args):
    return forcing(t) - jnp.sin(y)


@jax.jit
@compute_on(compute_type="device", out_memory_spaces=jax.memory.Space.Device)
def solve(y0):
    term = diffrax.ODETerm(vector_field)
    return diffrax.diffeqsolve(term, diffrax.Euler(), 0.0, 1.0, 0.25, y0, max_steps=4, throw=False).ys


print(solve(jnp.ones(2)))
