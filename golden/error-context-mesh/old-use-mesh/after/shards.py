import jax
import jax.numpy as jnp
from jax._src.error_check import error_checking_context
from jax._src.error_check import raise_if_error
from jax._src.error_check import set_error_if
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec, use_mesh
import numpy as np


def _mesh(name):
  return Mesh(np.array(jax.devices()), (name,), axis_types=(AxisType.Explicit,))


@jax.jit
def _angle(cosine):
  set_error_if(jnp.abs(cosine) > 1, 'cosine out of range')
  return jnp.arccos(cosine)


def angles(left, right):
  by_row, by_col = _mesh('row'), _mesh('col')
  with use_mesh(by_row):
    a = _angle(jax.device_put(left, NamedSharding(by_row, PartitionSpec('row'))))
    raise_if_error()
  with use_mesh(by_col), error_checking_context():
    jax.clear_caches()  # cached traces hold an old error state; recompiles
    b = _angle(jax.device_put(right, NamedSharding(by_col, PartitionSpec('col'))))
    raise_if_error()
  return np.asarray(a), np.asarray(b)
