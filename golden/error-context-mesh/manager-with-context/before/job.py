from contextlib import ExitStack, contextmanager

import jax
import jax.numpy as jnp
from jax._src import error_check


@contextmanager
def layout(name):
    with ExitStack() as stack:
        stack.enter_context(jax.set_mesh(jax.make_mesh((8,), (name,))))
        stack.enter_context(error_check.error_checking_context())
        yield


def root(values, name):
    x = jax.device_put(values, jax.P(name))
    error_check.set_error_if(x < 0, "negative input")
    error_check.raise_if_error()
    return jax.device_get(jnp.sqrt(x))


def run(a, b):
    with layout("rows"):
        first = root(a, "rows")
    with layout("cols"):
        return first, root(b, "cols")
