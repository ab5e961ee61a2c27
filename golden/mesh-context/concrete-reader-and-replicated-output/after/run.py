import contextlib

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec


def shard(batch):
    return jax.device_put(batch, NamedSharding(jax.sharding.get_mesh(), PartitionSpec("data")))


def double(batch):
    mesh = Mesh(np.array(jax.devices()), ("data",))
    with jax.set_mesh(mesh):
        step = jax.jit(lambda x: 2 * x, in_shardings=PartitionSpec("data"), out_shardings=PartitionSpec())
        return step(shard(batch)), mesh.size


def on_half(batch):
    with contextlib.ExitStack() as stack:
        stack.enter_context(jax.set_mesh(Mesh(np.array(jax.devices()[:4]), ("data",))))
        return shard(batch)
