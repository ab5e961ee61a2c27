from functools import partial

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

ROWS = NamedSharding(Mesh(np.array(jax.devices()), ("data",)), PartitionSpec("data"))


@partial(jax.jit, in_shardings=(ROWS,), out_shardings=ROWS, static_argnums=1)
def power(x, n):
    return x**n


negate = jax.jit(lambda x: -x, in_shardings=ROWS, out_shardings=ROWS)
