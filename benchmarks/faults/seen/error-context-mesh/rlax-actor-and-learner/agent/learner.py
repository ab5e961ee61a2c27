import jax
import numpy as np
import rlax
from jax._src.error_check import raise_if_error
from jax.sharding import PartitionSpec as P

from agent.topology import LEARNER_MESH


def targets(values):
    with jax.set_mesh(LEARNER_MESH):
        squashed = rlax.signed_hyperbolic(0.99 * jax.device_put(values, P("batch")))
        raise_if_error()
    return np.asarray(squashed)
