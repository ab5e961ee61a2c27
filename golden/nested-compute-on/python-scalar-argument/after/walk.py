import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.compute_on import compute_on2

DEVICE = jax.memory.Space.Device
TABLE = np.linspace(0, 1, 4, dtype="f")


@compute_on2(compute_type="device_host", out_memory_spaces=DEVICE)
def nudge(x, table, step):
    return _nudge_body(x, table, step)


def _nudge_body(x, table, step):
    return jnp.sin(x) + table.at[0].set(step.astype(x.dtype))


@compute_on2(compute_type="device", out_memory_spaces=DEVICE)
def walk(x):
    for step in range(3):
        x = jnp.tanh(_nudge_body(x, jnp.asarray(TABLE), jnp.asarray(step)))
    return x
