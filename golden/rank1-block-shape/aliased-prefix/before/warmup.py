import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl


def _halve(x_ref, o_ref):
    o_ref[...] = x_ref[...] / 2


def damp_start(x):
    spec = pl.BlockSpec((100,), lambda i: (i,))
    out = jax.ShapeDtypeStruct((1000,), jnp.float32)
    return pl.pallas_call(_halve, out, grid=(3,), in_specs=[spec], out_specs=spec, input_output_aliases={0: 0})(x)
