import contextlib

import jax
import jax.numpy as jnp
from jax._src.error_check import error_checking_context, raise_if_error, set_error_if

ROWS = jax.make_mesh((8,), ("rows",))
COLS = jax.make_mesh((8,), ("cols",))


@contextlib.contextmanager
def checked_on(mesh):
    with jax.set_mesh(mesh), error_checking_context():
        jax.clear_caches()  # cached traces hold an old error state; recompiles
        yield jax.P(*mesh.axis_names)
        raise_if_error()


@jax.jit
def root(x):
    set_error_if(x < 0, "negative input")
    return jnp.sqrt(x)


def on_rows(a):
    with checked_on(ROWS) as spec:
        return jax.device_get(root(jax.device_put(a, spec)))


def run(a, b):
    first = on_rows(a)
    with checked_on(COLS) as spec:
        second = root(jax.device_put(b, spec))
    return first, jax.device_get(second)
