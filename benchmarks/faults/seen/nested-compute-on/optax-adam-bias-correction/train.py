import jax
import jax.numpy as jnp
import optax
from jax.experimental.compute_on import compute_on

optimizer = optax.adam(0.1)


@jax.jit
@compute_on(compute_type="device_host", out_memory_spaces=jax.memory.Space.Device)
def step(params, state, grads):
    updates, state = optimizer.update(grads, state, params)
    return optax.apply_updates(params, updates), state


params = {"w": jnp.ones(4)}
params, state = step(params, optimizer.init(params), {"w": jnp.arange(4.0)})
