"""Which files belong to a project, and what one that cannot be read does to the run."""

import json
import ntpath
import os
import subprocess
from unittest import mock

import pytest
from harness import Tree
from samples import IMPORT, call, calls, notebook

from jaxfix.cli.editor import words_of
from jaxfix.codemods.sources import discovery, parsing, writing
from jaxfix.codemods.sources.errors import SourceError
from jaxfix.codemods.sources.journal import Entry, Journal


def git(tree, *args):
    identity = ["-c", "user.name=a", "-c", "user.email=a@example.invalid", "-c", "protocol.file.allow=always"]
    subprocess.run(["git", *identity, *args], cwd=tree.root, check=True, capture_output=True)


def paths(tree, *args):
    return [finding["path"] for finding in tree.findings(*args)]


def cells(tree):
    return ["".join(cell["source"]) for cell in json.loads(tree.read("n.ipynb"))["cells"][1:]]


def test_git_says_which_files_belong(tree):
    library = Tree(tree.root / "library").write({"m.py": calls(1)})
    own = Tree(tree.root / "own").write(
        dict.fromkeys(["a.py", "lib/kept.py", "lib/b.py", "out/c.py"], calls(1))
    )
    own.write({".gitignore": "lib/\nout/\n"})
    for command in (["init"], ["add", "m.py"], ["commit", "-m", "m"]):
        git(library, *command)
    for command in (["init"], ["add", "-f", "lib/kept.py"], ["submodule", "add", library.root, "extern"]):
        git(own, *command)
    assert paths(own) == ["a.py", "lib/kept.py"]
    assert paths(own, "out", "extern") == ["extern/m.py", "out/c.py"]
    assert paths(tree) == ["library/m.py", "own/a.py", "own/lib/kept.py"]
    with mock.patch.dict(os.environ, PATH=""):
        assert paths(own) == ["a.py", "extern/m.py"]


def test_scripts_are_found_by_their_first_line(tree):
    firsts = {
        "train": "#!/usr/bin/env python3",
        "serve": "#!/usr/bin/env -S uv run --script",
        "show": "#!/opt/python/bin/sh",
    }
    assert paths(tree.write({name: f"{first}\n{calls(1)}" for name, first in firsts.items()})) == [
        "serve",
        "train",
    ]


@pytest.mark.parametrize(
    ("name", "content"),
    [("empty.ipynb", b""), ("latin.py", b"# r\xe9sum\xe9\n"), ("big.py", b"# jaxy\n" * 999)],
)
def test_a_file_without_jax_never_fails_the_run(tree, name, content):
    run = tree.write({name: content}).run("--check", "--max-file-size", "1KB")
    assert run.status == 0 and f"Skipped {name}" in run.stderr
    assert tree.write({"a.py": ""}).run("--check", "--max-file-size", "1KB", name, "a.py").status == 0
    assert tree.write({name: content + b"import jax\n"}).run("--check", "--max-file-size", "1KB").status == 2


@pytest.mark.parametrize(("broken", "status"), [('y = """(', 0), ("jax.jit(parallel", 2)])
def test_a_broken_cell_does_not_block_the_others(tree, broken, status):
    assert tree.write({"n.ipynb": notebook(broken, calls(1))}).run().status == status
    first, second = cells(tree)
    assert first == broken and "jax.lax.psum" in second
    assert (IMPORT in second) == ("parallel" in broken)


def test_what_timeit_binds_stays_in_its_cell(tree):
    timed = "%%timeit -n 3 f = jax.tree_map\nimport jax\nif f:\n    jax.tree_map(abs, {})"
    tree.write({"n.ipynb": notebook(timed, IMPORT, call(1))})
    assert [(f["cell"], f["line"], f["column"]) for f in tree.findings()][:2] == [(2, 1, 19), (2, 4, 5)]
    assert tree.run().status == 0
    assert (
        cells(tree)[0] == timed.replace("tree_map", "tree_util.tree_map") and "import jax" in cells(tree)[1]
    )


def test_a_misspelt_rule_in_an_ignore_comment_is_named(tree):
    (finding,) = tree.write({"a.py": calls(1).rstrip() + "  # jaxfix: ignore[cor]\n"}).findings()
    assert "names cor," in finding["message"]


def test_the_group_is_kept_where_the_owner_cannot_be(tree):
    def chown(path, owner, group):
        if owner != -1:
            raise PermissionError
        groups.append(group)

    groups, path = [], tree.write({"a.py": ""}).root / "a.py"
    with mock.patch("os.chown", chown):
        writing.stage(str(path), b"")
    assert groups == [path.stat().st_gid]


def test_running_out_of_memory_is_not_called_nesting():
    with pytest.raises(SourceError, match="nested too deeply"):
        parsing.parse(b"-" * 20_000 + b"1")
    with mock.patch("ast.parse", side_effect=MemoryError), pytest.raises(SourceError, match="enough memory"):
        parsing.parse(b"x = 1\n" * 100_000)


def test_paths_and_editors_on_windows():
    with mock.patch("os.path", ntpath):
        found = (
            discovery.common_folder([r"C:\a\b", r"C:\a\c"]),
            discovery.common_folder([r"C:\a", r"D:\b"]),
            discovery.relative_path(r"D:\b\m.py", r"C:\a"),
            Journal(r"C:\a")._stored(Entry(r"D:\b\m.py", b"", "", 0))["path"],
            words_of(r'"C:\Program Files\code.exe" --wait C:\x'),
        )
    assert found == (
        r"C:\a",
        os.getcwd(),
        *[r"D:\b\m.py"] * 2,
        [r"C:\Program Files\code.exe", "--wait", r"C:\x"],
    )


def test_a_name_that_the_locale_cannot_decode(tree):
    assert tree.write({"caf\udce9.py": calls(1)}).run().status == 0 and IMPORT not in tree.read(
        "caf\udce9.py"
    )
