"""Checking one file: filter it on its bytes, parse it, and run the rules that want it."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from jaxfix.codemods.analysis.facts import NO_FACTS, Facts
from jaxfix.codemods.analysis.project import Project
from jaxfix.codemods.analysis.skim import skim_of
from jaxfix.codemods.checking.finding import Finding
from jaxfix.codemods.checking.rule import Rule
from jaxfix.codemods.checking.settings import Settings
from jaxfix.codemods.engine.registry import GROUPS, RULES
from jaxfix.codemods.sources.document import is_notebook
from jaxfix.codemods.sources.errors import SourceError
from jaxfix.codemods.sources.parsing import validate
from jaxfix.codemods.sources.patterns import USE_OF_JAX
from jaxfix.codemods.sources.requirements import may_declare

if TYPE_CHECKING:
    from jaxfix.codemods.analysis.core import Analysis


class Task(NamedTuple):
    path: str
    settings: Settings
    is_named: bool = False  # the user gave this very file, so it is parsed whatever it holds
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
            except MemoryError:
                problem = f"not analysed by {rule.name}: there is not enough memory"
            except Exception as error:  # one rule's bug must not end a batch
                if os.environ.get("JAXFIX_DEBUG"):
                    raise
                problem = f"not analysed by {rule.name}: internal error {error!r} (see JAXFIX_DEBUG)"
        if run.analysis:
            run.analysis.forget()
        outline = project.load(task.path).outline if run.analysis else None
        if outline and (task.is_named or findings or problem or outline.is_broken):
            outline.validate()
        elif task.is_named:
            validate(run.skim.code, notebook=project.document(task.path).has_magics)
        problem = problem or _broken_cell(project, task)
    except SourceError as error:
        return Inspection(error=str(error))
    return Inspection(tuple(_not_silenced(project, findings)), problem)


def _broken_cell(project: Project, task: Task) -> str:
    """The first that may hide a finding."""
    if not is_notebook(task.path):
        return ""
    from jaxfix.codemods.sources.notebook import broken_cells

    cells = broken_cells(project.document(task.path).raw)
    causes = (cause for source, cause in cells if USE_OF_JAX.search(source.encode()))
    return next((f"a cell {cause}; the other cells were checked" for cause in causes), "")


class _Run:
    """The rules on one file. They share an analysis, which is made only once a rule wants the file."""

    def __init__(self, project: Project, task: Task) -> None:
        self._project, self._task = project, task
        self._is_filtered = not (
            task.facts.is_log or task.path in task.facts.paths or "JAXFIX_NO_FILTER" in os.environ
        )
        self.analysis: Analysis | None = None
        self.skim = skim_of(project, task.path)
        if not self.skim.code:
            project.document(task.path)  # raises the reason, unless the file is just empty

    def findings_of(self, rule: Rule) -> Iterable[Finding]:
        task = self._task
        if rule.reads_requirements:
            is_wanted = not task.facts.is_log and may_declare(task.path, self.skim.code)
            return rule.run_on_requirements(self._project, task.path, task.settings) if is_wanted else ()
        if self._is_filtered and not rule.wants(self.skim, task.settings):
            return ()
        from jaxfix.codemods.analysis.core import Analysis
        from jaxfix.codemods.checking.context import Context
        from jaxfix.codemods.models import MODELS

        module = self._project.load(task.path)
        self.analysis = self.analysis or Analysis(self._project, MODELS, task.facts)
        self.analysis.fuel.refill(len(module.code))
        context = Context(rule.name, self.analysis, task.settings)
        found = context.within_fuel(list(rule.run(context, module)))
        if found and task.settings.minimum < task.settings.target:
            from jaxfix.codemods.checking.minimum import within_minimum

            found = [within_minimum(self._project, finding, task.settings) for finding in found]
        return _shown_by(task.facts, found) if task.facts.is_log and not rule.reads_crashes else found


def _shown_by(log: Facts, findings: Iterable[Finding]) -> Iterator[Finding]:
    from jaxfix.codemods.checking.context import is_in_frames

    for finding in findings:
        if any(is_in_frames(log, place) for place in (finding.place, *(r.place for r in finding.related))):
            yield finding


def _not_silenced(project: Project, findings: list[Finding]) -> Iterator[Finding]:
    for path in dict.fromkeys(finding.place.path for finding in findings):
        own, code = [finding for finding in findings if finding.place.path == path], project.code(path)
        if b"jaxfix:" in code:
            from jaxfix.codemods.checking.suppression import Suppressions

            comments = Suppressions(code)
            own = [finding for finding in own if not comments.silences(finding, RULES[finding.rule].group)]
            own = [_with_hint(finding, comments.names(finding) - {*RULES, *GROUPS}) for finding in own]
        yield from own


def _with_hint(finding: Finding, unknown: set[str]) -> Finding:
    hint = f" The ignore comment here names {', '.join(sorted(unknown))}, which is no rule or group."
    return finding._replace(message=finding.message + hint) if unknown else finding
