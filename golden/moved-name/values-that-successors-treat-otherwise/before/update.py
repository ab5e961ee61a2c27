import operator

import jax
from jax.experimental import PartitionSpec
from jax.util import safe_zip

zip = safe_zip


def apply(grads, params):
    return jax.tree_map(lambda g, p: p - g, grads, params)


def step(params):
    return apply({"w": 0.5, "frozen": None}, params), jax.tree_map(operator.add, [1, None], [2, 3])


def is_replicated(spec: PartitionSpec):
    return spec == ()


def pairs(a, b):
    return zip(a, b)
