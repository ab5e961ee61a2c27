import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.experimental.compute_on import compute_on


class Tagger(nn.Module):
    def setup(self):
        self.embed = nn.Embed(8, 4)
        self.head = nn.Dense(2)

    def __call__(self, tokens):
        return self.head(self.embed(tokens))


model = Tagger()


@jax.jit
def loss(variables, tokens):
    return jnp.square(model.apply(variables, tokens)).mean()


@jax.jit
@compute_on(compute_type="device", out_memory_spaces=jax.memory.Space.Device)
def score(variables, tokens):
    return jnp.tanh(model.apply(variables, tokens))


tokens = jnp.arange(4)
variables = jax.jit(model.init)(jax.random.key(0), tokens)
print(loss(variables, tokens), score(variables, tokens))
