import flax.linen as nn
import jax
import jax.numpy as jnp
from fsdp import fully_sharded
from jax import lax
from jax.sharding import PartitionSpec as P

layer = fully_sharded(nn.Dense, "data")(2, use_bias=False)


@jax.shard_map(in_specs=P("data"), out_specs=P())
def loss(params, x):
    return lax.psum(jnp.square(layer.apply({"params": params}, x)).sum(), "data")


def grads(params, x):
    with jax.set_mesh(jax.make_mesh((4,), ("data",))):
        return jax.jit(jax.grad(loss))(*jax.device_put((params, x), P("data")))


print(grads({"kernel": jnp.ones((4, 2))}, jnp.ones((8, 4))))
