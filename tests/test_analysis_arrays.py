"""What the analysis knows of arrays."""

import pytest
from harness import probe

from jaxfix.codemods.analysis.arrays import array
from jaxfix.codemods.analysis.facts import Fact, Facts, Raised, Seen, Site

HEAD = "import jax\nimport jax.numpy as jnp\nimport numpy as np\n"


@pytest.mark.parametrize(
    ("source", "kind", "dtype", "rank"),
    [
        ("probe(jnp.arange(1000.))", "jax", "float32", 1),
        ("probe(jnp.arange(10) / 2)", "jax", "float32", 1),
        ("probe(np.zeros((2, 3)))", "numpy", "float64", 2),
        ("probe(jnp.ones((2, 3), jnp.int8).sum(0))", "jax", None, 1),
        ("probe(jnp.ones(3).astype('bfloat16')[None] * 2.0)", "jax", "bfloat16", 2),
        ("probe(jax.random.key(0))", "jax", "key", None),
        ("probe([1.0, 2])", "list", "float32", 1),
        ("probe(jnp.ones(3).tolist())", "list", None, None),
        ("probe(3 > 2)", "number", "bool", 0),
        ("def f(x: jax.Array): probe(x)", "jax", None, None),
        ("def f(x): probe(x)", None, None, None),
        ("def f(x): probe(jnp.split(x, 2))", None, None, None),
        ("def f(c): probe(jnp.ones(3) if c else [1.0])", None, "float32", None),
    ],
)
def test_kind_dtype_and_rank(tree, source, kind, dtype, rank):
    found = array(*probe(tree, HEAD + source))
    assert (found.kind, found.dtype, found.rank) == (kind, dtype, rank)
    assert found.basis == ("proved" if kind else "unknown")


def test_a_run_fills_in_all_but_the_extents(tree):
    analysis, expr = probe(tree, "def f(x): probe(x)")
    site = Site(expr.module.path, 1, values=(("x", Seen("jax.Array", shape=(4, 5), dtype="int8")),))
    analysis.facts = Facts([Fact(site, (site,), "exception", Raised("TypeError", ""))])
    found = array(analysis, expr)
    assert (found.kind, found.dtype, found.rank, found.basis) == ("jax", "int8", 2, "observed")
    assert found.extent(0).value is None
