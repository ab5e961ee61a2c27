import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl
from jax.experimental.pallas import triton as plgpu


def lower_triangle(x):
    def kernel(x_ref, o_ref):
        o_ref[...] = jnp.zeros_like(o_ref)
        first = plgpu.load(x_ref.at[jnp.int32(0), :], mask=jnp.arange(4) < 3, other=-1.0)
        for row in range(4):
            plgpu.store(o_ref.at[jnp.int32(row), :], first, mask=jnp.arange(4) <= row)

    return pl.pallas_call(kernel, out_shape=jax.ShapeDtypeStruct(x.shape, x.dtype), interpret=True)(x)
