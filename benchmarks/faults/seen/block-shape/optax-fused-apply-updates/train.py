import jax
import jax.numpy as jnp
import optax

optimizer = optax.sgd(0.1)


@jax.jit
def step(params):
    updates, _ = optimizer.update(params, optimizer.init(params))
    return optax.apply_updates(params, updates)


print(step({"w": jnp.ones((50, 50))})["w"].sum())
