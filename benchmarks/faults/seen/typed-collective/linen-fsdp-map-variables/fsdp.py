import functools

import flax.linen as nn
import jax
from jax import lax


def fully_sharded(module, axis_name):
    gather = functools.partial(lax.all_gather_reduced, axis_name=axis_name, tiled=True)
    return nn.map_variables(module, "params", trans_in_fn=lambda params: jax.tree.map(gather, params))
