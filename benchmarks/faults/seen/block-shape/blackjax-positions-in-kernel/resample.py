import jax
import jax.numpy as jnp
from blackjax.smc import resampling


@jax.jit
def resample(log_weights):
    return resampling.stratified(jax.random.key(0), jax.nn.softmax(log_weights), log_weights.size)


print(resample(jnp.zeros(1000)).sum())
