import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu


def energy(x):
    n = x.shape[0]

    def kernel(x_ref, total_ref):
        step = pl.program_id(0)

        @pl.when(step == 0)
        def _():
            total_ref[0] = 0.0

        position = step * 300 + jax.lax.broadcasted_iota(jnp.int32, (300,), 0)
        total_ref[0] += jnp.sum(jnp.where(position < n, x_ref[...] ** 2, 0.0))

    return pl.pallas_call(
        kernel,
        out_shape=jax.ShapeDtypeStruct((1,), jnp.float32),
        grid=((n + 299) // 300,),
        in_specs=[pl.BlockSpec((300,), lambda i: (i,))],
        out_specs=pl.BlockSpec(memory_space=pltpu.SMEM),
    )(x.astype(jnp.float32))[0]
