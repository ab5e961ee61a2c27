import dataclasses

import jax
from jax._src.lax import parallel
from jax.sharding import PartitionSpec as P


@dataclasses.dataclass(frozen=True)
class Index:
    axis: str

    def _closest(self, points, query):
        best = ((points - query) ** 2).sum(1).min()
        best = parallel.vary_unreduced_cast(best, self.axis)
        return parallel.unreduced_pmin(best, self.axis)  # over all shards

    def distance(self, points, query):
        mapped = jax.shard_map(self._closest, in_specs=(P(self.axis), P()), out_specs=P())
        return jax.jit(mapped)(points, query)
