from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
from jax._src.error_check import raise_if_error, set_error_if

ROWS = jax.make_mesh((8,), ("rows",))
COLS = jax.make_mesh((8,), ("cols",))


def root(mesh, values):
    with jax.set_mesh(mesh):
        x = jax.device_put(values, jax.P(*mesh.axis_names))
        set_error_if(x < 0, "negative input")
        raise_if_error()
        return jax.device_get(jnp.sqrt(x))


def run(a, b):
    with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as other:
        first, second = one.submit(root, ROWS, a), other.submit(root, COLS, b)
    return first.result(), second.result()
