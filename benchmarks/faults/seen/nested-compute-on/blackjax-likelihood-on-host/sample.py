import blackjax
import jax
import jax.numpy as jnp
from jax.experimental.compute_on import compute_on
from model import logdensity

sampler = blackjax.mala(logdensity, step_size=0.01)


@jax.jit
@compute_on(compute_type="device", out_memory_spaces=jax.memory.Space.Device)
def advance(key, state):
    state, info = sampler.step(key, state)
    return state, info.acceptance_rate


state = sampler.init(jnp.zeros(2))
state, rate = advance(jax.random.key(0), state)
