import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu


def _kernel(x_ref, scale_ref, w_ref, out_ref):
  scale = jnp.concatenate([scale_ref[:, :]] * 2, axis=1)
  x = (x_ref[...] * scale).astype(jnp.float32)
  out_ref[pl.ds(0, 8), :] = jnp.dot(x, w_ref[...], preferred_element_type=jnp.float32)


def scaled_product(x, scale, w):
  return pl.pallas_call(
      _kernel,
      out_shape=jax.ShapeDtypeStruct((16, 128), jnp.float32),
      grid=(2,),
      in_specs=[
          pl.BlockSpec((8, 256), lambda i: (i, 0)),
          pl.BlockSpec((8, 128), lambda i: (i, 0)),
          pl.BlockSpec(index_map=lambda i: (0, 0), block_shape=(256, 128)),
      ],
      out_specs=pl.BlockSpec((8, 128), lambda i: (i, 0)),
      compiler_params=pltpu.CompilerParams(dimension_semantics=("parallel",)),
  )(x, scale, w)
