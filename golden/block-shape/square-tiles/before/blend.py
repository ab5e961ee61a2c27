import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl

TILE = 100


def _blend(a_ref, b_ref, o_ref):
    o_ref[...] = 0.25 * a_ref[...] + 0.75 * b_ref[...]


def blend(a, b):
    rows, columns = a.shape
    spec = pl.BlockSpec((TILE, TILE), lambda i, j: (i, j))
    return pl.pallas_call(
        _blend,
        out_shape=jax.ShapeDtypeStruct(a.shape, a.dtype),
        grid=(rows // TILE, columns // TILE),
        in_specs=[spec, spec],
        out_specs=spec,
    )(a, b)
