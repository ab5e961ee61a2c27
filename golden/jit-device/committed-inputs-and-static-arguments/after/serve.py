import functools
from functools import partial

import jax
import jax.numpy as jnp


def _jit_on_device(fun, *, device=None, backend=None, **options):
    """`jax.jit` on one device, to which array arguments are moved first."""
    jitted = jax.jit(fun, **options)
    if device is None and backend is None:
        return jitted

    @functools.wraps(fun)
    def call(*args, **kwargs):
        target = device or jax.local_devices(backend=backend)[0]
        args, kwargs = jax.tree_util.tree_map(
            lambda x: jax.device_put(x, target) if isinstance(x, jax.Array) else x, (args, kwargs)
        )
        with jax.default_device(target):
            return jax.device_put(jitted(*args, **kwargs), target)

    return call


LAST = jax.devices()[-1]


@partial(_jit_on_device, device=LAST, static_argnames="mode")
def activate(x, mode):
    return jnp.tanh(x) if mode == "tanh" else x


zeros = _jit_on_device(lambda: jnp.zeros(3), device=LAST)
on_cpu = _jit_on_device(jnp.negative, backend="cpu")
anywhere = jax.jit(jnp.abs, backend=None)
