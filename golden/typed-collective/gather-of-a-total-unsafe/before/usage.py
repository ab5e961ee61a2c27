import jax
from jax import lax
from jax._src.lax.parallel import all_gather_reduced
from jax.sharding import PartitionSpec as P


def _count(mask):
    total = lax.psum(mask.sum(), "data")
    return all_gather_reduced(total, "data")


@jax.jit
def tokens_per_device(mask):
    return jax.shard_map(_count, in_specs=P("data"), out_specs=P(reduced={"data"}))(mask)
