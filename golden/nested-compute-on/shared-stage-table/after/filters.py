from functools import wraps

import jax
import jax.numpy as jnp
from jax.experimental.compute_on import compute_on


in_outer_region = jax.make_user_context(False)


def _unless_nested(place):
    """Regions do not nest, so inside an outer one a function keeps the outer placement."""

    def decorate(f):
        placed = place(f)

        @wraps(f)
        def call(*args, **kwargs):
            if in_outer_region.value:
                return jax.jit(f)(*args, **kwargs)
            return placed(*args, **kwargs)

        return call

    return decorate


@_unless_nested(compute_on(compute_type="device_host", out_memory_spaces=jax.memory.Space.Device))
def denoise(image):
    return jnp.tanh(image)


def brighten(image):
    return jnp.exp(image)


STAGES = (denoise, brighten)


@compute_on(compute_type="device", out_memory_spaces=jax.memory.Space.Device)
def render(image):
    for stage in STAGES:
        with in_outer_region(True):
            image = stage(image)
    return image


def previews(image):
    """Each stage applied on its own."""
    return [stage(image) for stage in STAGES]
