import jax
import jax.numpy as jnp
from jax._src.error_check import raise_if_error, set_error_if

ROWS = jax.make_mesh((8,), ("rows",))
COLS = jax.make_mesh((8,), ("cols",))


def switch_to(mesh):
  jax.set_mesh(mesh)
  return jax.P(*mesh.axis_names)


@jax.jit
def root(x):
  set_error_if(x < 0, "negative input")
  return jnp.sqrt(x)


def run(a, b):
  spec = switch_to(ROWS)
  first = jax.device_get(root(jax.device_put(a, spec)))
  raise_if_error()

  spec = switch_to(COLS)
  x = jax.device_put(b, spec)
  second = root(x)  # the same kernel

  # Fail before the result is read.
  raise_if_error()
  return first, jax.device_get(second)
