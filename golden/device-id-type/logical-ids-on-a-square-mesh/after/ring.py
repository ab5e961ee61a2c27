import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

MESH = jax.sharding.Mesh(np.array(jax.devices()[:4]).reshape(2, 2), ("x", "y"))


def _kernel(x_ref, half_ref, out_ref, send, receive):
    x, y = jax.lax.axis_index("x"), jax.lax.axis_index("y")
    pltpu.async_remote_copy(
        x_ref,
        half_ref,
        send,
        receive,
        device_id=jnp.unravel_index((2 * x + y + 1) % 4, jax.sharding.get_abstract_mesh().axis_sizes),
    ).wait()
    pltpu.async_remote_copy(half_ref, out_ref, send, receive, (1 - x, y)).wait()


def rotate(x, interpret=False):
    anywhere = pl.BlockSpec(memory_space=pl.ANY)
    call = pl.pallas_call(
        _kernel,
        out_shape=[jax.ShapeDtypeStruct((8, 128), x.dtype)] * 2,
        in_specs=[anywhere],
        out_specs=[anywhere] * 2,
        scratch_shapes=[pltpu.SemaphoreType.DMA] * 2,
        interpret=interpret,
    )
    rows = jax.P(("x", "y"))
    return jax.jit(jax.shard_map(call, mesh=MESH, in_specs=rows, out_specs=rows, check_vma=False))(x)[0]
