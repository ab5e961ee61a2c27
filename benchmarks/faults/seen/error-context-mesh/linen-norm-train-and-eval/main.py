import flax.linen as nn
import jax
import numpy as np
import optax
from flax.training.train_state import TrainState
from jax._src.error_check import raise_if_error
from jax.sharding import PartitionSpec as P
from partitioning import Config, create_mesh

config = Config()
model = nn.Sequential([nn.LayerNorm(), nn.relu])


@jax.jit
def loss(state, batch):
    return state.apply_fn({"params": state.params}, batch).mean()


def train(state, batch):
    with jax.set_mesh(create_mesh(config.train_mesh)):
        value = loss(state, jax.device_put(batch, P("data")))
        raise_if_error()
    return float(value)


def evaluate(state, batch):
    with jax.set_mesh(create_mesh(config.eval_mesh)):
        value = loss(state, jax.device_put(batch, P("data")))
        raise_if_error()
    return float(value)


params = {"layers_0": {"scale": np.ones(4, np.float32), "bias": np.zeros(4, np.float32)}}
state = TrainState.create(apply_fn=model.apply, params=params, tx=optax.sgd(0.1))
batch = np.ones((8, 4), np.float32)
print(train(state, batch), evaluate(state, batch))
