import jax
import jax.numpy as jnp
from jax.experimental import optimizers, stax

from common import tree_multimap

init, predict = stax.serial(stax.Dense(1))


@jax.partial(jax.jit, static_argnums=0)
def fit(steps, params, x, y):
    start, update, read = optimizers.sgd(0.1)
    state = start(params)
    for step in range(steps):
        grads = jax.grad(lambda p: jnp.mean((predict(p, x) - y) ** 2))(read(state))
        state = update(step, grads, state)
    return tree_multimap(jnp.subtract, read(state), params)
