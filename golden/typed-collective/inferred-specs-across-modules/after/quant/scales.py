import jax
from jax.sharding import PartitionSpec as P

from quant import stats


def _everywhere(low):
    low = jax.lax.all_gather(jax.lax.pmin(low, axis_name="data"), "model", tiled=True, to="invarying")
    return low


@jax.jit
def floors(x):
    return jax.shard_map(_everywhere, out_specs=P())(stats.column_minima(x, over="data"))
