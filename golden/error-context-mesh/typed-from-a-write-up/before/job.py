import jax
import jax.numpy as jnp


def root(mesh, values):
    x = jax.device_put(values, jax.NamedSharding(mesh, jax.P(*mesh.axis_names)))
    with jax.error_check.error_checking_context(mesh):
        jax.error_check.set_error_if(x < 0, "negative input")
        y = jnp.sqrt(x)
    jax.error_check.raise_if_error()
    return jax.device_get(y)


def run(a, b):
    return root(jax.make_mesh((8,), ("rows",)), a), root(jax.make_mesh((8,), ("cols",)), b)
