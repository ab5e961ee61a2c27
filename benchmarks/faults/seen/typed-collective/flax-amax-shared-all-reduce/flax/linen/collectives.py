from jax import lax


def all_reduce(local, axis_name, collective=lax.psum):
    pending = lax.pcast(local, axis_name, to="unreduced")
    return collective(pending, axis_name)
