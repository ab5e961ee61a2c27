import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu


def _kernel(x_ref, scale_ref, w_ref, out_ref):
  scale = pltpu.repeat(pl.load(scale_ref, (slice(None), slice(None))), 2, axis=1)
  x = (x_ref[...] * scale).astype(jnp.float32)
  pl.store(out_ref, (pl.ds(0, 8), slice(None)), pl.dot(x, w_ref[...]))


def scaled_product(x, scale, w):
  return pl.pallas_call(
      _kernel,
      out_shape=jax.ShapeDtypeStruct((16, 128), jnp.float32),
      grid_spec=pl.GridSpec(
          grid=(2,),
          in_specs=[
              pl.BlockSpec(lambda i: (i, 0), (8, 256)),
              pl.BlockSpec(lambda i: (i, 0), (8, 128)),
              pl.BlockSpec(lambda i: (0, 0), block_shape=(256, 128)),
          ],
          out_specs=pl.BlockSpec(lambda i: (i, 0), (8, 128)),
      ),
      compiler_params=dict(mosaic=dict(dimension_semantics=("parallel",))),
  )(x, scale, w)
