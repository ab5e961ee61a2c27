import jax.numpy as jnp


def initial_scale(value):
    scale = jnp.full((1,), value)
    return float(scale.item())
