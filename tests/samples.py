"""Small programs that several tests of the command share."""

import json

IMPORT = "from jax._src.lax import parallel\n"


def call(number):
    return f'y{number} = parallel.unreduced_psum({number}, "i")\n'


def calls(*numbers):
    """One finding, with a safe fix, per number."""
    return IMPORT + "".join(map(call, numbers))


def fixed(*numbers):
    return "import jax\n" + "".join(f'y{number} = jax.lax.psum({number}, "i")\n' for number in numbers)


PLACED = """\
import jax
from jax.experimental.compute_on import compute_on


@compute_on(compute_type="{kind}", out_memory_spaces=jax.memory.Space.Device)
"""

# The fix inlines `squash`, which changes both files.
CROSS_FILE = {
    "inner.py": PLACED.format(kind="device_host") + "def squash(h):\n    return jax.numpy.tanh(h)\n",
    "outer.py": "from inner import squash\n"
    + PLACED.format(kind="device")
    + "def unroll(h):\n    for _ in range(3):\n        h = squash(h)\n    return h\n",
}

# Either hoisting or inlining is right.
HOISTABLE = (
    PLACED.format(kind="device_host")
    + "def encode(x):\n    return jax.numpy.sin(x)\n\n\n"
    + PLACED.format(kind="device").splitlines(keepends=True)[-1]
    + "def project(x):\n    features = encode(x)\n    return jax.numpy.tanh(features)\n"
)


def notebook(*sources, as_list=True, **layout):
    cells = [
        {
            "cell_type": "code",
            "outputs": [{"text": [calls(9), "😀"]}],
            "source": source.splitlines(keepends=True) if as_list else source,
        }
        for source in sources
    ]
    markdown = {"cell_type": "markdown", "source": [calls(8)]}
    return json.dumps({"cells": [markdown, *cells], "metadata": {}, "nbformat": 4}, **layout).encode()
