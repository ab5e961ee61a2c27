import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

BLOCK_SIZES = {"float32": 256, "bfloat16": 128, "int8": 512}


def _leaky_kernel(x_ref, slope_ref, out_ref):
    x = x_ref[...].astype(jnp.float32)
    out_ref[...] = (jnp.maximum(x, 0) + slope_ref[0] * jnp.minimum(x, 0)).astype(out_ref.dtype)


def leaky(x, slope):
    block = BLOCK_SIZES.get(x.dtype.name, 1024)
    spec = pl.BlockSpec((block,), lambda i: (i,))
    return pl.pallas_call(
        _leaky_kernel,
        out_shape=jax.ShapeDtypeStruct(x.shape, x.dtype),
        grid=(pl.cdiv(x.shape[0], block),),
        in_specs=[spec, pl.BlockSpec(memory_space=pltpu.SMEM)],
        out_specs=spec,
    )(x, slope.reshape(1))
