from functools import partial

import jax
import numpy as np
from jax import lax
from jax.sharding import Mesh
from jax.sharding import PartitionSpec as P

mesh = Mesh(np.array(jax.devices()).reshape(4, 2), ("data", "model"))


def column_sums(x):
    def local(block):
        return lax.psum(block.sum(0), "data")

    return jax.shard_map(local, mesh=mesh, in_specs=P("data", "model"), out_specs=P("model"))(x)


# Every shard holds the same rows after the gather, which the checker cannot see.
@partial(jax.shard_map, mesh=mesh, in_specs=P("data"), out_specs=P(), check_vma=False)
def gather_rows(block):
    return lax.all_gather(block, "data", tiled=True)


def reverse_shards(x):
    gather = lambda block: lax.all_gather(block, "data")[::-1].reshape(-1, block.shape[1])
    return jax.shard_map(gather, mesh=mesh, in_specs=P("data"), out_specs=P(), check_vma=False)(x)


def centre_each_shard(layer, x):
    """Split the batch by hand and leave the model axis to the compiler."""

    def local(block):
        return layer(block - block.mean(0))

    mapped = jax.shard_map(
        local,
        mesh=mesh,
        in_specs=P("data"),
        out_specs=P("data"),
        check_vma=False,
        axis_names={"data"},
    )
    return jax.jit(mapped)(x)
