"""Every folder golden/<rule>/<case>/ is a test. UPDATE_GOLDEN=1 rewrites its after/ and report.txt."""

import os
import shutil
import tomllib
from dataclasses import dataclass, field
from pathlib import Path

import pytest
import real_jax
from harness import NEWEST, Tree
from packaging.specifiers import SpecifierSet

GOLDEN = Path(__file__).resolve().parent.parent / "golden"


@dataclass
class Case:
    folder: Path
    why: str
    expect: str
    error: str = ""
    jax: str = NEWEST
    runs: str = ""
    args: list = field(default_factory=list)

    def __str__(self):
        return f"{self.folder.parent.name}/{self.folder.name}"

    @property
    def flags(self):
        """A fix must work with every rule on. Leaving code alone is a claim about the case's rule only."""
        rule = self.folder.parent.name
        others = [] if rule == "dependency-pin" else ["--ignore", "dependency-pin"]
        return [*(others if self.expect == "fix" else ["--select", rule]), *self.args]

    def files(self, side):
        return Tree(self.folder / side).files()


CASES = [
    Case(path.parent, **tomllib.loads(path.read_text())) for path in sorted(GOLDEN.glob("*/*/case.toml"))
]
RUNNABLE = [case for case in CASES if real_jax.VERSION in SpecifierSet(case.runs or f"=={case.jax}")]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_report_and_rewrite(case, tree):
    before = case.files("before")
    report = tree.write(before).run("--check", *case.flags, jax=case.jax)
    assert report.status == (case.expect != "keep"), report.stdout + report.stderr
    assert tree.run(*case.flags, jax=case.jax).status != 2
    after = tree.files()
    assert (after != before) == (case.expect == "fix"), report.stdout
    if os.environ.get("UPDATE_GOLDEN"):
        (case.folder / "report.txt").write_bytes(report.raw)
        shutil.rmtree(case.folder / "after", ignore_errors=True)
        Tree(case.folder / "after").write(after if case.expect == "fix" else {})
    assert report.raw == (case.folder / "report.txt").read_bytes()
    assert after == (case.files("after") or before)
    tree.run(*case.flags, jax=case.jax)
    assert tree.files() == after, "a second run changes it again"


@pytest.mark.parametrize("case", CASES, ids=str)
def test_the_byte_filter_loses_no_finding(case, tree, monkeypatch):
    filtered = tree.write(case.files("before")).findings(*case.args, jax=case.jax)
    monkeypatch.setenv("JAXFIX_NO_FILTER", "1")
    assert tree.findings(*case.args, jax=case.jax) == filtered


@pytest.mark.jax
@pytest.mark.parametrize("case", RUNNABLE, ids=str)
def test_under_real_jax(case, tree):
    check = case.folder / "check.py"
    before = real_jax.run(check, tree.write(case.files("before")).root)
    if case.expect == "keep":
        assert before.status == 0, before.stderr
    else:
        assert before.status != 0 and case.error and case.error in before.stderr, before.stderr
    tree.run(*case.flags, jax=real_jax.VERSION)
    if case.expect == "fix":
        real_jax.assert_passes(check, tree.root)
    else:
        assert tree.files() == case.files("before")
