from functools import partial

import jax
import jax.numpy as jnp

LAST = jax.devices()[-1]


@partial(jax.jit, device=LAST, static_argnames="mode")
def activate(x, mode):
    return jnp.tanh(x) if mode == "tanh" else x


zeros = jax.jit(lambda: jnp.zeros(3), device=LAST)
on_cpu = jax.jit(jnp.negative, backend="cpu")
anywhere = jax.jit(jnp.abs, backend=None)
