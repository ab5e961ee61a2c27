import jax
import numpy as np
import optax
from jax._src.error_check import raise_if_error
from jax.sharding import PartitionSpec as P

STAGES = (4, 2)
optimizer = optax.chain(optax.clip_by_global_norm(1.0), optax.sgd(0.1))


@jax.jit
def step(params, state):
    updates, state = optimizer.update(params, state, params)
    return optax.apply_updates(params, updates), state


def run_stage(device_count, params):
    mesh = jax.make_mesh((device_count,), ("fsdp",), devices=jax.devices()[:device_count])
    with jax.set_mesh(mesh):
        params = jax.device_put(params, P("fsdp"))
        state = optimizer.init(params)
        for _ in range(2):
            params, state = step(params, state)
            raise_if_error()
    return np.asarray(params)


params = np.ones(8, np.float32)
for count in STAGES:
    params = run_stage(count, params)
