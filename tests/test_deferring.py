"""A tree whose function bodies are parsed on demand is the tree that a whole parse gives."""

import ast
from pathlib import Path

import pytest
from harness import code
from hypothesis import given
from hypothesis import strategies as st
from samples import CROSS_FILE, IMPORT, call

from jaxfix.codemods.sources.deferring import Outline, unread_body_line
from jaxfix.codemods.sources.parsing import parse

FILLER = "    total = sum(range(10))  # long enough to be left for later\n" * 5
LINES = [
    "    x = 1;\n",
    "    x = 'é#'  # it's \"\n",
    '    """\ndef decoy():\n    # text"""\n',
    "    y = [\n1, 2,\n]\n",
    "    y = (\n        1\n    )   \n",
    "    z = 1 + \\\n2\n",
    "    s = 'a\\\nb'\n",
    "# a comment at the margin\n",
    "\n        \n",
    "    def inner[T: int](x: T): ...\n",
    '    t = f"{x["#"]}"\n',
    "    if x:\n        pass\n    else:\n        pass\n",
]
HEADERS = [
    "def f():\n",
    "@decorate\ndef f(\n    a: int = ':',  # b:\n) -> None:  # c\n",
    "def f(key=lambda:\n    0):\n",
    "def short(): return {'a':\n    1}\ndef f():\n",
    "def f[T: int](x: T):\n",
    "async def f():\n",
]


def assert_same_tree(source):
    """Returns whether an outline was made."""
    outline = Outline(source)
    tree, whole = outline.tree(), parse(source)
    if tree:
        assert ast.dump(tree, include_attributes=True) == ast.dump(whole.tree, include_attributes=True)
        assert sorted(outline.bounds) == sorted(whole.bounds)
    return tree is not None


functions = st.tuples(st.sampled_from(HEADERS), st.lists(st.sampled_from(LINES), max_size=4))


@given(st.lists(functions, min_size=1, max_size=3), st.sampled_from(["\n", "\r\n", "\r"]), st.booleans())
def test_awkward_layouts(parts, newline, ends_in_newline):
    text = "import jax\n" + "".join(header + FILLER + "".join(lines) for header, lines in parts)
    assert_same_tree((text if ends_in_newline else text.rstrip()).replace("\n", newline).encode())


@pytest.mark.parametrize("name", ["codemods/engine/pipeline.py", "cli/command.py", "tests/test_deferring.py"])
def test_real_files(name):
    assert assert_same_tree((Path(__file__).parent.parent / name).read_bytes())


def test_many_functions():
    assert assert_same_tree(("import jax\n" + f"def f():\n{FILLER}" * 100).encode())


def test_only_what_is_read_is_parsed():
    _, first, second = Outline(f"import jax\ndef f():\n{FILLER}def g():\n{FILLER}".encode()).tree().body
    assert len(first.body) == 5
    assert (unread_body_line(first), unread_body_line(second)) == (0, 9)


@pytest.mark.parametrize("fault", ["    return jax.tree_map\n", "y = jax.tree_map\n"])
def test_a_broken_body_in_a_file_with_a_fault_is_an_error(tree, fault):
    source = code(f"import jax\ndef f():\n{FILLER}    print 'x'\n{fault}")
    run = tree.write({"a.py": source}).run("--check")
    assert run.status == 2 and "a.py" in run.stderr and "line 8" in run.stderr


def test_a_fix_into_a_file_with_a_broken_body_names_that_file(tree):
    broken = CROSS_FILE["inner.py"] + f"def other():\n{FILLER}    print 'x'\n"
    before = tree.write(CROSS_FILE | {"inner.py": broken}).files()
    assert "inner.py cannot be parsed: syntax error at line 14" in tree.run().stdout
    assert tree.files() == before


@pytest.mark.parametrize("gap", [" ", "\t", "\\\n"])
def test_an_unread_body_may_rebind_a_global(tree, gap):
    rebinding = f"def use(other):\n{FILLER}    global{gap}parallel\n    parallel = other\n"
    before = tree.write({"a.py": IMPORT + rebinding + call(1)}).files()
    assert tree.run().status != 2 and tree.files() == before
