import contextlib

import jax
import numpy as np
import numpyro.distributions as dist
from jax._src.error_check import raise_if_error
from jax.sharding import PartitionSpec as P


@contextlib.contextmanager
def sharded_over(axis):
    with jax.set_mesh(jax.make_mesh((4,), (axis,))):
        yield lambda x: jax.device_put(x, P(axis))


def prior_density(draws):
    with sharded_over("chains") as shard:
        density = dist.Normal(0.0, 10.0, validate_args=False).log_prob(shard(draws))
        raise_if_error()
        return np.asarray(density)


def likelihood(data):
    with sharded_over("data") as shard:
        total = dist.Normal(1.0, 2.0, validate_args=False).log_prob(shard(data)).sum()
        raise_if_error()
        return float(total)


x = np.arange(8, dtype=np.float32)
print(prior_density(x), likelihood(x))
