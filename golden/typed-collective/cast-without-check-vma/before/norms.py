import functools

import jax
from jax._src.lax.parallel import vary_unreduced_cast
from jax.sharding import PartitionSpec as P

unchecked_map = functools.partial(jax.shard_map, check_vma=False)


def _owed(x):
    return vary_unreduced_cast(x, "data")


@jax.jit
@unchecked_map(in_specs=P("data"), out_specs=P())
def squared_norm(x):
    return jax.lax.psum(_owed((x * x).sum()), "data")
