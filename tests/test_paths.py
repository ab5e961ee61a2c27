"""Branches that exclude each other, tests that expect a failure, and mocks."""

import pytest
from harness import code, probe

from jaxfix.codemods.analysis import paths
from jaxfix.codemods.analysis.values import Expr


@pytest.mark.parametrize(
    ("body", "is_exclusive"),
    [
        ("if a:\n    probe(1)\nelse:\n    other(2)", True),
        ("if a:\n    probe(1)\nif not a:\n    other(2)", True),
        ("if a == 'x':\n    probe(1)\nif a in ('y', 'z') and b:\n    other(2)", True),
        ("if a:\n    return probe(1)\nother(2)", True),
        ("if a:\n    probe(1)\nif b:\n    other(2)", False),
        ("if a != 'x':\n    probe(1)\nif a != 'y':\n    other(2)", False),
        ("for a in b:\n    if a:\n        probe(1)\n    else:\n        other(2)", False),
    ],
)
def test_exclusive_branches(tree, body, is_exclusive):
    analysis, one = probe(tree, "def f(a, b):\n    " + body.replace("\n", "\n    "))
    (word,) = one.module.occurrences("other")
    assert paths.exclusive(analysis, one, Expr(one.module, word)) is is_exclusive


@pytest.mark.parametrize(
    ("source", "may_run"),
    [
        ("ON = False\nON and probe(1)", False),
        ("def f():\n    if True:\n        return\n    probe(1)", False),
        ("match 2:\n    case 2: pass\n    case _: probe(1)", False),
        ("def f(a):\n    if a:\n        return\n    probe(1)", True),
    ],
)
def test_code_that_constants_rule_out(tree, source, may_run):
    assert paths.may_run(*probe(tree, source)) is may_run


@pytest.mark.parametrize(
    ("source", "is_meant"),
    [
        ("with pytest.raises(E):\n    probe(1)", True),
        ("def f(): probe(1)\nself.assertRaisesRegex(E, 'x', f)", True),
        ("def f(): probe(1)\nwith pytest.raises(E):\n    f()\nf()", False),
        ("def f(): f(probe(1))  # raises", False),
    ],
)
def test_code_that_is_meant_to_fail(tree, source, is_meant):
    _, expr = probe(tree, source)
    assert paths.is_meant_to_fail(expr.module, expr.node) is is_meant


@pytest.mark.parametrize(
    ("source", "is_mocked"),
    [
        ("@mock.patch('jax.lax.psum')\ndef test(m): probe(1)", True),
        ("with mock.patch.object(jax, 'lax'):\n    probe(1)", True),
        ("with mock.patch.dict(sys.modules, {'jax': fake}):\n    probe(1)", True),
        ("def test(monkeypatch):\n    monkeypatch.setattr(jax.lax, 'psum', f)\n    probe(1)", True),
        ("sys.modules['jax'] = fake\nprobe(1)", True),
        ("with mock.patch('jax.lax.pmax'):\n    probe(1)", False),
    ],
)
def test_mocks_of_jax(tree, source, is_mocked):
    analysis, expr = probe(tree, "import jax, sys\n" + code(source))
    assert paths.is_mocked(analysis, expr.module, expr.node, "jax.lax.psum") is is_mocked
