import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl


def _negate(x_ref, o_ref):
    o_ref[...] = -x_ref[...]


def negate(x):
    spec = pl.BlockSpec((3, 24, 100), lambda h, i: (h, i, 0))
    out = jax.ShapeDtypeStruct(x.shape, x.dtype)
    return pl.pallas_call(_negate, out, grid=(2, x.shape[1] // 24), in_specs=[spec], out_specs=spec)(x)
