"""The public Python API."""

import pytest
from samples import calls, fixed

import jaxfix


def test_the_public_names():
    assert jaxfix.__all__ == ["FileError", "Finding", "Report", "__version__", "fix_paths", "fix_source"]
    assert all(getattr(jaxfix, name) for name in jaxfix.__all__)


def test_fix_source():
    text, report = jaxfix.fix_source("\ufeff" + calls(1).replace("\n", "\r\n"))
    assert text == "\ufeff" + fixed(1).replace("\n", "\r\n")
    assert [(f.rule, f.line, f.column, f.fix, f.fixed) for f in report.findings] == [
        ("typed-collective", 2, 6, "safe", True)
    ]
    assert '+y1 = jax.lax.psum(1, "i")' in report.diff


def test_bad_source_and_bad_options():
    text, report = jaxfix.fix_source("def (:")
    assert text == "def (:" and "syntax error" in report.errors[0].message
    assert "cannot be parsed" in jaxfix.fix_source("'\ud800'", select={"core"})[1].errors[0].message
    with pytest.raises(ValueError, match="tpu"):
        jaxfix.fix_source("", tpu="v9")


def test_fix_paths_writes_only_when_asked(tree, monkeypatch):
    monkeypatch.chdir(tree.write({"a.py": calls(1)}).root)
    assert jaxfix.fix_paths(tree.root, target_jax="0.12.1").sources == {"a.py": fixed(1)}
    assert tree.read("a.py") == calls(1)
    report = jaxfix.fix_paths(["a.py", "absent.py"], write=True, target_jax="0.12.1")
    assert tree.read("a.py") == fixed(1) and [error.path for error in report.errors] == ["absent.py"]


def test_fix_source_fixes_examples_when_asked():
    source = 'import jax\ndef f():\n    """Maps.\n\n    >>> jax.tree_map(abs, [1])\n    """\n'
    assert jaxfix.fix_source(source)[0] == source
    assert jaxfix.fix_source(source, docs=True)[0] == source.replace("tree_map", "tree_util.tree_map")
