import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl


def _scale(x_ref, o_ref):
    o_ref[...] = x_ref[...] / jnp.max(x_ref[...])


def scale_tiles(x):
    spec = pl.BlockSpec((4, 128), lambda i: (i, 0))
    out = jax.ShapeDtypeStruct((16, 128), jnp.float32)
    return pl.pallas_call(_scale, out, grid=(4,), in_specs=[spec], out_specs=spec)(x)
