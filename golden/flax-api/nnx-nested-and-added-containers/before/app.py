from functools import partial

import numpy as np
from flax import nnx


class Base(nnx.Module):
    def __init__(self):
        self.extras = []
        self.frozen = [nnx.Not(nnx.Param)]
        self.makers = [partial(nnx.Dropout, rngs=None)]


class Net(Base):
    def __init__(self, rngs, *heads):
        super().__init__()
        self.extras.append(nnx.Param(1.0))
        self.heads = heads
        self.down = []
        self.down.append((nnx.Param(2.0), nnx.Param(3.0)))
        layers = []
        for _ in heads:
            layers += [nnx.Param(4.0)]
        self.up = layers
        self.middle = self.stage() if rngs else None
        self.named = {}
        self.named.update(scale=nnx.Param(6.0))
        self.tables = [np.ones(())]

    def stage(self):
        return [nnx.Param(5.0)]

    def path(self):
        return self.middle + self.up.copy()


def build():
    return Net(nnx.Rngs(0), nnx.Param(7.0))
