"""Which specs are worth a search for their callers, and how far that goes."""

from textwrap import indent

import pytest
from block_shape_programs import HEAD, call, changed, rows
from harness import fix

OPTIONS = {"tpu": "v5e", "select": ["core"]}
CONFIG = "import dataclasses\n@dataclasses.dataclass\nclass Config:\n    rows: int = 8\n"
TYPED = CONFIG + rows("config.rows", "x, config: Config")


def layers(count, argument):
    """Functions that hand an argument down to `run`."""
    names = ["run", *(f"layer{number}" for number in range(count))]
    lines = (
        f"def {name}(x, given):\n    return {names[at]}(x, given)\n" for at, name in enumerate(names[1:])
    )
    return "".join(lines) + f"{names[-1]}(x, {argument})\n"


@pytest.mark.parametrize(
    "source",
    [
        rows("size", "x, size") + layers(7, "100"),
        TYPED + layers(7, "Config(100)"),
        TYPED + "def make(height):\n    return Config(rows=height)\nrun(x, make(height=100))\n",
        TYPED + "def make(**options):\n    return Config(**options)\nrun(x, make(rows=100))\n",
        TYPED + "@dataclasses.dataclass\nclass Wide(Config):\n    n: int = 1\nrun(x, Wide(rows=100))\n",
        TYPED + "run(x, dataclasses.replace(Config(), rows=100))\n",
        "class C:\n    @property\n    def rows(self):\n        return 100\n" + rows("c.rows", "x, c: C"),
        "class C:\n    def rows(self):\n        return 100\n" + rows("c.rows()", "x, c: C"),
    ],
)
def test_a_bad_number_is_found(source):
    assert fix(HEAD + source, **OPTIONS)[0] == HEAD + source.replace("100", "104")


@pytest.mark.parametrize(
    "main",
    [
        "from make import default\nconfig = default()\nconfig.rows = {}\nrun(x, config)\n",
        "from make import Wide\nrun(x, Wide(rows={}))\n",
    ],
)
def test_a_file_that_does_not_name_the_class_may_set_a_field(tree, main):
    make = "from ops import Config\ndef default():\n    return Config()\nclass Wide(Config):\n    pass\n"
    main = f"from ops import run\n{main}"
    tree.write({"ops.py": HEAD + TYPED, "make.py": make, "main.py": main.format(100)})
    assert tree.run("--tpu", "v5e", "--select", "core").status == 0
    assert tree.read("main.py") == main.format(104)


@pytest.mark.parametrize(
    "source",
    [
        call("size").replace("run(x):", "run(x, size=None):\n    if size is None:\n        size = 1024")
        + "run(x, 100)\n",
        "class A(NamedTuple):\n    tile: int = 1024\n"
        + indent(call("self.tile").replace("run(x)", "run(self, x)"), "    ")
        + "A(100).run(x)\n",
    ],
)
def test_a_feasible_default_of_rank_one_does_not_hide_what_a_caller_passes(source):
    assert fix(HEAD + source, **OPTIONS)[0] == HEAD + source.replace("100", "128")


def test_a_size_that_suits_any_array_still_fails_under_vmap_in_another_module(tree):
    tree.write({"ops.py": HEAD + call(1024), "main.py": "import jax, ops\njax.vmap(ops.run)(x)\n"})
    (finding,) = tree.findings("--tpu", "v5e", "--select", "core")
    assert finding["reason"] == "vmap"


def test_a_size_that_may_be_a_pair_keeps_its_other_branch():
    source = rows("tile", "x, tile", "tile = tile[0] if isinstance(tile, tuple) else tile") + "run(x, 100)\n"
    assert changed(source) == ["tile = pl.cdiv(tile[0] if isinstance(tile, tuple) else tile, 8) * 8"]
