import jax
from jax import lax
from jax.sharding import PartitionSpec as P
from jax.sharding import UnreducedKind

PENDING = P("model", unreduced={"data"}, unreduced_kind=UnreducedKind.max)


def _body(local):
    gathered = lax.all_gather(local, "model", tiled=True, to="invarying")
    return lax.pmax(gathered, "data"), lax.psum(gathered, "data")


@jax.jit
def peaks(x):
    local = lax.reduce_max(x, (0,), out_sharding=PENDING)
    return jax.shard_map(_body, in_specs=PENDING, out_specs=P())(local)
