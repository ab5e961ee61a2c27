import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl


def _pallas_dot(a, b, trans_a=False, trans_b=False, allow_tf32=None, precision=None):
    """A matrix product that accumulates in at least 32 bits."""
    if allow_tf32 is not None:
        precision = jax.lax.Precision.HIGH if allow_tf32 else jax.lax.Precision.HIGHEST
    dtypes = a.dtype, b.dtype
    is_integer = all(jax.numpy.issubdtype(dtype, jax.numpy.integer) for dtype in dtypes)
    result = "int32" if is_integer else "float64" if "float64" in dtypes else "float32"
    contracted = (0 if trans_a else 1,), (1 if trans_b else 0,)
    return jax.lax.dot_general(a, b, (contracted, ((), ())), precision, jax.numpy.dtype(result))


def _kernel(a_ref, b_ref, out_ref):
    out_ref[...] = _pallas_dot(a_ref[...], b_ref[...], trans_b=True)


def product(a, b):
    return pl.pallas_call(_kernel, out_shape=jax.ShapeDtypeStruct((16, 16), jnp.int32), interpret=True)(a, b)
