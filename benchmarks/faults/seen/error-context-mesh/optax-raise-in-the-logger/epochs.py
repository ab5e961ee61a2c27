import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax._src.error_check import raise_if_error
from jax.sharding import PartitionSpec as P

TRAIN_MESH = jax.make_mesh((2, 2), ("data", "model"))
TEST_MESH = jax.make_mesh((4, 1), ("data", "model"))


@jax.jit
def loss(logits):
    return optax.softmax_cross_entropy(logits, jnp.full(logits.shape, 0.25)).mean()


def log_metric(name, value):
    raise_if_error()
    print(name, value)
    return float(value)


def train_epoch(logits):
    with jax.set_mesh(TRAIN_MESH):
        value = loss(jax.device_put(logits, P("data")))
    return log_metric("train", value)


def test_epoch(logits):
    with jax.set_mesh(TEST_MESH):
        value = loss(jax.device_put(logits, P("data")))
    return log_metric("test", value)


logits = np.ones((8, 4), np.float32)
train_epoch(logits)
test_epoch(logits)
