import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl
from jax.experimental.pallas import triton as plgpu


def _kernel(a_ref, b_ref, out_ref):
    out_ref[...] = plgpu.dot(a_ref[...], b_ref[...], trans_b=True)


def product(a, b):
    return pl.pallas_call(_kernel, out_shape=jax.ShapeDtypeStruct((16, 16), jnp.int32), interpret=True)(a, b)
