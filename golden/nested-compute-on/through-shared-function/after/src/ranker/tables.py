"""Operations on the embedding table, which is too large for the accelerator."""

import jax
import jax.numpy as jnp
from jax.experimental.compute_on import compute_on

SCALE = 0.5


@compute_on(compute_type="device_host", out_memory_spaces=jax.memory.Space.Device)
def lookup(table, ids):
    return lookup_body(table, ids)


def lookup_body(table, ids):
    return jnp.sin(table[ids]) * SCALE
