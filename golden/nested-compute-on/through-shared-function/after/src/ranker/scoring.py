import jax
import jax.numpy as jnp

from . import tables


@jax.jit
def score(table, ids, query):
    rows = tables.lookup(table, ids)
    return jnp.tanh(rows @ query)


@jax.jit
def score_unplaced(table, ids, query):
    rows = tables.lookup_body(table, ids)
    return jnp.tanh(rows @ query)
