import jax
import jax.numpy as jnp
import optax
from jax import lax


def scale_by_largest_entry(axis_name):
    def update_fn(updates, state, params=None):
        local = optax.tree.max(jax.tree.map(jnp.abs, updates))
        largest = lax.pmax(lax.pcast(local, axis_name, to="unreduced"), axis_name)
        return optax.tree.scale(1 / largest, updates), state

    return optax.GradientTransformation(optax.init_empty_state, update_fn)
