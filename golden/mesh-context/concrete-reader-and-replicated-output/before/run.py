import contextlib

import jax
import numpy as np
from jax.experimental.pjit import pjit
from jax.interpreters.pxla import thread_resources
from jax.sharding import Mesh, NamedSharding, PartitionSpec


def shard(batch):
    env = thread_resources.env
    return jax.device_put(batch, NamedSharding(env.physical_mesh, PartitionSpec("data")))


def double(batch):
    with Mesh(np.array(jax.devices()), ("data",)) as mesh:
        step = pjit(lambda x: 2 * x, in_shardings=PartitionSpec("data"), out_shardings=None)
        return step(shard(batch)), mesh.size


def on_half(batch):
    with contextlib.ExitStack() as stack:
        stack.enter_context(Mesh(np.array(jax.devices()[:4]), ("data",)))
        return shard(batch)
