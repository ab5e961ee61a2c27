from jax.config import config
from jax.tree_util import tree_multimap

config.enable_omnistaging()
STRICT = config.FLAGS.jax_debug_nans
