"""Matching a log's frames, perhaps from another machine, to the files that the user gave.

A logged path is only compared with those files' names. It is never opened.
"""

from __future__ import annotations

import operator
import os
import re
from collections.abc import Iterable
from itertools import takewhile

from jaxfix.codemods.analysis.facts import Fact, Facts, Kind, Raised, Site
from jaxfix.codemods.analysis.layout import is_jax
from jaxfix.codemods.analysis.project import Project
from jaxfix.codemods.observe.blame import Installed, culprit, installed_at
from jaxfix.codemods.observe.crash_log import NOTEBOOK_CELL, Crash
from jaxfix.codemods.observe.refusals import explained
from jaxfix.codemods.sources.document import is_notebook, plain_line


def _parts(path: str) -> list[str]:
    return [part for part in re.split(r"[/\\]+", path) if part not in ("", ".", "..", "~")]


class FrameMatcher:
    def __init__(self, project: Project, files: Iterable[str]) -> None:
        self._project = project
        self._lines: dict[str, list[str]] = {}
        self._by_name: dict[str, list[str]] = {}
        for path in files:
            self._by_name.setdefault(
                NOTEBOOK_CELL if is_notebook(path) else os.path.basename(path), []
            ).append(path)

    def localised(self, crash: Crash) -> Crash:
        """The crash with only the frames that are in the given files, at their lines there."""
        frames, named = (
            tuple(filter(None, map(self.match, places))) for places in (crash.frames, crash.named)
        )
        return crash._replace(frames=frames or named, named=named)

    def facts_of(self, logged: Crash) -> Facts:
        crash = self.localised(logged)
        stack, library = crash.frames, self.culprit(logged)
        data = Raised(crash.kind, crash.message, crash.named, library.package if library else "")
        kind: Kind = "warning" if crash.kind.endswith("Warning") else "exception"
        return Facts(explained([Fact(stack[-1], stack, kind, data)] if stack else []), is_log=True)

    def culprit(self, crash: Crash) -> Installed | None:
        beyond = list(takewhile(lambda frame: not self.match(frame), reversed(crash.frames)))
        return culprit([(frame.path, frame.function) for frame in reversed(beyond)], crash.message)

    def match(self, frame: Site) -> Site | None:
        library = installed_at(frame.path)
        logged, installed = _parts(frame.path), _parts(library.file if library else "")
        if not logged or (installed and is_jax(installed[0])) or (len(installed) == 1 and not frame.source):
            return None
        scored = []
        for path in self._by_name.get(logged[-1], ()):
            shared = sum(takewhile(bool, map(operator.eq, logged[::-1], _parts(path)[::-1])))
            is_plausible = shared >= len(installed) and (
                frame.source or self._agrees(path, shared, len(logged))
            )
            if is_plausible and (line := self._line(path, frame)):
                scored.append((shared, path, line))
        best = [entry for entry in scored if entry[0] == max(scored)[0]]
        return frame._replace(path=best[0][1], line=best[0][2]) if len(best) == 1 else None

    def _agrees(self, path: str, shared: int, logged: int) -> bool:
        """Without a line of code to compare, the path must agree as far up as the file's packages go."""
        unshared_folder = os.sep.join(path.split(os.sep)[:-shared])
        return shared == logged or not os.path.isfile(os.path.join(unshared_folder, "__init__.py"))

    def _line(self, path: str, frame: Site) -> int:
        """The logged line, or the one line with that code if the file has changed a little since."""
        if path not in self._lines:
            self._lines[path] = [plain_line(line.decode()) for line in self._project.code(path).splitlines()]
        lines, source = self._lines[path], plain_line(frame.source)
        if not is_notebook(path) and 0 < frame.line <= len(lines) and source in ("", lines[frame.line - 1]):
            return frame.line
        found = [number for number, line in enumerate(lines, 1) if source and line == source]
        return found[0] if len(found) == 1 else 0
