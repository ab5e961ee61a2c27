import jax.numpy as jnp


def summarise(first, second):
    losses = [jnp.sum(first), jnp.sum(second)]
    valid = jnp.array([1, 0, 1])
    return (
        jnp.mean(jnp.asarray(losses)),
        jnp.sum(first, where=jnp.asarray(valid, bool)),
        jnp.sort(second)[jnp.asarray([0, 2])],
    )
