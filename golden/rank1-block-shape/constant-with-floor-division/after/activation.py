"""Squared ReLU in bfloat16."""

import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl

BLOCK = 256  # every hidden size we use is a multiple of this


def _kernel(x_ref, o_ref):
  positive = jnp.maximum(x_ref[:], 0)
  o_ref[:] = positive * positive


@jax.jit
def squared_relu(x):
  x = jnp.asarray(x, dtype=jnp.bfloat16)
  spec = pl.BlockSpec(block_shape=(BLOCK,), index_map=lambda i: i)
  return pl.pallas_call(
      _kernel,
      out_shape=jax.ShapeDtypeStruct(x.shape, x.dtype),
      in_specs=[spec],
      out_specs=spec,
      grid=(pl.cdiv(x.shape[0], BLOCK),),
  )(x)
