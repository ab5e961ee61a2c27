from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.shard_map import shard_map
from jax.sharding import Mesh
from jax.sharding import PartitionSpec as P

mesh = Mesh(np.array(jax.devices()), ("rows",))
over_rows = partial(shard_map, mesh=mesh, in_specs=(P(), P("rows")), out_specs=P())


def error(centre, points):
    return jnp.mean((points - centre) ** 2)


@over_rows
def slope(centre, points):
    return jax.lax.pmean(jax.grad(error)(centre, points), "rows")


def total(points):
    def add_up(block):
        return jax.lax.psum(jax.lax.fori_loop(0, len(block), lambda i, s: s + block[i], 0.0), "rows")

    return shard_map(add_up, mesh, P("rows"), P(), check_rep=True)(points)


def largest(points):
    return shard_map(lambda block: jax.lax.pmax(block.max(), "rows"), mesh, P("rows"), P())(points)
