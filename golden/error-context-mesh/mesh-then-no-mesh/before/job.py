import jax
import jax.numpy as jnp
from jax._src.error_check import raise_if_error, set_error_if

ROWS = jax.make_mesh((8,), ("rows",))
COLS = jax.make_mesh((8,), ("cols",))


def root(x):
    set_error_if(x < 0, "negative input")
    raise_if_error()
    return jax.device_get(jnp.sqrt(x))


def run(a, b):
    with jax.set_mesh(ROWS):
        first = root(jax.device_put(a, jax.P("rows")))
    return first, root(jnp.asarray(b))
