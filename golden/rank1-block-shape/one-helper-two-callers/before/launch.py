import jax
from jax.experimental import pallas as pl


def tiled(kernel, x, tile):
    spec = pl.BlockSpec((tile,), lambda i: (i,))
    out = jax.ShapeDtypeStruct(x.shape, x.dtype)
    return pl.pallas_call(kernel, out, grid=(pl.cdiv(len(x), tile),), in_specs=[spec], out_specs=spec)(x)
