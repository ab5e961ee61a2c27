import jax

mesh = jax.make_mesh((8,), ("data",), axis_types=(jax.sharding.AxisType.Auto,))


@jax.jit
def spread(x):
    return jax.lax.with_sharding_constraint(x, jax.NamedSharding(mesh, jax.P("data")))
