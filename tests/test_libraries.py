"""Advice on an installed library that fails, and the search behind the table."""

import runpy
from pathlib import Path

import pytest

from jaxfix.codemods.catalogue import compatibility
from jaxfix.codemods.engine.library_advice import advice
from jaxfix.codemods.observe.blame import Installed

NEWEST = (0, 12, 1)
OPTIMIZER = "o = nnx.Optimizer(make(), tx, wrt=P)"
MODULE = "class M(nnx.Module):\n    "
RECORD = f"from dataclasses import dataclass, field\n@dataclass\n{MODULE}"
WORKING_FIELDS = RECORD + "a: list[int]; b: nnx.List[M]; c: list[type[M]]; d: list[M] = nnx.data(); e: M"


def test_a_library_of_the_table_gets_its_release(tree):
    info = "dm_haiku-0.0.9.dist-info"
    tree.write({f"{info}/METADATA": "Name: dm_haiku\nVersion: 0.0.9\n", f"{info}/RECORD": "haiku/a.py,,\n"})
    said = advice(Installed("", "haiku/a.py"), [str(tree.root)], NEWEST)
    assert said == "Upgrade it: dm-haiku 0.0.17 runs on JAX 0.12.1."


@pytest.mark.parametrize(
    ("name", "version", "remedy"),
    [("dm_haiku", "0.0.17", "check your call"), ("tensorflow_probability", "0.25.0", "try tfp-nightly")],
)
def test_the_last_release_is_not_told_to_upgrade(tree, name, version, remedy):
    info = f"{name}-{version}.dist-info"
    tree.write({f"{info}/METADATA": f"Name: {name}\nVersion: {version}\n", f"{info}/RECORD": "lib/a.py,,\n"})
    assert remedy in advice(Installed("", "lib/a.py"), [str(tree.root)], NEWEST)


def test_a_part_that_no_release_runs_keeps_the_project_on_the_older_jax():
    assert advice(Installed("", "flax/nnx/graphlib.py"), [], (0, 12, 2)).endswith("stay on JAX 0.12.1.")


def test_another_library_is_scanned(tree):
    source, library = "import jax\njax.tree_multimap(abs, 1)\n", Installed("", "strata/core.py")
    tree.write({"strata/__init__.py": "", "strata/core.py": source, "strata/tests/a.py": source})
    said = advice(library, [str(tree.root)], NEWEST)
    assert "finds 1 use that JAX 0.12.1 rejects, the first at strata/core.py:2" in said
    assert "stay on JAX 0.3." in said and "mend 1 of 1" in said
    assert tree.read("strata/core.py") == source
    assert "finds nothing" in advice(library, [str(tree.root)], (0, 3, 0))
    assert "not at hand" in advice(Installed("", "../strata"), [str(tree.root / "strata")], NEWEST)


@pytest.mark.parametrize("library", compatibility.libraries())
def test_the_newest_release_that_runs_admits_that_jax(library):
    for jax in [(0, 4, 30), (0, 4, 35), (0, 6, 2), (0, 8, 0), NEWEST]:
        release = compatibility.newest_running(library, jax)
        assert release is None or compatibility.admits(library, release, "jax", jax)


@pytest.mark.parametrize(("first", "last"), [(0, 39), (17, 39), (39, 39), (3, 37), (30, 33)])
@pytest.mark.parametrize("guess", [None, 5, 35])
def test_the_search_finds_the_range_in_few_trials(first, last, guess):
    search = runpy.run_path(Path(__file__).parents[1] / "tools/compatibility/searching.py")["running_range"]
    tried = set()

    def runs(release):
        tried.add(release)
        return first <= release <= last

    assert search(range(40), runs, guess) == (first, last) and len(tried) < 16


@pytest.mark.parametrize(
    ("flax", "before", "after"),
    [
        ("0.6.11", "nn.RNN(nn.LSTMCell(), cell_size=4)", "nn.RNN(nn.LSTMCell(features=4))"),
        ("0.6.11", "cell = nn.GRUCell()\nnn.RNN(cell, 4)", "cell = nn.GRUCell(features=4)\nnn.RNN(cell)"),
        (
            "0.10.6",
            "m = M()\nnnx.Optimizer(m, tx, wrt=P).update(grads=g)",
            "m = M()\nnnx.Optimizer(m, tx, wrt=P).update(m, grads=g)",
        ),
        (
            "0.10.6",
            "class M(nnx.Module):\n    def __init__(self, xs): self.xs = xs\nM([nnx.Linear()])",
            "class M(nnx.Module):\n    def __init__(self, xs): self.xs = nnx.data(xs)\nM([nnx.Linear()])",
        ),
        (
            "0.10.6",
            "def f(k, m):\n    g = nnx.grad(l, argnums=nnx.DiffState(1, P))(k, m)\n    o.update(g)\n"
            + OPTIMIZER,
            "def f(k, m):\n    g = nnx.grad(l, argnums=nnx.DiffState(1, P))(k, m)\n    o.update(m, g)\n"
            + OPTIMIZER,
        ),
        (
            "0.12.12",
            MODULE + "def __init__(self): self.n, self.xs = [1], [nnx.Linear()]",
            MODULE + "def __init__(self): self.n, self.xs = [1], nnx.data([nnx.Linear()])",
        ),
        (
            "0.12.12",
            MODULE + "def __init__(self, ns): self.xs = list(map(lambda n: nnx.Linear(n), ns))",
            MODULE + "def __init__(self, ns): self.xs = nnx.data(list(map(lambda n: nnx.Linear(n), ns)))",
        ),
        (
            "0.12.12",
            RECORD
            + "a: list[nnx.Linear]; b: tuple[M, ...] = ()\n    c: dict[str, M] = field(default_factory=dict)",
            RECORD.replace(", field", "")
            + "a: list[nnx.Linear] = nnx.data(); b: tuple[M, ...] = nnx.data(default=())\n    "
            + "c: dict[str, M] = nnx.data(default_factory=dict)",
        ),
        (
            "0.12.12",
            MODULE + "def __init__(self): self.xs = (nnx.Linear()), nnx.Linear()",
            MODULE + "def __init__(self): self.xs = nnx.data(((nnx.Linear()), nnx.Linear()))",
        ),
        ("0.12.12", WORKING_FIELDS, WORKING_FIELDS),
    ],
)
def test_flax_is_given_what_another_place_shows(tree, flax, before, after):
    head = "from flax import linen as nn, nnx\n"
    tree.write({"requirements.txt": f"flax=={flax}", "a.py": head + before}).run("--select", "flax-api")
    assert tree.read("a.py") == head + after


def test_the_source_of_a_library_is_not_held_to_its_own_changes(tree):
    tree.write({"optax/__init__.py": "", "optax/a.py": "import optax\noptax.global_norm(x)\n"})
    assert tree.findings() == []
