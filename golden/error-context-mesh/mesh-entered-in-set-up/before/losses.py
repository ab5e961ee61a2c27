import jax
import jax.numpy as jnp
from jax._src.error_check import set_error_if


@jax.jit
def surprise(p):
    set_error_if(p <= 0, "not a probability")
    return -jnp.log(p)
