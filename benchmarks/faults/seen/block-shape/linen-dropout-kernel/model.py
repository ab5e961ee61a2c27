import flax.linen as nn
import jax
import jax.numpy as jnp


class Block(nn.Module):
    @nn.compact
    def __call__(self, x):
        return nn.Dropout(0.5, deterministic=False)(x.astype(jnp.bfloat16))


@jax.jit
def drop(x):
    return Block().apply({}, x, rngs={"dropout": jax.random.key(0)})


print(drop(jnp.ones((6, 256))).sum())
