import jax
from jax.experimental import pallas as pl

ROWS = (8, 128)


def _by_row(i):
    return i, 0


def _kernel(x_ref, y_ref, out_ref):
    out_ref[...] = x_ref[...] + y_ref[...]


def add(x, y):
    return pl.pallas_call(
        _kernel,
        out_shape=jax.ShapeDtypeStruct(x.shape, x.dtype),
        grid=(2,),
        in_specs=[pl.BlockSpec(_by_row, ROWS), pl.BlockSpec(lambda i: (0, 0), (8, 128))],
        out_specs=pl.BlockSpec(_by_row, block_shape=ROWS),
        interpret=True,
    )(x, y)
