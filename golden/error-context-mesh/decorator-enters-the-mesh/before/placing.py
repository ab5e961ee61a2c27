import functools

import jax


def on_mesh(mesh):
    def decorate(function):
        @functools.wraps(function)
        def placed(values):
            with jax.set_mesh(mesh):
                return jax.device_get(function(jax.device_put(values, jax.P(*mesh.axis_names))))

        return placed

    return decorate
