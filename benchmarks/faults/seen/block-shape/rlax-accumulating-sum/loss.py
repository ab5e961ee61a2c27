import jax
import jax.numpy as jnp
import rlax

BATCH = 3072


@jax.jit
def total_loss(errors):
    return rlax.AllSum()(rlax.l2_loss(errors))


print(total_loss(jnp.ones(BATCH)))
