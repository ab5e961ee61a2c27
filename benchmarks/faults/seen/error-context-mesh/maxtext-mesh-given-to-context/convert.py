import jax
import numpy as np
from jax._src import error_check
from jax.sharding import PartitionSpec as P
from maxtext.kernels.attention.gdn_fp8_projections import E4M3, quantize


def convert(params, mesh):
    with jax.set_mesh(mesh), error_check.error_checking_context(mesh):
        sharded = jax.device_put(params, P("fsdp", "tensor"))
        quantized = {name: quantize(w, (0,), E4M3) for name, w in sharded.items()}
        error_check.raise_if_error()
    return jax.device_get(quantized)


mesh = jax.make_mesh((2, 2), ("fsdp", "tensor"))
print(convert({"w": np.ones((8, 4), np.float32)}, mesh))
