import jax
import jax.numpy as jnp
from jax._src.error_check import error_checking_context, raise_if_error, set_error_if

SPEC = jax.P("data", "model")


@jax.jit
def loss(batch):
    set_error_if(batch <= 0, "batch must be positive")
    return jnp.log(batch).mean()


def train(mesh, batch):
    with jax.set_mesh(mesh), error_checking_context():
        jax.clear_caches()  # cached traces hold an old error state; recompiles
        value = loss(jax.device_put(batch, SPEC))
        raise_if_error()
    return float(value)


def evaluate(mesh, batch):
    with jax.set_mesh(mesh), error_checking_context():
        jax.clear_caches()  # cached traces hold an old error state; recompiles
        value = loss(jax.device_put(batch, SPEC))
        raise_if_error()
    return float(value)


def epoch(train_mesh, eval_mesh, train_batch, eval_batch):
    return train(train_mesh, train_batch), evaluate(eval_mesh, eval_batch)
