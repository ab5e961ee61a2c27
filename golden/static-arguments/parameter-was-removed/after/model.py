from functools import partial

import jax
import jax.numpy as jnp


@partial(jax.jit, static_argnames=("size",))
def pad(x, size):
    return jnp.pad(x, (0, size))
