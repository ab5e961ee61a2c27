"""Running the user's command with the probe loaded into each Python that it starts."""

from __future__ import annotations

import json
import os
import re
import shlex
import shutil
import tempfile
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from jaxfix.codemods.observe.process import run_command
from jaxfix.codemods.observe.records import Run

_PROBE = Path(__file__).with_name("probe")
_KEPT_OUTPUT = 2**20  # bytes


Announce = Callable[[str, Run | None], None]  # given a run's purpose: with None before it, and then with it


class Program(NamedTuple):
    command: str
    timeout: float | None = None
    roots: Sequence[str] = ()  # the project's folders. With none, the probe records only tests' results
    chip: str | None = None
    devices: int | None = None


class Trial(NamedTuple):
    """How one run differs from the tree on disk, and what else it is to record."""

    sources: Mapping[str, bytes] = {}
    marks: Mapping[str, Collection[int]] = {}  # the lines of which to say whether they are reached
    sampled: Mapping[str, Collection[str]] = {}  # the functions round kernels whose values are compared
    is_reference: bool = False  # it saves those values, where a later trial compares with them


class Runner:
    def __init__(self, program: Program, scratch: Path, announce: Announce) -> None:
        self.program, self._scratch, self._announce = program, scratch, announce
        self._site = scratch / "site"
        shutil.copytree(_PROBE, self._site / "_jaxfix_probe", ignore=shutil.ignore_patterns("__pycache__"))
        shutil.copy(_PROBE / "sitecustomize.py", self._site)
        self._samples = ""
        self.count = 0

    def run(self, purpose: str, trial: Trial = Trial()) -> Run:  # noqa: B008
        self.count += 1
        folder = self._scratch / str(self.count)
        folder.mkdir()
        self._configure(trial, folder)
        self._announce(purpose, None)
        with open(folder / "output", "w+b") as output:
            status = run_command(self._command(), self._environment(), output, self.program.timeout)
            output.seek(max(0, output.seek(0, os.SEEK_END) - _KEPT_OUTPUT))
            run = Run(status, output.read(), sorted(folder.glob("*.jsonl")))
        self._announce(purpose, run)
        return run

    def _configure(self, trial: Trial, folder: Path) -> None:
        sources = {path: folder / f"{number}.source" for number, path in enumerate(trial.sources)}
        for path, copy in sources.items():
            copy.write_bytes(trial.sources[path])
        self._samples = str(folder) if trial.is_reference else self._samples
        settings = {
            "records": str(folder),
            "observes": bool(self.program.roots),
            "roots": [os.path.join(root, "") for root in self.program.roots],
            "chip": self.program.chip,
            "sources": {path: str(copy) for path, copy in sources.items()},
            "marks": trial.marks,
            "sampled": trial.sampled,
            "samples": self._samples if trial.sampled else "",
            "is_reference": trial.is_reference,
        }
        (self._site / "settings.json").write_text(json.dumps(settings, default=list), encoding="utf-8")

    def _command(self) -> str:
        """`PYTHONPATH=src pytest` would otherwise drop the probe."""
        if os.name != "posix":
            return self.program.command
        site = shlex.quote(f"{self._site}{os.pathsep}")
        return re.sub(r"(?<![^\s;&(])PYTHONPATH=(?=\S)", lambda found: found[0] + site, self.program.command)

    def _environment(self) -> dict[str, str]:
        env = dict(os.environ)
        env["PYTHONPATH"] = os.pathsep.join(filter(None, (str(self._site), env.get("PYTHONPATH"))))
        if self.program.devices:
            flag = f"--xla_force_host_platform_device_count={self.program.devices}"
            env["XLA_FLAGS"] = f"{env.get('XLA_FLAGS', '')} {flag}".strip()
        return env


@contextmanager
def runner_of(program: Program, announce: Announce = lambda purpose, run: None) -> Iterator[Runner]:
    with tempfile.TemporaryDirectory(prefix="jaxfix-", ignore_cleanup_errors=True) as scratch:
        yield Runner(program, Path(scratch), announce)
