"""Pieces of regular expressions over Python source, as bytes. They need `re.DOTALL`."""

import re

STRING = (
    rb'"""(?:[^"\\]++|\\.|"(?!""))*+"""|'
    rb"'''(?:[^'\\]++|\\.|'(?!''))*+'''|"
    rb'"(?!"")(?:[^"\\\r\n]++|\\\r\n|\\.)*+"|'
    rb"'(?!'')(?:[^'\\\r\n]++|\\\r\n|\\.)*+'"
)

BRACKETS = rb"\((?:[^()]++|\((?:[^()]++|\((?:[^()]++|\([^()]*+\))*+\))*+\))*+\)"  # up to four deep

# A notebook's cell opens with this comment. The noncharacter keeps it apart from anything a person typed.
CELL_MARK = "#\ufdd0".encode()

# It takes a space or a dot, which the base64 of a notebook's pictures lacks.
USE_OF_JAX = re.compile(
    rb"(?:import|from) +(?:jax|flax|optax|chex|haiku|orbax|equinox)|(?:jax|jnp|lax|nnx)\."
)
