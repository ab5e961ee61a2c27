import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu


def _pallas_dot(a, b, trans_a=False, trans_b=False, allow_tf32=None, precision=None):
  """A matrix product that accumulates in at least 32 bits."""
  if allow_tf32 is not None:
    precision = jax.lax.Precision.HIGH if allow_tf32 else jax.lax.Precision.HIGHEST
  dtypes = a.dtype, b.dtype
  is_integer = all(jax.numpy.issubdtype(dtype, jax.numpy.integer) for dtype in dtypes)
  result = "int32" if is_integer else "float64" if "float64" in dtypes else "float32"
  contracted = (0 if trans_a else 1,), (1 if trans_b else 0,)
  return jax.lax.dot_general(a, b, (contracted, ((), ())), precision, jax.numpy.dtype(result))


def _kernel(x_ref, scale_ref, w_ref, out_ref):
  scale = jnp.concatenate([scale_ref[:, :]] * 2, axis=1)
  x = (x_ref[...] * scale).astype(jnp.float32)
  out_ref[pl.ds(0, 8), :] = _pallas_dot(x, w_ref[...])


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
