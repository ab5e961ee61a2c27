import equinox as eqx
import jax
from jax import lax
from jax.sharding import PartitionSpec as P
from jax.sharding import UnreducedKind


class MinObserver(eqx.Module):
    batch_axis: str
    channel_axis: str

    def finish(self, lowest):
        channels = lax.all_gather(lowest, self.channel_axis, tiled=True, to="reduced")
        return lax.pmin(channels, self.batch_axis)

    def __call__(self, x, key=None):
        pending = P(self.channel_axis, unreduced={self.batch_axis}, unreduced_kind=UnreducedKind.min)
        lowest = lax.reduce_min(x, (0,), out_sharding=pending)
        return jax.shard_map(self.finish, out_specs=P(None, reduced={self.channel_axis}))(lowest)
