"""Run the same kernel under two layouts."""

import jax
import jax.numpy as jnp
from jax._src.error_check import error_checking_context, raise_if_error, set_error_if
from jax.sharding import AxisType, PartitionSpec

EXPLICIT = (AxisType.Explicit,)
ALL = jax.make_mesh((8,), ('all',), axis_types=EXPLICIT)
HALF = jax.make_mesh((4,), ('half',), axis_types=EXPLICIT, devices=jax.devices()[:4])


@jax.jit
def reciprocal(x):
  set_error_if(x == 0, 'division by zero')
  return jnp.reciprocal(x)


def run(mesh, data):
  with jax.set_mesh(mesh), error_checking_context():
    jax.clear_caches()  # cached traces hold an old error state; recompiles
    out = reciprocal(jax.device_put(data, PartitionSpec(*mesh.axis_names)))
    raise_if_error()
    return jax.device_get(out)


def compare(data):
  return run(ALL, data), run(HALF, data)
