"""Facts about a traced function, for bug reports."""
import jax
import jax.extend.backend
import jax.extend.core


def literal_count(fn, *args):
  jaxpr = jax.make_jaxpr(fn)(*args).jaxpr
  return sum(isinstance(v, jax.extend.core.Literal) for eqn in jaxpr.eqns for v in eqn.invars)


def platform():
  return jax.extend.backend.get_backend().platform
