import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl


def _kernel(x_ref, out_ref, old_ref):
    pl.store(out_ref, None, jnp.ones(8))
    old = pl.swap(out_ref, (pl.ds(0, 4),), pl.load(x_ref, (slice(4, 8),)))
    pl.atomic_add(out_ref, (slice(None),), jnp.full(8, 10.0))
    pl.swap(out_ref, slice(None), jnp.zeros(8), mask=jnp.arange(8) == 7)
    pl.when(True)(lambda: pl.store(old_ref, (), old))


def tally(x):
    shapes = [jax.ShapeDtypeStruct((n,), jnp.float32) for n in (8, 4)]
    return pl.pallas_call(_kernel, out_shape=shapes, interpret=True)(x)
