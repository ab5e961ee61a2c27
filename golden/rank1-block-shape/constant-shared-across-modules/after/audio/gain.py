import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl

TPU_FRAME = 512


def _limit(samples_ref, out_ref):
    out_ref[...] = jnp.clip(samples_ref[...] * 2.0, -1.0, 1.0)


def amplify(samples):
    samples = samples.astype(jnp.float32)
    frame = pl.BlockSpec((TPU_FRAME,), lambda t: (t,))
    return pl.pallas_call(
        _limit,
        out_shape=jax.ShapeDtypeStruct(samples.shape, jnp.float32),
        grid=(pl.cdiv(len(samples), TPU_FRAME),),
        in_specs=[frame],
        out_specs=frame,
    )(samples)
