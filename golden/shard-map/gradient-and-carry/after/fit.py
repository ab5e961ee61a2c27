from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jax.sharding import PartitionSpec as P

mesh = Mesh(np.array(jax.devices()), ("rows",))
over_rows = partial(jax.shard_map, mesh=mesh, in_specs=(P(), P("rows")), out_specs=P(), check_vma=False)


def error(centre, points):
    return jnp.mean((points - centre) ** 2)


@over_rows
def slope(centre, points):
    return jax.lax.pmean(jax.grad(error)(centre, points), "rows")


def total(points):
    def add_up(block):
        return jax.lax.psum(jax.lax.fori_loop(0, len(block), lambda i, s: s + block[i], 0.0), "rows")

    return jax.shard_map(add_up, mesh=mesh, in_specs=P("rows"), out_specs=P(), check_vma=False)(points)


def largest(points):
    return jax.shard_map(lambda block: jax.lax.pmax(block.max(), "rows"), mesh=mesh, in_specs=P("rows"), out_specs=P())(
        points
    )
