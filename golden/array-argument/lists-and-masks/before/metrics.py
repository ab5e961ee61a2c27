import jax.numpy as jnp


def summarise(first, second):
    losses = [jnp.sum(first), jnp.sum(second)]
    valid = jnp.array([1, 0, 1])
    return jnp.mean(losses), jnp.sum(first, where=valid), jnp.sort(second)[[0, 2]]
