"""`--verify`, `--undo` and the journal."""

import functools
import json
import re
import shlex
import shutil
import signal
import subprocess
import sys
from unittest import mock

import pytest
from harness import COMMAND, NEWEST, Tree
from samples import CROSS_FILE, call, calls, fixed

from jaxfix.codemods.sources.journal import Journal

FILES = {"a.py": calls(1, 2, 3), "b.py": calls(4).replace("\n", "\r\n").encode()}
UNITTEST = f"{shlex.quote(sys.executable)} -m unittest"


def test_fixes_stay_when_the_command_passes(tree):
    assert tree.write(FILES).run("--verify", "grep -q lax.psum a.py").status == 0
    assert tree.read("a.py") == fixed(1, 2, 3)


def test_bisecting_keeps_the_fixes_that_pass(tree):
    before = tree.write(FILES).files()
    run = tree.run("--verify", "! grep -q 'lax.psum(2' a.py")
    assert run.status == 1 and "not kept, since the command fails with it: a.py:3:6" in run.stderr
    assert call(2) in tree.read("a.py") and tree.read("a.py").count("jax.lax.psum") == 2
    assert "jax.lax.psum" in tree.read("b.py")
    assert tree.run("--undo").status == 0 and tree.files() == before


def test_everything_is_restored_when_the_original_fails_too(tree):
    before = tree.write(FILES).files()
    run = tree.run("--verify", r"head -1 a.py; printf '\033[2J'; false")
    assert run.status == 1 and tree.files() == before
    assert "| import jax" in run.stderr and "| from jax._src.lax" in run.stderr and "\x1b" not in run.stderr


def test_fixes_stay_when_a_failing_suite_loses_no_test(tree):
    suite = """
        import unittest
        assert "unreduced" not in open("a.py").read()

        class Tests(unittest.TestCase):
            def test_passes(self): pass
            def test_fails(self): self.fail()
    """
    run = tree.write(FILES | {"test_it.py": suite}).run("--verify", UNITTEST)
    assert run.status == 1 and "1 of 2 tests passing" in run.stderr and tree.read("a.py") == fixed(1, 2, 3)


def test_fixes_stay_when_the_suite_cannot_be_loaded_either_way(tree):
    run = tree.write(FILES | {"test_it.py": "{}.gone"}).run("--verify", f"{UNITTEST} test_it")
    assert run.status == 1 and tree.read("a.py") == fixed(1, 2, 3)


def test_a_lost_test_is_seen_through_a_pipe(tree):
    suite = """
        import unittest

        class Tests(unittest.TestCase):
            def test_a(self):
                assert "unreduced" in open("a.py").read()
    """
    run = tree.write({"a.py": calls(1), "test_it.py": suite}).run("--verify", f"{UNITTEST} 2>&1 | cat")
    assert run.status == 1 and tree.read("a.py") == calls(1)


REJECTS_A = "! grep -q lax.psum a.py"


def test_a_command_that_reformats(tree):
    before = tree.write(FILES).files()
    run = tree.run("--verify", f"sed -i.bak 's/ = /  =  /' a.py b.py; rm *.bak; {REJECTS_A}")
    assert run.status == 1 and tree.read("a.py").split() == calls(1, 2, 3).split()
    assert "lax.psum" in tree.read("b.py")
    assert tree.run("--undo").status == 0 and tree.files()["b.py"] == before["b.py"]


def test_an_edit_during_verify_is_kept(tree):
    tree.write({"a.py": calls(1) + "\n\n"})
    tree.run("--verify", f"grep -q mine a.py || echo mine = 1 >> a.py; {REJECTS_A}")
    assert tree.read("a.py") == calls(1) + "\n\nmine = 1\n"


def test_an_edit_to_a_line_that_is_taken_back_is_kept_as_a_copy(tree):
    run = tree.write({"a.py": calls(1)}).run(
        "--verify", f"sed -i.bak 's/lax.psum(1/lax.psum(77/' a.py; {REJECTS_A}"
    )
    copy = re.search(r"that version is in (.*)\.", run.stderr)[1]
    assert tree.read("a.py") == calls(1) and "psum(77" in tree.read(copy)


