import jax
import jax.numpy as jnp
import rlax
from jax.experimental.compute_on import compute_on

DISCOUNT = 0.99


@compute_on(compute_type="device_host", out_memory_spaces=jax.memory.Space.Device)
def targets(rewards, next_q):
    returns = rewards + DISCOUNT * jnp.max(next_q, axis=-1)
    return rlax.signed_hyperbolic(returns)
