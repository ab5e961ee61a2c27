import jax.numpy as jnp


def loss(errors):
    return (jnp.mean(errors) * (1 + 1)) ** 2
