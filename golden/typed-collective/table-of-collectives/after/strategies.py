import functools

import jax
from jax.sharding import PartitionSpec as P

GATHERS = {
    "train": functools.partial(jax.lax.all_gather, to="reduced"),
    "serve": functools.partial(jax.lax.all_gather, to="invarying"),
}
SPECS = {"train": P(reduced={"fsdp"}), "serve": P()}


def unshard(w, mode):
    def body(shard):
        return GATHERS[mode](shard, "fsdp", tiled=True)

    return jax.shard_map(body, in_specs=P("fsdp"), out_specs=SPECS[mode])(w)