def test_fixes_that_a_killed_run_never_verified(tree):
    before = tree.write(FILES).files()
    subprocess.run([*COMMAND, "--target-jax", NEWEST, "--verify", "kill -KILL $PPID"], cwd=tree.root)
    run = tree.run("--verify", "true")
    assert run.status == 2 and "never verified in a.py, b.py" in run.stderr
    assert tree.run("--undo").status == 0 and tree.files() == before


def test_a_second_run_does_not_write_meanwhile(tree, monkeypatch):
    monkeypatch.setattr("jaxfix.codemods.engine.saving._PATIENCE", 0)
    before = tree.write(FILES).files()
    with Journal(str(tree.root)).locked(0):
        assert "another jaxfix" in tree.run().stderr and tree.files() == before


def test_a_run_without_a_record_is_not_passed_over_in_silence(tree, monkeypatch):
    tree.write(FILES).run("a.py")
    monkeypatch.setattr(Journal, "begin", mock.Mock(side_effect=OSError(28, "No space left on device")))
    assert "cannot be undone" in tree.run("b.py").stderr
    assert tree.run("--undo").status == 1 and tree.read("a.py") == fixed(1, 2, 3)
    assert tree.run("--undo").status == 0 and tree.read("a.py") == calls(1, 2, 3)


def test_no_set_of_fixes_is_tried_twice(tree):
    run = tree.write(FILES).run("--verify", "! grep -q lax.psum b.py")
    assert run.stderr.count("verify: fails") == 1 and tree.read("a.py") == fixed(1, 2, 3)


@pytest.mark.parametrize("name", ["INT", "TERM", "HUP"])
def test_a_signal_takes_unverified_fixes_back(tree, name):
    before = tree.write(FILES).files()
    command = [*COMMAND, "--target-jax", NEWEST, "--verify", f"kill -{name} $PPID; exec sleep 5"]
    heed = functools.partial(signal.signal, signal.Signals[f"SIG{name}"], signal.SIG_DFL)
    assert subprocess.run(command, cwd=tree.root, capture_output=True, preexec_fn=heed).returncode == 130
    assert tree.files() == before


def test_python_never_runs_stale_bytecode(tree, monkeypatch):
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    tree.write({"m.py": "def spec():\n    return pl.BlockSpec((100,), lambda i: i)\n"})
    check = "import m, sys; sys.exit((100,) not in m.spec.__code__.co_consts)"
    run = tree.run(
        "--unsafe-fixes", "--dtype", "float32", "--verify", shlex.join([sys.executable, "-c", check])
    )
    assert "passes on the original files" in run.stderr


def test_undo_restores_the_last_run_that_changed_anything(tree):
    tree.write(FILES).run("a.py")
    before = tree.files()
    tree.run()
    journal = (tree.root / ".jaxfix_cache/journal.json").read_bytes()
    tree.write({"c.py": calls(5)})
    for flags in (["a.py"], ["--check"], ["--dry-run"], ["--verify", "false"]):
        tree.run(*flags)
    assert (tree.root / ".jaxfix_cache/journal.json").read_bytes() == journal
    assert tree.run("--undo").status == 0
    assert tree.files() == before | {"c.py": calls(5).encode()}
    assert tree.run("--undo").status == 0 and tree.read("a.py") == calls(1, 2, 3)
    assert "Nothing to undo" in tree.run("--undo").stderr


def test_a_file_edited_since_is_left_and_named(tree):
    before = tree.write(FILES).files()
    tree.run()
    run = tree.write({"a.py": "mine\n"}).run("--undo")
    assert run.status == 1 and "a.py: left as it is" in run.stderr
    assert tree.files() == before | {"a.py": b"mine\n"}


def test_findings_in_a_file_that_was_not_written_keep_their_places(tree, monkeypatch):
    tree.write({"a.py": f"import jax\n{calls(1)}jax.never_was\n"})
    monkeypatch.setattr("os.access", lambda *_: False)
    run = tree.run("--format", "json")
    assert run.status == 2 and [finding["line"] for finding in run.findings] == [3, 4]


