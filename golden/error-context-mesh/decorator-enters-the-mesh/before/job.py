import jax
import jax.numpy as jnp
from jax._src.error_check import raise_if_error, set_error_if

from placing import on_mesh

ROWS = jax.make_mesh((8,), ("rows",))
COLS = jax.make_mesh((8,), ("cols",))


@jax.checkpoint
def root(x):
    set_error_if(x < 0, "negative input")
    return jnp.sqrt(x)


def checked_root(x):
    try:
        return root(x)
    finally:
        raise_if_error()


by_rows = on_mesh(ROWS)(checked_root)


@on_mesh(COLS)
def by_cols(x):
    return checked_root(x)


def run(a, b):
    return by_rows(a), by_cols(b)
