"""Advice on an installed library that fails, and the search behind the table."""

import re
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


INIT = "v = nn.Dense(1).init(k, x)\n"
ATTEND = "nn.MultiHeadDotProductAttention(1)"
SAVE = "ocp.PyTreeCheckpointer().save"
STEP = "def step(s):\n    s.opt.update(«m, »jax.tree.map(abs, nnx.grad(f)(m)))\n"


@pytest.mark.parametrize(
    "marked",
    [
        f"{ATTEND}(q, k, masked_tokens), {ATTEND}(q, k, v * mask), {ATTEND}(q, k, apply_mask(v))",
        f"{ATTEND}(q, k, «mask=»batch['mask'])\n{ATTEND}(q, k, «mask=»self.attn_mask[None])",
        f"D = 'a'\n{SAVE}(«os.path.abspath(»f'{{D}}/{{n}}'«)», x)",
        f"{SAVE}(«os.path.abspath(»'a/%d' % n«)», x)\n{SAVE}(«os.path.abspath(»'a/{{}}'.format(n)«)», x)",
        f"{SAVE}('{{}}/a'.format(root), x), {SAVE}(os.path.join('.', os.getcwd()), x)",
        "@partial(hk.vmap, in_axes=0«, split_rng=False»)\ndef f(x): ...",
        STEP + "m = M()\nstates[0].opt = nnx.Optimizer(m, tx, wrt=P)",
    ],
)
def test_only_what_is_marked_is_added(tree, marked):
    head = "import os, jax, haiku as hk, orbax.checkpoint as ocp\n"
    head += "from flax import linen as nn, nnx\nfrom functools import partial\n"
    tree.write({"a.py": head + re.sub("«.*?»", "", marked)}).run("--select", "stack")
    assert tree.read("a.py") == head + re.sub("[«»]", "", marked)


@pytest.mark.parametrize(
    "tree_of_it",
    [
        "jax.tree.map(abs, v)",
        "jax.jit(lambda: v)()",
        "flax.training.train_state.TrainState.create(params=v).apply_gradients(grads=g).params",
    ],
)
def test_variables_stay_plain_dicts(tree, tree_of_it):
    tree.write({"a.py": f"import flax, jax, flax.linen as nn\n{INIT}w = {tree_of_it}\nu = w.unfreeze()\n"})
    tree.run("--select", "flax-api")
    assert tree.read("a.py").endswith("u = flax.core.unfreeze(w)\n")


def test_a_helper_need_not_import_the_library_that_the_project_leaves(tree):
    tree.write({"requirements.txt": "flax==0.6.11", "a.py": "import jax\nf = lambda v: v.unfreeze()\n"})
    tree.run("--select", "flax-api")
    assert "flax.core.unfreeze(v)" in tree.read("a.py")


def test_a_relative_default_of_an_option_is_reported(tree):
    source = "import orbax.checkpoint as ocp\np.add_argument('--out', default={!r})\n"
    source += f"{SAVE}(p.parse_args().out, x)\n"
    tree.write({"a.py": source.format("runs"), "b.py": source.format("gs://runs").replace("out", "to")})
    assert len(tree.findings()) == 1


def test_a_state_that_an_object_keeps_is_a_copy(tree):
    tree.write({"requirements.txt": "flax==0.10.6", "a.py": "from flax import nnx\nema.old = nnx.state(m)\n"})
    tree.run("--select", "flax-api")
    assert "nnx.state(nnx.clone(m))" in tree.read("a.py")


def test_the_source_of_a_library_is_not_held_to_its_own_changes(tree):
    tree.write({"optax/__init__.py": "", "optax/a.py": "import optax\noptax.global_norm(x)\n"})
    assert tree.findings() == []


def test_a_positional_sharding_is_followed_into_another_module(tree):
    main = "import jax, b\nb.put(jax.sharding.PositionalSharding(jax.devices()))\n"
    helper = "import jax\ndef put(sharding):\n    return sharding.reshape(sharding.shape[0], 1)\n"
    tree.write({"a.py": main, "b.py": helper}).run("--unsafe-fixes")
    assert "sharding.mesh.devices.reshape(sharding.mesh.devices.shape[0], 1)" in tree.read("b.py")


def test_a_dict_whose_lists_are_replaced_gives_no_list(tree):
    source = "import jax.numpy as jnp\ndef f(ks):\n    d = {k: [k] for k in ks}\n    for k in ks:\n"
    tree.write({"a.py": source + "        d[k] = jnp.ones(1)\n    return d\njnp.exp(f(names)['x'])\n"})
    assert tree.findings() == []
