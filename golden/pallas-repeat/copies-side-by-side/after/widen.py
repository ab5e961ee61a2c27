import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl


def _kernel(x_ref, out_ref):
    wide = jnp.concatenate([x_ref[...]] * 2, axis=-1)
    out_ref[...] = jnp.concatenate([wide] * 3, axis=0)


def widen(x):
    return pl.pallas_call(_kernel, out_shape=jax.ShapeDtypeStruct((24, 256), x.dtype))(x)
