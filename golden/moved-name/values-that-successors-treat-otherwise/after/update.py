import builtins
import operator

import jax
from jax.sharding import PartitionSpec


def safe_zip(*args):
    """`zip` as a list, for arguments of one length."""
    return list(builtins.zip(*args, strict=True))


zip = safe_zip


def apply(grads, params):
    return jax.tree_util.tree_map(lambda g, p: None if g is None else p - g, grads, params, is_leaf=lambda x: x is None)


def step(params):
    return apply({"w": 0.5, "frozen": None}, params), jax.tree_util.tree_map(
        lambda x, *rest: None if x is None else operator.add(x, *rest), [1, None], [2, 3], is_leaf=lambda x: x is None
    )


def is_replicated(spec: PartitionSpec):
    return tuple(spec) == ()


def pairs(a, b):
    return zip(a, b)
