import jax
from jax.experimental import pallas as pl

ROWS = pl.BlockSpec((8, 128), lambda i: (i, 0))


def _double(x_ref, out_ref):
    out_ref[...] = 2 * x_ref[...]


def double(x):
    shape = jax.ShapeDtypeStruct(x.shape, x.dtype)
    return pl.pallas_call(_double, shape, grid_spec=pl.GridSpec((2,), [ROWS], ROWS), interpret=True)(x)


def quadruple(x):
    spec = pl.GridSpec(grid=(2,), in_specs=[ROWS], out_specs=ROWS)
    shape = jax.ShapeDtypeStruct(x.shape, x.dtype)
    return pl.pallas_call(_double, shape, grid_spec=spec, interpret=True)(double(x))
