from jax import clear_caches, device_put, set_mesh
from jax._src.error_check import error_checking_context, raise_if_error

from fit.loss import mse
from fit.meshes import EVAL, SPEC


def evaluate(scale, batch):
    with set_mesh(EVAL), error_checking_context():
        clear_caches()  # cached traces hold an old error state; recompiles
        value = mse(scale, device_put(batch, SPEC))
        raise_if_error()
        return float(value)
