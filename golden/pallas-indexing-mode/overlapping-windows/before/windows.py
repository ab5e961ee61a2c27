import jax
from jax.experimental import pallas as pl


def _copy(x_ref, out_ref):
    out_ref[...] = x_ref[...]


def windows(x):
    return pl.pallas_call(
        _copy,
        out_shape=jax.ShapeDtypeStruct((3, 4), x.dtype),
        grid=(3,),
        in_specs=[pl.BlockSpec((None, 4), lambda i: (1, 2 * i), indexing_mode=pl.Unblocked())],
        out_specs=pl.BlockSpec((None, 4), lambda i: (i, 0), indexing_mode=pl.Blocked()),
        interpret=True,
    )(x)
