import functools

import jax
import jax.numpy as jnp
from jax._src.error_check import raise_if_error, set_error_if

ROWS = jax.make_mesh((8,), ("rows",))
COLS = jax.make_mesh((8,), ("cols",))


@jax.jit
def root(x):
    set_error_if(x < 0, "negative input")
    return jnp.sqrt(x)


@functools.cache
def compiled_for(mesh):
    sharding = jax.NamedSharding(mesh, jax.P(*mesh.axis_names))
    return root.lower(jax.ShapeDtypeStruct((8,), jnp.float32, sharding=sharding)).compile()


def apply(mesh, values):
    with jax.set_mesh(mesh):
        y = compiled_for(mesh)(jax.device_put(values, jax.P(*mesh.axis_names)))
        raise_if_error()
    return jax.device_get(y)


def run(a, b):
    return apply(ROWS, a), apply(COLS, b)
