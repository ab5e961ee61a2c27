import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl


def lower_triangle(x):
    def kernel(x_ref, o_ref):
        o_ref[...] = jnp.zeros_like(o_ref)
        first = pl.load(x_ref, (0, slice(None)), mask=jnp.arange(4) < 3, other=-1.0)
        for row in range(4):
            pl.store(o_ref, (row, slice(None)), first, mask=jnp.arange(4) <= row)

    return pl.pallas_call(kernel, out_shape=jax.ShapeDtypeStruct(x.shape, x.dtype), interpret=True)(x)
