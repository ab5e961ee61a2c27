import jax
from jax.experimental import pallas as pl


def _copy(x_ref, out_ref):
    out_ref[...] = x_ref[...]


def windows(x):
    return pl.pallas_call(
        _copy,
        out_shape=jax.ShapeDtypeStruct((3, 4), x.dtype),
        grid=(3,),
        in_specs=[pl.BlockSpec((None, pl.Element(4)), lambda i: (1, 2 * i))],
        out_specs=pl.BlockSpec((None, 4), lambda i: (i, 0)),
        interpret=True,
    )(x)
