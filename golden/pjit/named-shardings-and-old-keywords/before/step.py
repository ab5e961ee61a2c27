from functools import partial

import jax
import numpy as np
from jax.experimental import pjit
from jax.sharding import Mesh, NamedSharding, PartitionSpec

ROWS = NamedSharding(Mesh(np.array(jax.devices()), ("data",)), PartitionSpec("data"))


@partial(pjit.pjit, in_axis_resources=(ROWS,), out_axis_resources=ROWS, static_argnums=1)
def power(x, n):
    return x**n


negate = pjit.pjit(lambda x: -x, ROWS, ROWS)
