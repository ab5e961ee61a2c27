import jax
import jax.numpy as jnp
from flax.linen import fp8_ops
from flax.linen.collectives import all_reduce
from jax.sharding import PartitionSpec as P


@jax.jit
@jax.shard_map(mesh=jax.make_mesh((4,), ("data",)), in_specs=P("data"), out_specs=P())
def statistics(x):
    return all_reduce(x.sum(), "data"), fp8_ops.compute_amax_history(x, jnp.zeros(4))


def record(x):
    return statistics(jax.device_put(x, jax.NamedSharding(jax.make_mesh((4,), ("data",)), P("data"))))


print(record(jnp.ones((8, 2))))
