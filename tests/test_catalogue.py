"""The shipped catalogue, and the tables of replacements."""

from pathlib import Path

import pytest
import real_jax

from jaxfix.codemods import catalogue
from jaxfix.codemods.analysis import skim
from jaxfix.codemods.catalogue import parameters
from jaxfix.codemods.catalogue.libraries import JAX, LIBRARIES
from jaxfix.codemods.catalogue.releases import known_releases
from jaxfix.codemods.checking.settings import LibraryTarget, Settings
from jaxfix.codemods.upgrades.names import successors, tables

ON_JAX = Path(__file__).parent / "rules" / "api_names_on_jax.py"


@pytest.mark.parametrize(
    ("name", "release", "state"),
    [
        ("jax.tree_map", (0, 4, 25), "works"),
        ("jax.tree_map", (0, 5, 3), "warns"),
        ("jax.tree_map", (0, 6, 0), "missing"),
        ("jax.tree_map.__name__", (0, 6, 0), "missing"),
        ("jax.shard_map", (0, 4, 35), "missing"),
        ("jax.numpy.no_such_name", (0, 12, 1), "missing"),
        ("jax.numpy.add.reduce", (0, 12, 1), "unknown"),
        ("jax._src.core.no_such_name", (0, 12, 1), "unknown"),
        ("jax._src.lib.xla_bridge", (0, 4, 5), "missing"),
        ("jaxlib.xla_extension", (0, 12, 1), "missing"),
        ("scipy.product", (0, 12, 1), "unknown"),
    ],
)
def test_state(name, release, state):
    assert catalogue.state(name, release) == state


def test_life():
    assert catalogue.life("jax.tree_map") == ((0, 2, 0), (0, 4, 26), (0, 6, 0))
    assert catalogue.life("jax.ad", (0, 8, 0)).removed == (0, 4, 14)
    assert catalogue.life("jax.ad").first == (0, 10, 0)
    assert catalogue.life("jax.no_such_name") is None


def test_an_attribute_need_not_be_a_module():
    assert catalogue.exists("jax.config", (0, 12, 1))
    assert [catalogue.importable("jax.config", release) for release in [(0, 4, 28), (0, 4, 29)]] == [
        True,
        False,
    ]


def test_signature():
    found = parameters.parse("a,/,b=,*,~c=,-d=,**")
    assert found == (("a", "b"), {"b", "c", "d"}, {"c"}, {"d"}, False, True)
    assert "a_min" in parameters.signature("jax.numpy.clip", (0, 9, 2)).deprecated


def test_another_format_is_refused(monkeypatch):
    monkeypatch.setattr(catalogue, "_read", lambda name: b"jaxfix-catalogue 2\n")
    with pytest.raises(ValueError, match="reinstall"):
        catalogue._data("future.txt")


def settings_at(library, release):
    newest = known_releases()[-1]
    if library is JAX:
        return Settings(release, release, frozenset())
    return Settings(newest, newest, frozenset(), libraries=(LibraryTarget(library.distribution, release),))


@pytest.mark.parametrize("library", LIBRARIES.values(), ids=LIBRARIES)
def test_every_rename_applies_in_some_release(library):
    def applies(old, release):
        is_rejected = catalogue.state(old, release) in ("missing", "warns")
        return is_rejected and successors.successor(old, settings_at(library, release))

    names = [name for name in tables.renames(library) if not name.endswith("*")]
    assert [old for old in names if not any(applies(old, r) for r in reversed(known_releases(library)))] == []


@pytest.mark.parametrize("library", LIBRARIES.values(), ids=LIBRARIES)
def test_every_keyword_was_once_a_parameter(library):
    rows = [(function, old) for function, table in tables.all_keywords(library).items() for old in table]
    rows = [(function, old) for function, old in rows if old not in ("x1", "x2")]  # older than the signatures
    assert [(f, k) for f, k in rows if not any(s and k in s.names for _, s in parameters.history(f))] == []


def test_the_skim_follows_every_library():
    assert {package for library in LIBRARIES.values() for package in library.packages} == skim.PACKAGES


@pytest.mark.jax
def test_against_real_jax(tmp_path):
    real_jax.assert_passes(ON_JAX, tmp_path, "names", "signatures", "replacements", "examples")


@pytest.mark.parametrize(
    ("name", "parts"),
    [
        ("jax.tree_map", ["0.4.26", "0.6.0", "jax.tree_util.tree_map"]),
        ("jnp.clip", ["a_min=... [deprecated]", "a_min= is now min="]),
        ("np.in1d", ["NumPy", "isin"]),
        ("jax.Array.split", ["jax.numpy.split"]),
        ("jax.experimental.pjit.pjit", ["0.8.0", "--explain pjit"]),
        ("flax.optim", ["0.6.0", "Optax"]),
    ],
)
def test_explain_gives_a_names_history(tree, name, parts):
    run = tree.run("--explain", name)
    assert run.status == 0 and all(part in run.stdout for part in parts), run.stdout


def test_explain_refuses_an_unknown_name(tree):
    run = tree.run("--explain", "jax.numpy.arrange")
    assert run.status == 2 and "jax.numpy.arange" in run.stderr
