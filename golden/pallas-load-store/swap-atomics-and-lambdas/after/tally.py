import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl
from jax.experimental.pallas import triton as plgpu


def _kernel(x_ref, out_ref, old_ref):
    out_ref[...] = jnp.ones(8)
    old = jax.ref.swap(out_ref, (pl.ds(0, 4),), x_ref[4:8])
    plgpu.atomic_add(out_ref, (slice(None),), jnp.full(8, 10.0))
    plgpu.store(out_ref.at[:], jnp.zeros(8), mask=jnp.arange(8) == 7)
    pl.when(True)(lambda: plgpu.store(old_ref.at[...], old))


def tally(x):
    shapes = [jax.ShapeDtypeStruct((n,), jnp.float32) for n in (8, 4)]
    return pl.pallas_call(_kernel, out_shape=shapes, interpret=True)(x)
