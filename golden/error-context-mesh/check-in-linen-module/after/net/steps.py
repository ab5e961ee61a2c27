import jax
import optax
from flax.training.train_state import TrainState
from jax._src.error_check import error_checking_context, raise_if_error

from net.model import LogScale

TRAIN = jax.make_mesh((4, 2), ("data", "model"))
EVAL = jax.make_mesh((8, 1), ("data", "model"))


def create_state(params):
    return TrainState.create(apply_fn=LogScale().apply, params=params, tx=optax.sgd(0.1))


@jax.jit
def loss(state, batch):
    return state.apply_fn({"params": state.params}, batch).mean()


def train_loss(state, batch):
    with jax.set_mesh(TRAIN):
        value = loss(state, jax.device_put(batch, jax.P("data", "model")))
        raise_if_error()
        return float(value)


def eval_loss(state, batch):
    with jax.set_mesh(EVAL), error_checking_context():
        jax.clear_caches()  # cached traces hold an old error state; recompiles
        value = loss(state, jax.device_put(batch, jax.P("data", "model")))
        raise_if_error()
        return float(value)


def report(state, train_batch, eval_batch):
    return train_loss(state, train_batch), eval_loss(state, eval_batch)
