import jax
import jax.numpy as jnp
from jax._src.error_check import error_checking_context, raise_if_error, set_error_if


@jax.shard_map(in_specs=jax.P("rows"), out_specs=jax.P("rows"))
def root(block):
    set_error_if(block < 0, "negative input")
    return jnp.sqrt(block)


def run(a, b):
    with jax.set_mesh(jax.make_mesh((8,), ("rows",))), error_checking_context():
        roots = [root(jax.device_put(values, jax.P("rows"))) for values in (a, b)]
        raise_if_error()
    return jax.device_get(roots)
