import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu


def _peak(x_ref, out_ref, best_ref):
    @pl.when(pl.program_id(0) == 0)
    def _start():
        best_ref[0] = -jnp.inf

    best_ref[0] = jnp.maximum(best_ref[0], jnp.max(x_ref[...]))

    @pl.when(pl.program_id(0) == pl.num_programs(0) - 1)
    def _finish():
        out_ref[0] = best_ref[0] * 0.5


def half_peak(x):
    return pl.pallas_call(
        _peak,
        out_shape=jax.ShapeDtypeStruct((1,), jnp.float32),
        grid=(1,),
        in_specs=[pl.BlockSpec((1500,), lambda i: (i,))],
        out_specs=pl.BlockSpec(memory_space=pltpu.SMEM),
        scratch_shapes=[pltpu.SMEM((1,), jnp.float32)],
    )(x.reshape(1500).astype(jnp.float32))[0]
