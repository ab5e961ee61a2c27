import jax
import jax.numpy as jnp
import numpy as np
from blackjax.smc import ess
from jax._src.error_check import raise_if_error
from jax.sharding import PartitionSpec as P

MESH = jax.make_mesh((4,), ("particles",))


def pilot(log_weights):
    size = ess.ess(jnp.asarray(log_weights))
    raise_if_error()
    return float(size)


def production(log_weights):
    with jax.set_mesh(MESH):
        size = ess.ess(jax.device_put(log_weights, P("particles")))
        raise_if_error()
    return float(size)


log_weights = np.zeros(8, np.float32)
print(pilot(log_weights), production(log_weights))
