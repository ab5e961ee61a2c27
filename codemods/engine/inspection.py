"""Checking one file: filter it on its bytes, parse it, and run the rules that want it."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from jaxfix.codemods.analysis.crash import Crash
from jaxfix.codemods.analysis.facts import NO_FACTS, Facts
from jaxfix.codemods.analysis.project import Project
from jaxfix.codemods.analysis.skim import skim_of
from jaxfix.codemods.checking.finding import Finding
from jaxfix.codemods.checking.rule import Rule
from jaxfix.codemods.checking.settings import Settings
from jaxfix.codemods.engine.registry import RULES
from jaxfix.codemods.sources.document import is_notebook
from jaxfix.codemods.sources.errors import SourceError
from jaxfix.codemods.sources.parsing import validate

if TYPE_CHECKING:
    from jaxfix.codemods.analysis.core import Analysis


class Task(NamedTuple):
    path: str
    settings: Settings
    is_named: bool = False  # the user gave this very file, so it is parsed whatever it holds
    crash: Crash | None = None
    facts: Facts = NO_FACTS


class Inspection(NamedTuple):
    findings: tuple[Finding, ...] = ()
    error: str = ""


def inspect(project: Project, task: Task) -> Inspection:
    project.trim()
    findings: list[Finding] = []
    problem = ""
    try:
        run = _Run(project, task)
        for rule in (rule for name, rule in RULES.items() if name in task.settings.rules):
            try:
                findings += run.findings_of(rule)
            except SourceError:
                raise
            except RecursionError:
                problem = f"not analysed by {rule.name}: it is nested too deeply"
            except Exception as error:  # one rule's bug must not end a batch
                if os.environ.get("JAXFIX_DEBUG"):
                    raise
                problem = f"not analysed by {rule.name}: internal error {error!r} (see JAXFIX_DEBUG)"
        outline = project.load(task.path).outline if run.analysis else None
        if outline and (task.is_named or findings or problem or outline.is_broken):
            outline.validate()
        elif task.is_named:
            validate(run.skim.code, notebook=is_notebook(task.path))
    except SourceError as error:
        return Inspection(error=str(error))
    return Inspection(tuple(_not_silenced(project, findings)), problem)


class _Run:
    """The rules on one file. They share an analysis, which is made only once a rule wants the file."""

    def __init__(self, project: Project, task: Task) -> None:
        self._project, self._task = project, task
        self._is_filtered = (
            task.path not in task.facts.paths and task.crash is None and "JAXFIX_NO_FILTER" not in os.environ
        )
        self.analysis: Analysis | None = None
        self.skim = skim_of(project, task.path)
        if not self.skim.code:
            project.document(task.path)  # raises the reason, unless the file is just empty

    def findings_of(self, rule: Rule) -> Iterable[Finding]:
        task = self._task
        if self._is_filtered and not rule.wants(self.skim, task.settings):
            return ()
        from jaxfix.codemods.analysis.core import Analysis
        from jaxfix.codemods.checking.context import Context

        module = self._project.load(task.path)
        self.analysis = self.analysis or Analysis(self._project, task.facts)
        found = list(rule.run(Context(rule.name, self.analysis, task.settings, task.crash), module))
        return _shown_by(task.crash, found) if task.crash and not rule.reads_crashes else found


def _shown_by(crash: Crash, findings: Iterable[Finding]) -> Iterator[Finding]:
    from jaxfix.codemods.checking.context import is_in_frames

    for finding in findings:
        if any(is_in_frames(crash, place) for place in (finding.place, *(r.place for r in finding.related))):
            yield finding


def _not_silenced(project: Project, findings: list[Finding]) -> Iterator[Finding]:
    for path in dict.fromkeys(finding.place.path for finding in findings):
        own, code = [finding for finding in findings if finding.place.path == path], project.code(path)
        if b"jaxfix:" in code:
            from jaxfix.codemods.checking.suppression import Suppressions

            comments = Suppressions(code)
            own = [finding for finding in own if not comments.silences(finding, RULES[finding.rule].group)]
        yield from own
