import jax
import numpy as np
import optax
from jax._src.error_check import raise_if_error
from jax.sharding import PartitionSpec as P


def compare(predictions):
    with jax.set_mesh(jax.make_mesh((4, 1), ("data", "model"))):
        data_parallel = optax.l2_loss(jax.device_put(predictions, P("data"))).sum()
        raise_if_error()
    with jax.set_mesh(jax.make_mesh((1, 4), ("data", "model"))):
        model_parallel = optax.l2_loss(jax.device_put(predictions, P(None, "model"))).sum()
        raise_if_error()
    return float(data_parallel), float(model_parallel)


print(compare(np.ones((8, 4), np.float32)))
