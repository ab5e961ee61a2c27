import jax
import jax.numpy as jnp
from flax import nnx
from jax.experimental.compute_on import compute_on


class Block(nnx.Module):
    def __init__(self, rngs):
        self.norm = nnx.LayerNorm(4, rngs=rngs)
        self.linear = nnx.Linear(4, 4, rngs=rngs)

    def __call__(self, x):
        return x + self.linear(self.norm(x))


student = Block(nnx.Rngs(0))
graphdef, weights = nnx.split(nnx.clone(student))


@jax.jit
@compute_on(compute_type="device_host", out_memory_spaces=jax.memory.Space.Device)
def teacher_logits(weights, x):
    teacher = nnx.merge(graphdef, weights)
    return teacher(x)


x = jnp.arange(8.0).reshape(2, 4)
print(student(x) - teacher_logits(weights, x))
