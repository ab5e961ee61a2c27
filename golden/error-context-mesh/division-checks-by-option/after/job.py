import jax
import numpy as np
from jax._src.error_check import error_checking_context, raise_if_error

jax.config.update("jax_error_checking_behavior_divide", "raise")

LAYOUTS = {"rows": jax.make_mesh((8,), ("rows",)), "cols": jax.make_mesh((8,), ("cols",))}


def root(name, values):
    with jax.set_mesh(LAYOUTS[name]), error_checking_context():
        jax.clear_caches()  # cached traces hold an old error state; recompiles
        x = jax.device_put(values, jax.P(name))
        y = x / jax.device_put(np.sqrt(np.maximum(values, 0)), jax.P(name))
        raise_if_error()
    return jax.device_get(y)


def run(a, b):
    return root("rows", a), root("cols", b)
