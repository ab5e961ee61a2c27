"""However a file was saved, only the edited bytes change, and the diff gives the same result."""

import codecs
import subprocess

import pytest
from harness import scratch_tree
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import IMPORT, call, calls, fixed, notebook

from jaxfix.codemods.editing.diff import unified_diff

FILLER = ["# é ü", "s = 'a\\\\b\"'", "", "\f", "x = {  'odd' :1 }  \t", "# \x85 \x1c", 's = """\n  two\n"""']
fillers = st.lists(st.sampled_from(FILLER), max_size=6).map(lambda lines: "".join(f"{x}\n" for x in lines))


def git_apply(tree, patch):
    subprocess.run(["git", "apply", "--whitespace=nowarn"], cwd=tree.root, input=patch, check=True)


def rewritten_both_ways(name, content):
    with scratch_tree({name: content}) as patched, scratch_tree({name: content}) as in_place:
        git_apply(patched, patched.run("--dry-run").raw)
        assert in_place.run().status == 0
        assert patched.files() == in_place.files()
        return in_place.files()[name]


@given(
    fillers,
    fillers,
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(["utf-8", "utf-8-sig", "latin-1", "gb18030"]),
    st.booleans(),
    st.sampled_from(["a.py", "with space/é.py", 'quo"te\t.py']),
)
def test_source_files(middle, end, ending, encoding, has_final_break, name):
    def saved(first, second):
        text = f"# coding: {encoding}\n{first}z = 0\n{middle}{second}{end}z = 1" + "\n" * has_final_break
        return text.replace("\n", ending).encode(encoding)

    assert rewritten_both_ways(name, saved(IMPORT, call(1))) == saved(*fixed(1).splitlines(keepends=True))


@given(
    st.lists(st.sampled_from(["%time x = 1", "!ls 'a", "a = !ls", "len?", '# 😀 "/', "%%bash\nif (", ""])),
    st.fixed_dictionaries(
        {"as_list": st.booleans(), "indent": st.sampled_from([None, 1, "\t"]), "ensure_ascii": st.booleans()}
    ),
    st.sampled_from([b"\n", b"\r\n"]),
    st.sampled_from([b"", codecs.BOM_UTF8]),
)
def test_notebooks(others, layout, ending, mark):
    def saved(first, second):
        return mark + notebook(f"z = 0\n{first}z = 1", *others, f"# é\n{second}", **layout).replace(
            b"\n", ending
        )

    assert rewritten_both_ways("n.ipynb", saved(IMPORT, call(1))) == saved(
        *fixed(1).splitlines(keepends=True)
    )


@settings(max_examples=40)
@given(
    *[st.lists(st.sampled_from([b"a", b"b", b"\n", b"\r", b"\xff", b"--- "]), min_size=1).map(b"".join)] * 2
)
def test_git_applies_any_diff(before, after):
    with scratch_tree({"f": before}) as tree:
        if before != after:
            git_apply(tree, unified_diff("f", before, after))
        assert tree.files() == {"f": after}


def test_a_notebook_finding_gives_its_cell(tree):
    (finding,) = tree.write({"n.ipynb": notebook(IMPORT, "x = 1\n" + call(1))}).findings()
    assert (finding["cell"], finding["line"], finding["column"]) == (3, 2, 6)
    assert tree.run("--check").stdout.startswith("n.ipynb:cell 3:2:6: typed-collective ")


@pytest.mark.parametrize(
    "cell",
    [
        "%timeit -n 3 -r2 {}.block_until_ready()",
        "if x:\n    %time y = {}",
        "y = %time {}",
        'print("y=%s" % {})',
        's="""Why?\n"""; {}',
        "\n  y = {}\n  z = 1",
        "#@title Set up\n%%capture\n{}",
        "pip install rich==1.0\ncd ..\nd['a'] = !ls\nf()?\n{}",
    ],
)
def test_code_as_ipython_takes_it(tree, cell):
    others = "def f():\n    pass", "#@title Files\n%%bash\nif (", "%time for i in x: pass"
    tree.write({"n.ipynb": notebook("import jax", *others, cell.format("jax.tree_leaves(x)"))})
    assert tree.run().status == 0
    after = notebook("import jax", *others, cell.format("jax.tree_util.tree_leaves(x)"))
    assert tree.files() == {"n.ipynb": after}


def test_an_import_that_a_magic_uses_stays(tree):
    tree.write({"n.ipynb": notebook(calls(1), "%prun parallel.other()")}).run()
    assert IMPORT.strip() in tree.read("n.ipynb") and "jax.lax.psum(1" in tree.read("n.ipynb")


@pytest.mark.parametrize(
    "content",
    [
        b"{",
        b"[]",
        b'{"cells": [3]}',
        b'{"cells": [{"cell_type": "Code"}]}',
        b'{"worksheets": []}',
        b"[" * 100_000,
    ],
)
def test_a_broken_notebook_is_refused(tree, content):
    run = tree.write({"n.ipynb": content}).run("n.ipynb")
    assert run.status == 2 and "n.ipynb: not a" in run.stderr


def test_a_declared_encoding_holds_for_the_line_above_it(tree):
    head = b"# Jos\xe9\n# coding: latin-1\n"
    assert tree.write({"a.py": head + calls(1).encode()}).run().status == 0
    assert tree.files() == {"a.py": head + fixed(1).encode()}


def test_requirements_in_another_encoding_are_read_but_not_written(tree):
    before = tree.write({"requirements.txt": b"# Jos\xe9\njax==0.4.30\n"}).files()
    run = tree.run("--unsafe-fixes")
    assert "Leaving: JAX 0.4.30" in run.stderr and "save it as UTF-8" in run.stderr
    assert (run.status, tree.files()) == (2, before)


def test_an_encoding_that_would_alter_other_text_is_refused(tree):
    content = b"# coding: cp932\n# \x87\x90\n" + calls(1).encode()
    run = tree.write({"a.py": content}).run()
    assert run.status == 2 and "cp932" in run.stderr
    assert tree.files() == {"a.py": content}
