import flax
import flax.linen as nn
import jax


class Reader(nn.Module):
    width: int

    @nn.compact
    def __call__(self, tokens):
        Scanned = nn.scan(nn.LSTMCell, variable_broadcast="params", split_rngs={"params": False})
        carry = nn.LSTMCell(self.width, parent=None).initialize_carry(jax.random.PRNGKey(0), (self.width,))
        return Scanned(features=self.width)(carry, tokens)[1]


def parameters(tokens):
    variables = Reader(3).init(jax.random.PRNGKey(0), tokens)
    rest, params = flax.core.pop(variables, "params")
    return flax.core.unfreeze(params)
