import jax
from jax.experimental import pallas as pl

ROWS = pl.BlockSpec((8, 128), lambda i: (i, 0))


def _double(x_ref, out_ref):
    out_ref[...] = 2 * x_ref[...]


def double(x):
    shape = jax.ShapeDtypeStruct(x.shape, x.dtype)
    return pl.pallas_call(_double, shape, grid=(2,), in_specs=[ROWS], out_specs=ROWS, interpret=True)(x)


def quadruple(x):
    spec = dict(grid=(2,), in_specs=[ROWS], out_specs=ROWS)
    shape = jax.ShapeDtypeStruct(x.shape, x.dtype)
    return pl.pallas_call(_double, shape, **spec, interpret=True)(double(x))
