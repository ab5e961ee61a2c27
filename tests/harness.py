"""Driving jaxfix in a scratch folder, as its command does."""

import contextlib
import io
import json
import os
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from textwrap import dedent
from unittest import mock

import jaxfix
from jaxfix.cli.main import exit_code
from jaxfix.codemods.analysis.core import Analysis
from jaxfix.codemods.analysis.project import Project
from jaxfix.codemods.analysis.values import Expr
from jaxfix.codemods.models import MODELS

NEWEST = "0.12.1"
COMMAND = [sys.executable, "-m", "jaxfix"]


def code(text):
    return dedent(text).lstrip("\n")


@dataclass
class Run:
    status: int
    raw: bytes
    stderr: str

    @property
    def stdout(self):
        return self.raw.decode(errors="replace")

    @property
    def findings(self):
        return json.loads(self.raw)["findings"]


class Tree:
    def __init__(self, root):
        self.root = Path(root)

    def write(self, files):
        """Text is dedented; bytes are written as they are."""
        for name, content in files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_bytes(content if isinstance(content, bytes) else code(content).encode())
        return self

    def read(self, name):
        return (self.root / name).read_bytes().decode()

    def files(self):
        skipped = {".git", ".jaxfix_cache", "__pycache__"}
        paths = (path.relative_to(self.root) for path in sorted(self.root.rglob("*")) if path.is_file())
        return {p.as_posix(): (self.root / p).read_bytes() for p in paths if skipped.isdisjoint(p.parts)}

    def run(self, *args, jax=NEWEST, stdin=b""):
        """Run the command in this process. With `jax=None` the target is detected."""
        data = stdin if isinstance(stdin, bytes) else stdin.encode()
        streams = {name: io.TextIOWrapper(io.BytesIO()) for name in ("stdout", "stderr")}
        streams["stdin"] = io.TextIOWrapper(io.BufferedReader(io.BytesIO(data)))
        with contextlib.chdir(self.root), mock.patch.multiple(sys, **streams):
            status = exit_code([*(["--target-jax", jax] if jax else []), *map(os.fspath, args)])
        stdout, stderr = (streams[name].detach().getvalue() for name in ("stdout", "stderr"))
        return Run(status, stdout, stderr.decode())

    def findings(self, *args, **options):
        """As dicts with the keys of the JSON report."""
        run = self.run("--check", "--format", "json", *args, **options)
        assert run.status != 2, run.stderr
        return run.findings


@contextlib.contextmanager
def scratch_tree(files=None):
    """For property tests, which cannot share a fixture between examples."""
    with tempfile.TemporaryDirectory() as folder:
        yield Tree(os.path.realpath(folder)).write(files or {})


def probe(tree, source, name="main.py", **others):
    """An analysis, and the argument of the call to `probe` in the source."""
    tree.write({name: source, **{f"{path.replace('__', '/')}.py": text for path, text in others.items()}})
    analysis = Analysis(Project([str(tree.root)]), MODELS)
    module = analysis.project.load(str(tree.root / name))
    (word,) = module.occurrences("probe")
    return analysis, Expr(module, module.parent(word).args[0])


def fix(source, **options):
    """The fixed text and the findings of one module. Options are those of `jaxfix.fix_source`."""
    options.setdefault("target_jax", NEWEST)
    result, report = jaxfix.fix_source(code(source), **options)
    assert not report.errors, report.errors
    assert jaxfix.fix_source(result, **options)[0] == result, "a second run changes it again"
    return result, report.findings


def assert_becomes(before, after, **options):
    assert fix(before, **options)[0] == code(after)


def assert_silent(source, **options):
    assert fix(source, **options) == (code(source), ())


def assert_declined(source, reason, **options):
    """Left as it is, with a finding that has the reason code."""
    result, findings = fix(source, **options)
    assert result == code(source)
    assert reason in [finding.reason for finding in findings], findings
