import functools

import jax
import jax.numpy as jnp
from jax.sharding import PartitionSpec as P
from maxtext.kernels.attention import gdn_fp8_projections as fp8

mesh = jax.make_mesh((4,), ("fsdp",))


def quantize_rows(w):
    local = functools.partial(fp8.quantize, axes=(0,), dtype=fp8.E4M3, axis_name="fsdp")
    with jax.set_mesh(mesh):
        return jax.jit(jax.shard_map(local, out_specs=(P("fsdp"), P())))(jax.device_put(w, P("fsdp")))


print(quantize_rows(jnp.ones((8, 4))))
