"""The manual's make targets and scripts, run on little data in a small copy of the checkout."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from subprocess import PIPE, STDOUT

import pytest
import real_jax
from harness import COMMAND, NEWEST, Tree
from manual import ROOT, blocks, mentioned

CI = re.findall(r"(?m)^make ([a-z -]+)", (ROOT / ".ci" / "run").read_text())
NOT_RUN = (
    "make tpu-compile",  # needs libtpu, a download of 1 GB
    "make lock",  # asks the package index, and rewrites the pins
    "python -m tools.",  # each installs or downloads dozens of releases
)
# The arguments that make a command cheap, and what it must then print.
CHEAP = {
    "make demo": ("", "with 2 fixes"),
    "make test-long": ("", "1 passed"),
    "make test-jax": ("", "1 passed"),
    "make benchmark": ("ARGS='--corpus corpus --runs 1 --only reruns'", "nothing changed"),
    "make benchmark-faults": ("ARGS=optax-clip-by-largest-entry", r"(?s)(\nall +1 +0 +0 +0.*){2}"),
    "python benchmarks/probe.py": ("--only warning --steps 10 --runs 1", r"warning: .* 10 facts"),
    "python tools/count_missing_names.py": ("corpus", "9 uses of missing names"),
}
FILES = {
    "tests/test_golden.py": "from hypothesis import *\n@given(strategies.none())\ndef test(x): ...",
    "tests/test_probe.py": "import pytest\n\n@pytest.mark.jax\ndef test(): ...",
    **{f"corpus/m{n}.py": "import jax\njax.tree_leaves([1])\n" for n in range(9)},
}


def head(line):
    return " ".join(line.split()[:2])


@pytest.fixture
def clone(tree):
    """Each environment that make would set up is this one."""
    for name in ("Makefile", "pyproject.toml", "benchmarks", "tools", ".ci"):
        (tree.root / name).symlink_to(ROOT / name)
    for name in ("demo", *re.findall(r"golden/\S+", tree.read("Makefile"))):
        shutil.copytree(ROOT / name, tree.root / name)
    environment = Tree(tree.root / ".venv").write(
        {"bin/jaxfix": f'#!/bin/sh\nexec {shlex.join(COMMAND)} "$@"', ".ready": ""}
    )
    (environment.root / "bin/jaxfix").chmod(0o755)
    prefix = Path(sys.executable).parent.parent
    for path in (*prefix.iterdir(), *(prefix / "bin").iterdir()):
        if not (link := environment.root / path.relative_to(prefix)).exists() and "pip" not in path.name:
            link.symlink_to(path)
    (tree.root / ".venvs").mkdir()
    for name in ("run", "demo", "false", "jax-", "benchmark", "faults"):
        (tree.root / ".venvs" / name).symlink_to(environment.root)
    return tree.write(FILES)


def run(command, clone):
    words = shlex.split(f"{command} {CHEAP[command][0]}")
    if words[0] == "make":
        # With no Python to make one, and no pip, it cannot write to the environment.
        words += ["PYTHON=false", "--assume-old=benchmark-install"]
    else:
        words[0] = sys.executable
    inherited = {key: value for key, value in os.environ.items() if not re.match("MAKE|PYTEST", key)}
    variables = inherited | {
        "XDG_CACHE_HOME": str(clone.root / ".cache"),
        "PYTEST_XDIST_AUTO_NUM_WORKERS": "0",
    }
    return subprocess.run(words, cwd=clone.root, env=variables, stdout=PIPE, stderr=STDOUT, text=True)


def assert_runs(command, clone):
    done = run(command, clone)
    assert done.returncode == 0 and re.search(CHEAP[command][1], done.stdout), done.stdout
    return done.stdout


def test_each_is_run_here_or_by_ci_unless_it_cannot_be():
    by_ci = {f"make {target}" for line in CI for target in line.split()}
    lines = [line for line in mentioned() if re.match("make |python (-m )?(tools|bench)", line)]
    assert {head(line) for line in lines if not line.startswith(NOT_RUN)} - by_ci == set(CHEAP)


@pytest.mark.parametrize("command", [c for c in CHEAP if c not in ("make demo", "make benchmark-faults")])
def test_it_runs(clone, command):
    assert_runs(command, clone)


def test_the_faults_benchmark_runs_under_its_release_of_jax_only(clone):
    if real_jax.VERSION == NEWEST:
        assert_runs("make benchmark-faults", clone)
    else:
        assert "the checks need JAX" in run("make benchmark-faults", clone).stdout


def test_the_demo_prints_what_the_readme_shows(clone):
    printed, readme = assert_runs("make demo", clone), [ROOT / "README.md"]
    (diff,), (transcript,) = blocks("diff", readme), blocks("console", readme)
    command, *shown = transcript.splitlines()
    assert printed.count("+++ b/") == 5 and diff in printed
    assert command.removeprefix("$ ") in (ROOT / "Makefile").read_text()
    assert [line for line in shown if line not in printed] == []
