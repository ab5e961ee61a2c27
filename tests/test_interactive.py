"""The prompt, from a pipe and through a real pseudo-terminal."""

import contextlib
import fcntl
import itertools
import os
import select
import shlex
import subprocess
import sys
import termios

import pytest
from harness import COMMAND, NEWEST
from samples import CROSS_FILE, HOISTABLE, IMPORT, call, calls, fixed

PATIENCE = 60


def answering(tree, keys):
    return tree.run("-i", stdin="".join(f"{key}\n" for key in keys))


def rewritten(tree, name):
    return {n for n in (1, 2, 3) if f"psum({n}," in tree.read(name) and call(n) not in tree.read(name)}


@pytest.mark.parametrize(
    ("keys", "a", "b"),
    [
        ("nyynnn", {2, 3}, set()),
        ("any", {1, 2, 3}, {2}),
        ("ydna", {1}, {2, 3}),
        ("yqyy", {1}, set()),
        ("nr", {2, 3}, {1, 2, 3}),
        ("?xy", {1}, set()),
    ],
)
def test_keys(tree, keys, a, b):
    run = answering(tree.write(dict.fromkeys(["a.py", "b.py"], calls(1, 2, 3))), keys)
    assert (rewritten(tree, "a.py"), rewritten(tree, "b.py"), run.status) == (a, b, 1)


@pytest.mark.parametrize("keys", ["".join(keys) for keys in itertools.product("yn", repeat=3)])
def test_any_subset_leaves_the_imports_that_it_needs(tree, keys):
    answering(tree.write({"a.py": calls(1, 2, 3)}), keys)
    assert (IMPORT in tree.read("a.py"), "import jax\n" in tree.read("a.py")) == ("n" in keys, "y" in keys)


def test_a_cross_file_fix_is_one_question(tree):
    run = answering(tree.write(CROSS_FILE), "y")
    question = run.stdout[: run.stdout.index("1 of 1:")]
    assert "+++ b/inner.py" in question and "+++ b/outer.py" in question
    assert run.status == 0


def test_rejecting_for_good(tree):
    assert answering(tree.write({"a.py": calls(1)}), "i").status == 0
    assert tree.read("a.py") == calls(1).rstrip() + "  # jaxfix: ignore[typed-collective]\n"


@pytest.mark.parametrize(("keys", "policy"), [("y", "hoist"), ("sy", "inline"), ("ssy", "hoist")])
def test_switching_between_hoist_and_inline(tree, keys, policy):
    tree.write({"a.py": HOISTABLE}).run("--compute-on", policy)
    expected = tree.read("a.py")
    answering(tree.write({"a.py": HOISTABLE}), keys)
    assert tree.read("a.py") == expected != HOISTABLE


@pytest.mark.parametrize(("new", "expected"), [("pmean", fixed(1).replace("psum", "pmean")), ("(", fixed(1))])
def test_editing_a_fix(tree, monkeypatch, new, expected):
    script = (
        f"import sys; p = sys.argv[1]; s = open(p).read(); open(p, 'w').write(s.replace('psum', {new!r}))"
    )
    monkeypatch.setenv("VISUAL", shlex.join([sys.executable, "-c", script]))
    answering(tree.write({"a.py": calls(1)}), "ey")
    assert tree.read("a.py") == expected


class Terminal:
    def __init__(self, descriptor, process):
        self.descriptor, self.process, self.screen = descriptor, process, ""

    def wait_for(self, text):
        while text not in self.screen:
            assert select.select([self.descriptor], [], [], PATIENCE)[0], self.screen
            self.screen += os.read(self.descriptor, 65536).decode(errors="replace")

    def press(self, key, *, at):
        self.wait_for(at)
        os.write(self.descriptor, key.encode())


@contextlib.contextmanager
def on_a_terminal(tree, *args, stdin=None, **environment):
    ours, theirs = os.openpty()
    with subprocess.Popen(
        [*COMMAND, "--target-jax", NEWEST, *args],
        cwd=tree.root,
        env={k: v for k, v in os.environ.items() if k != "NO_COLOR"} | {"TERM": "xterm"} | environment,
        stdin=stdin or theirs,
        stdout=theirs,
        stderr=theirs,
        start_new_session=True,
        preexec_fn=lambda: fcntl.ioctl(1, termios.TIOCSCTTY, 0),
    ) as process:
        try:
            terminal = Terminal(ours, process)
            yield terminal
            terminal.wait_for("Checked")
            process.wait(PATIENCE)
            assert termios.tcgetattr(theirs)[3] & termios.ECHO
        finally:
            process.kill()
            os.close(ours)
            os.close(theirs)


def test_single_keys_and_ctrl_c(tree):
    with on_a_terminal(tree.write({"a.py": calls(1, 2, 3)}), "-i") as terminal:
        terminal.press("\x1b[A", at="1 of 3")
        terminal.press("\r", at="show this help")
        terminal.press("y", at="2 of 3")
        terminal.press("\x03", at="3 of 3")
    assert rewritten(tree, "a.py") == {2}
    assert "\x1b[32m\x1b[7m" in terminal.screen  # changed words are marked


def test_a_file_edited_during_the_review_is_left(tree):
    with on_a_terminal(tree.write({"a.py": calls(1)}), "-i") as terminal:
        terminal.wait_for("1 of 1")
        tree.write({"a.py": calls(7)})
        terminal.press("y", at="1 of 1")
    assert tree.read("a.py") == calls(7) and "edited while jaxfix ran" in terminal.screen


def test_keys_come_from_the_terminal_when_the_log_is_on_stdin(tree):
    log = "a.py:2: DeprecationWarning: jax.tree_map is deprecated: use jax.tree.map\n"
    tree.write({"a.py": "import jax\njax.tree_map(f, x)\n", "log": log})
    with (
        open(tree.root / "log") as stdin,
        on_a_terminal(tree, "-i", "--from-error", "-", stdin=stdin) as terminal,
    ):
        terminal.press("y", at="1 of 1")
    assert "jax.tree_map" not in tree.read("a.py")


@pytest.mark.parametrize("flag", ["--check", "--dry-run"])
def test_source_is_shown_inert_and_without_colour_on_request(tree, flag):
    tree.write({"a.py": calls(1).rstrip() + "  # \x1b[2J\n"})
    with on_a_terminal(tree, flag, NO_COLOR="1") as terminal:
        terminal.wait_for(r"# \x1b[2J")
    assert "\x1b" not in terminal.screen
    assert ("     ^^^^^" in terminal.screen) == (flag == "--check")
