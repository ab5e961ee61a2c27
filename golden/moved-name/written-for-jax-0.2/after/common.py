from jax import config
from jax.tree_util import tree_map as tree_multimap

STRICT = config.jax_debug_nans
