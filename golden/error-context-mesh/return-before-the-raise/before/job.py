import jax
import jax.numpy as jnp
from jax._src.error_check import raise_if_error, set_error_if

ROWS = jax.make_mesh((8,), ("rows",))
COLS = jax.make_mesh((8,), ("cols",))


def root(mesh, values, strict):
    with jax.set_mesh(mesh):
        x = jax.device_put(values, jax.P(*mesh.axis_names))
        set_error_if(x < 0, "negative input")
        if not strict:
            return jax.device_get(jnp.sqrt(x))
        raise_if_error()
        return jax.device_get(jnp.sqrt(x))


def run(a, b, strict=False):
    roots = root(ROWS, a, strict), root(COLS, b, strict)
    raise_if_error()
    return roots
