import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl

LANE_BLOCK = 256


def _softsign(x_ref, o_ref):
    x = x_ref[...]
    o_ref[...] = x / (1.0 + jnp.abs(x))


def softsign(x):
    n = x.shape[0]
    pad = -n % LANE_BLOCK
    padded = jnp.pad(x.astype(jnp.float32), (0, pad))
    spec = pl.BlockSpec((LANE_BLOCK,), lambda i: (i,))
    out = pl.pallas_call(
        _softsign,
        out_shape=jax.ShapeDtypeStruct((n + pad,), jnp.float32),
        grid=((n + pad) // LANE_BLOCK,),
        in_specs=[spec],
        out_specs=spec,
    )(padded)
    return out[:n]
