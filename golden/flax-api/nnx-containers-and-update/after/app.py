import optax
from flax import nnx


class Stack(nnx.Module):
    def __init__(self, rngs):
        self.widths = [1, 1]
        self.layers = nnx.data([])
        for width in self.widths:
            self.layers.append(nnx.Param(1.0 * width))
        self.head = nnx.data(None)
        if rngs:
            self.head = nnx.Linear(1, 1, rngs=rngs)


def step(model, optimizer):
    optimizer.update(model, nnx.grad(lambda m: 1.0 * m.layers[0])(model))


def train():
    model = Stack(nnx.Rngs(0))
    step(model, nnx.Optimizer(model, optax.sgd(0.5), wrt=nnx.Param))
    return model
