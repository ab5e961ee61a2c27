import jax
from jax import lax
from jax.sharding import PartitionSpec as P


def _count(mask):
    total = mask.sum()
    return lax.all_gather(total, "data", to="reduced")


@jax.jit
def tokens_per_device(mask):
    return jax.shard_map(_count, in_specs=P("data"), out_specs=P(reduced={"data"}))(mask)
