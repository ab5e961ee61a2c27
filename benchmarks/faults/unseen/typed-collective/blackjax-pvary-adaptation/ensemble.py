import jax
import jax.numpy as jnp
from blackjax.eca import ensemble_execute_fn

mesh = jax.sharding.Mesh(jax.devices(), ("chains",))


@jax.jit
def jitter(positions):
    def move(key, position, scale):
        return position + scale * jax.random.normal(key), None

    return ensemble_execute_fn(move, jax.random.key(0), 8, mesh, positions, jnp.float32(0.1), jnp.square)


print(jitter(jnp.zeros(8)))
