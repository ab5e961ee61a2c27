import jax
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu


def _kernel(x_ref, out_ref):
    wide = pltpu.repeat(x_ref[...], 2, axis=-1)
    out_ref[...] = pltpu.repeat(wide, repeats=3, axis=0)


def widen(x):
    return pl.pallas_call(_kernel, out_shape=jax.ShapeDtypeStruct((24, 256), x.dtype))(x)
