import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl


def _softmax(x_ref, bias_ref, o_ref):
    x = x_ref[...] + bias_ref[...]
    e = jnp.exp(x - jnp.max(x, axis=-1, keepdims=True))
    o_ref[...] = e / e.sum(axis=1)[:, None]


def softmax(x, bias, rows=16):
    m, n = x.shape
    spec = pl.BlockSpec((rows, n), lambda i: (i, 0))
    return pl.pallas_call(
        _softmax,
        out_shape=jax.ShapeDtypeStruct((m, n), jnp.float32),
        grid=(pl.cdiv(m, rows),),
        in_specs=[spec, pl.BlockSpec((1, n), lambda i: (0, 0))],
        out_specs=spec,
    )(x, bias)
