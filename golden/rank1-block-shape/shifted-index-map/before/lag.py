import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl


def _difference(now_ref, later_ref, out_ref):
    out_ref[...] = later_ref[...] - now_ref[...]


def lagged_difference(x):
    here = pl.BlockSpec((100,), lambda i: (i,))
    ahead = pl.BlockSpec((100,), lambda i: (i + 1,))
    out = jax.ShapeDtypeStruct((900,), jnp.float32)
    return pl.pallas_call(_difference, out, grid=(9,), in_specs=[here, ahead], out_specs=here)(x, x)
