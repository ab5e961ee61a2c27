import jax
import jax.numpy as jnp
from flax.training.train_state import TrainState
from jax.experimental.compute_on import compute_on
from optimizers import make_optimizer


@compute_on(compute_type="device_host", out_memory_spaces=jax.memory.Space.Device)
def apply_gradients(state, grads):
    return state.apply_gradients(grads=grads)


state = TrainState.create(apply_fn=None, params={"w": jnp.ones(4)}, tx=make_optimizer(0.1, max_norm=1.0))
state = jax.jit(apply_gradients)(state, {"w": jnp.arange(4.0)})
