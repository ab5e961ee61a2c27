import functools

import jax
from jax._src.lax import parallel
from jax.sharding import PartitionSpec as P

GATHERS = {
    "train": functools.partial(parallel.all_gather_reduced, is_async=False),
    "serve": parallel.all_gather_invariant,
}
SPECS = {"train": P(reduced={"fsdp"}), "serve": P()}


def unshard(w, mode):
    def body(shard):
        return GATHERS[mode](shard, "fsdp", tiled=True)

    return jax.shard_map(body, in_specs=P("fsdp"), out_specs=SPECS[mode])(w)
