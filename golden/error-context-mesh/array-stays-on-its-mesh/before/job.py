import jax
import jax.numpy as jnp
from jax._src.error_check import raise_if_error, set_error_if

ROWS = jax.make_mesh((8,), ("rows",))
COLS = jax.make_mesh((8,), ("cols",))


def run(a, b):
    with jax.set_mesh(ROWS):
        x, y = (jax.device_put(values, jax.P("rows")) for values in (a, b))
        set_error_if(x < 0, "negative input")
        doubled = jnp.asarray(b) + jnp.zeros_like(y)
    set_error_if(doubled < 0, "negative input")
    raise_if_error()
    return jax.device_get((jnp.sqrt(x), jnp.sqrt(y)))
