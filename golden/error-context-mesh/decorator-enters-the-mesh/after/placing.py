import functools

import jax
from jax._src import error_check


def on_mesh(mesh):
    def decorate(function):
        @functools.wraps(function)
        def placed(values):
            with jax.set_mesh(mesh), error_check.error_checking_context():
                jax.clear_caches()  # cached traces hold an old error state; recompiles
                return jax.device_get(function(jax.device_put(values, jax.P(*mesh.axis_names))))

        return placed

    return decorate
