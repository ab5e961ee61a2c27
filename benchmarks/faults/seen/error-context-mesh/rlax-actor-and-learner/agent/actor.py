import jax
import numpy as np
import rlax
from jax._src.error_check import raise_if_error
from jax.sharding import PartitionSpec as P

from agent import topology


def priorities(values):
    with jax.set_mesh(topology.ACTOR_MESH):
        squashed = rlax.SIGNED_HYPERBOLIC_PAIR.apply(jax.device_put(values, P("batch")))
        raise_if_error()
    return np.abs(squashed)
