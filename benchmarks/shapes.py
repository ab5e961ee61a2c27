"""Generated projects that grow in one way each. Every one has findings, so that the rules do their work."""

PLACED = '@compute_on(compute_type="{}", out_memory_spaces=jax.memory.Space.Device)\n'
HEAD = "import jax\nfrom jax.experimental.compute_on import compute_on\n"
INNER = PLACED.format("device_host") + "def step0(x):\n    return jax.numpy.sin(x)\n"


def long_file(size: int) -> dict[str, str]:
    function = "def f{0}(x):\n    y = jax.tree_leaves(x)\n    return parallel.unreduced_psum(y, 'i')\n"
    return {
        "a.py": "import jax\nfrom jax._src.lax import parallel\n" + "".join(map(function.format, range(size)))
    }


def call_graph(size: int) -> dict[str, str]:
    """Each function calls two below it, so there are far more paths than functions."""
    steps = (
        f"def step{n}(x):\n    return step{n // 2}(x) + step{n // 3}(x) + leaf{n}(x)\n"
        for n in range(1, size)
    )
    leaves = (f"def leaf{n}(x):\n    return x\n" for n in range(1, size))
    calls = "".join(f"    x = step{n}(x)\n" for n in range(size // 2, size))
    outer = PLACED.format("device") + f"def outer(x):\n{calls}    return x\n"
    return {"a.py": HEAD + INNER + "".join([*steps, *leaves]) + outer}


def import_cycle(size: int) -> dict[str, str]:
    module = (
        "import jax\nimport m{1}\nfrom m{1} import f{1}\ndef f{0}(x):\n    return f{1}(jax.tree_leaves(x))\n"
    )
    files = {f"m{n}.py": module.format(n, (n + 1) % size) for n in range(size)}
    return files | {
        "a.py": HEAD + "from m0 import f0\n" + PLACED.format("device") + "def g(x):\n    return f0(x)\n"
    }


SHAPES = {
    "one file": (long_file, 300),
    "a call graph": (call_graph, 100),
    "an import cycle": (import_cycle, 100),
}