def test_git_ignores_the_journal(tree):
    subprocess.run(["git", "init", "-q"], cwd=tree.root, check=True)
    tree.write(FILES).run()
    assert subprocess.check_output(["git", "status", "--porcelain"], cwd=tree.root) == b"?? a.py\n?? b.py\n"


def test_a_copied_journal_is_refused_and_a_moved_one_is_not(tree):
    original = Tree(tree.root / "original").write(FILES)
    original.run()
    copy = Tree(shutil.copytree(original.root, tree.root / "copy"))
    run = copy.run("--undo")
    assert run.status == 2 and "cloned or copied" in run.stderr and copy.files() == original.files()
    moved = Tree(original.root.rename(tree.root / "moved"))
    assert moved.run("--undo").status == 0 and moved.read("a.py") == calls(1, 2, 3)


def test_a_linked_cache_folder_is_not_written_through(tree):
    project = Tree(tree.write({"outside/.gitignore": "mine\n"}).root / "project").write(FILES)
    (project.root / ".jaxfix_cache").symlink_to("../outside")
    assert "cannot be undone" in project.run().stderr
    assert Tree(tree.root / "outside").files() == {".gitignore": b"mine\n"}


def stored_journal(tree, **changes):
    """Format 1 as it was released, bound to this tree."""
    path = tree.write({"a.py": "new\n", ".jaxfix_cache/journal.json": ""}).root / ".jaxfix_cache/journal.json"
    entry = {
        "path": "a.py",
        "before": "01d09d19c2139a46aebfb577780d123d7396e97201bc7ead210a2ebff8239dee",
        "after": "7aa7a5359173d05b63cfd682e3c38487f3cb4f7f1d60659fe59fab1505977d4c",
        "interim": [],
        "group": 0,
        "original": "eJzLz0nhAgAD1gFK",
    }
    origin = [place.stat().st_ino for place in (tree.root, path.parent, path)]
    path.write_text(json.dumps({"version": 1, "origin": origin, "files": [entry]} | changes))
    return tree


def test_format_1_still_opens(tree):
    assert stored_journal(tree).run("--undo").status == 0
    assert tree.read("a.py") == "old\n"


@pytest.mark.parametrize(
    ("changes", "said"), [({"version": 2}, "newer jaxfix"), ({"files": [{}]}, "damaged")]
)
def test_an_unreadable_journal_is_refused(tree, changes, said):
    run = stored_journal(tree, **changes).run("--undo")
    assert run.status == 2 and said in run.stderr and tree.read("a.py") == "new\n"


KILLED_WHILE_WRITING = """
import os, signal, sys
from jaxfix.cli.main import run

def replace(source, target, real=os.replace):
    if target.endswith("outer.py"):
        os.kill(os.getpid(), signal.{})
    real(source, target)

os.replace = replace
run()
"""


def killed(tree, name):
    command = [sys.executable, "-c", KILLED_WHILE_WRITING.format(name), "--target-jax", NEWEST]
    assert subprocess.run(command, cwd=tree.root, capture_output=True).returncode not in (0, 1, 2)


def test_a_kill_between_the_files_of_one_fix(tree):
    before = tree.write(CROSS_FILE).files()
    killed(tree, "SIGKILL")
    torn = tree.files()
    assert torn["inner.py"] != before["inner.py"] and torn["outer.py"] == before["outer.py"]
    for flags in (["--check"], []):
        assert re.search("half applied across inner.py, outer.py.*--undo", tree.run(*flags).stderr)
    assert tree.files() == torn
    assert tree.run("--undo").status == 0 and tree.files() == before


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM"])
def test_a_polite_signal_waits_for_the_whole_fix(tree, name):
    before = tree.write(CROSS_FILE).files()
    killed(tree, name)
    assert tree.files().keys() == before.keys() and tree.findings() == []
    assert tree.run("--undo").status == 0 and tree.files() == before
