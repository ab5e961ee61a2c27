from jax import lax
from jax.sharding import PartitionSpec, UnreducedKind


def column_minima(x, over):
    spec = PartitionSpec("model", unreduced={over}, unreduced_kind=UnreducedKind.min)
    return lax.reduce_min(x, (0,), out_sharding=spec)
