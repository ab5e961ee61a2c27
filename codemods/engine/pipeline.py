"""The stages in order: inspect the files, choose among the fixes, apply them in memory, and look again."""

from __future__ import annotations

import copy
import sys
from bisect import bisect_right
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from jaxfix.codemods.analysis.facts import NO_FACTS, Facts
from jaxfix.codemods.analysis.project import Project
from jaxfix.codemods.checking.finding import Finding, Place, Related, merged, place_in
from jaxfix.codemods.checking.settings import Settings
from jaxfix.codemods.editing.batch import Batch, linked_files
from jaxfix.codemods.editing.fix import Declined, Edit, Fix, offset_after, offset_before
from jaxfix.codemods.engine.cache import Cache, Recorded, inspect_recording, is_cacheable
from jaxfix.codemods.engine.inspection import Inspection, Task
from jaxfix.codemods.engine.registry import RULES
from jaxfix.codemods.engine.workers import map_unordered
from jaxfix.codemods.sources.discovery import display_name
from jaxfix.codemods.sources.document import DEFAULT_SIZE_LIMIT, Document
from jaxfix.codemods.sources.errors import SourceError
from jaxfix.codemods.sources.parsing import line_starts

if TYPE_CHECKING:
    from jaxfix.codemods.editing.applying import Rewritten

MOST_PASSES = 40  # fixes that overlap wait for the next pass
FILES_PER_JOB = 24  # with fewer, starting a process costs more than it saves
_RECURSION_LIMIT = 4000

Identity = tuple[str, str, int, str]


class Round(NamedTuple):
    """The pass in which a chooser is asked."""

    batch: Batch  # what has been accepted
    waiting: Sequence[Finding]


Chooser = Callable[[Finding, Round], Fix | None]


class Choice(NamedTuple):
    finding: Finding  # as it was offered
    fix: Fix


class StopChoosing(Exception):
    """A chooser wants no more questions. What it has accepted is still applied."""


class Plan(NamedTuple):
    """What to look at, and which files may change."""

    tasks: Sequence[Task]
    selection: Mapping[str, Settings]
    roots: Sequence[str] = ()
    given: Mapping[str, Document] = {}  # contents that do not come from the disk
    jobs: int = 1
    size_limit: int = DEFAULT_SIZE_LIMIT
    cached_as: Sequence[str] = ()  # the paths that the user gave, if results are to be kept
    sources: Sequence[str] | None = None  # all the files below the roots, if they have been found already
    pages: Sequence[str] = ()  # those of the manual, which only --docs looks into

    def project(self) -> Project:
        return Project(
            self.roots, self.given, self.size_limit, [task.path for task in self.tasks], self.sources
        )


class Change(NamedTuple):
    before: Document
    after: Document


class _Applied(NamedTuple):
    files: dict[str, Rewritten]
    accepted: list[Fix]
    refused: dict[Fix, str]
    error: str = ""


class Migration:
    """One run over a plan. Nothing here touches the disk: the result is `changes`."""

    def __init__(self, plan: Plan, progress: Callable[[int, int], None] = lambda done, total: None) -> None:
        sys.setrecursionlimit(max(sys.getrecursionlimit(), _RECURSION_LIMIT))
        self.plan, self._progress = plan, progress
        # A log's line numbers hold only for the code that wrote it.
        self._is_single_pass = any(task.facts.is_log for task in plan.tasks)
        self._start({})
        is_cached = plan.cached_as and not plan.given and is_cacheable(plan.tasks)
        self._inspect(plan.tasks, Cache(self.project, plan.tasks, plan.cached_as) if is_cached else None)
        self._first_inspections = dict(self._inspections)

    def _start(self, inspections: dict[Task, Inspection]) -> None:
        self.project = self.plan.project()
        self.changes: dict[str, Change] = {}
        self.choices: dict[Identity, Choice] = {}
        self.fixed: list[Finding] = []  # each with the fix that was applied, placed in the original files
        self._steps: dict[str, list[list[Edit]]] = {}
        self.facts = NO_FACTS  # of a run of the code as it now stands
        self._refused: dict[Identity, Declined] = {}
        self._write_errors: dict[str, str] = {}
        self._inspections = inspections

    def restarted(self, selection: Mapping[str, Settings]) -> Migration:
        """This run as it was before any fix, without inspecting every file again."""
        fresh = copy.copy(self)
        originals = {path: change.before for path, change in self.changes.items()}
        fresh.plan = self.plan._replace(selection=selection, given={**self.plan.given, **originals})
        fresh._start(dict(self._first_inspections))
        fresh._inspect([])
        return fresh

    def replayed(self, kept: Collection[Identity]) -> Migration:
        """The same run with only some of its choices, whatever has been written to disk since."""
        replay = self.restarted(self.plan.selection)

        def choose(finding: Finding, _: Round) -> Fix | None:
            if (identity := replay.identity(finding)) not in kept:
                return None
            offered, fix = self.choices[identity]
            return finding.fix if fix == offered.fix else fix if finding.fix == offered.fix else None

        replay.run(choose)
        return replay

    def observe(self, facts: Facts) -> None:
        """Look at every file again, with the facts of a run of the current sources."""
        self.facts = facts
        self._inspect(self.plan.tasks)

    def checkpoint(self) -> Migration:
        """A copy for `restore`, which later fixes leave as it is."""
        saved = copy.copy(self)
        vars(saved).update(
            {name: copy.copy(v) for name, v in vars(self).items() if isinstance(v, dict | list)}
        )
        return saved

    def restore(self, saved: Migration) -> None:
        vars(self).update(vars(saved.checkpoint()))

    def refuse(self, finding: Finding, why: Declined) -> None:
        self._refused[self.identity(finding)] = why
        self._inspect([])

    def current_line(self, fixed: Finding) -> tuple[str, int]:
        """The file and line at which a fixed finding's code now stands."""
        path, offset = fixed.place[:2]
        for step in self._steps.get(path, ()):
            offset = offset_after(offset, step)
        return path, bisect_right(line_starts(self.project.code(path)), offset)

    def has_findings(self, task: Task) -> bool:
        return task in self._inspections and bool(self._inspections[task].findings)

    @property
    def errors(self) -> dict[str, str]:
        found = {task.path: done.error for task, done in self._inspections.items() if done.error}
        return {
            path: cause for path, cause in (found | self._write_errors).items() if path in self.plan.selection
        }

    def is_allowed(self, finding: Finding) -> bool:
        """Whether the settings let a finding's fix be applied without asking."""
        unsafe_too = self.plan.selection[finding.place.path].unsafe_fixes
        return finding.fix is not None and (finding.fix.grade == "safe" or unsafe_too)

    def identity(self, finding: Finding) -> Identity:
        """The same for one finding in every pass, however its file has changed round it."""
        return finding.place.path, finding.rule, self._original_offset(finding.place), finding.message[:40]

    def in_original(self, finding: Finding) -> Finding:
        """A current finding, placed in the files as they were before any fix."""
        related = tuple(other._replace(place=self._original_place(other.place)) for other in finding.related)
        return finding._replace(place=self._original_place(finding.place), related=related)

    def _original_offset(self, place: Place) -> int:
        offset = place.start
        for step in reversed(self._steps.get(place.path, ())):
            offset = offset_before(offset, step)
        return offset

    def _original_place(self, place: Place) -> Place:
        if place.path not in self.changes:
            return place
        return _moved(place, self.changes[place.path].before, self._original_offset(place))

    def _carried_over(self, finding: Finding) -> Finding | None:
        """A finding from before the fixes, placed after them. None if they replaced the text at fault."""
        if (place := self._current_place(finding.place)) is None:
            return None
        others = ((self._current_place(other.place), other.label) for other in finding.related)
        return finding._replace(place=place, related=tuple(Related(at, label) for at, label in others if at))

    def _current_place(self, place: Place) -> Place | None:
        if place.path not in self.changes:
            return place
        before, after = self.changes[place.path]
        start, text = place.start, before.code[place.start : place.end]
        for step in self._steps[place.path]:
            cover = next((e for e in step if e.start <= start and start + len(text) <= e.end), None)
            if cover and text not in cover.text:
                return None
            start = offset_after(start, step) + (cover.text.index(text) if cover else 0)
        return _moved(place, after, start)

    def preview(self, fix: Fix) -> list[Change]:
        from jaxfix.codemods.editing.applying import apply_fixes

        return [Change(file.before, file.after) for file in apply_fixes(self.project, [fix]).values()]

    def run(self, choose: Chooser | None = None) -> None:
        """Apply fixes until none is left. Without a chooser, the settings decide."""
        choose = choose or (lambda finding, _: finding.fix if self.is_allowed(finding) else None)
        rejected: set[tuple[Identity, str]] = set()  # by grade too: another fix can make this one safe
        for _ in range(1 if self._is_single_pass else MOST_PASSES):
            chosen, is_last = self._choose(choose, rejected)
            if chosen:
                self._apply(chosen)
            if is_last or not chosen:
                break

    def _choose(self, choose: Chooser, rejected: set[tuple[Identity, str]]) -> tuple[list[Finding], bool]:
        batch, chosen, answers = Batch(), list[Finding](), dict[Fix, Fix | None]()
        waiting = [
            f
            for f in reversed(self.findings)
            if f.fix and not (rejected and (self.identity(f), f.fix.grade) in rejected)
        ]
        try:
            while waiting:
                finding = waiting.pop()
                if finding.fix is None or not (finding.fix in answers or batch.admits(finding.fix)):
                    continue
                if finding.fix not in answers:
                    answers[finding.fix] = choose(finding, Round(batch, waiting))
                fix = answers[finding.fix]
                if fix is None:
                    rejected.add((self.identity(finding), finding.fix.grade))
                elif batch.admits(fix):
                    if fix not in batch:
                        self.choices[self.identity(finding)] = Choice(self.in_original(finding), fix)
                    batch.add(fix)
                    chosen.append(_with_fix(finding, fix))
        except StopChoosing:
            return chosen, True
        return chosen, False

    def _apply(self, chosen: list[Finding]) -> None:
        fixes = list(dict.fromkeys(finding.fix for finding in chosen if finding.fix))
        links, groups = linked_files(fix.paths for fix in fixes), dict[tuple[str, ...], list[Fix]]()
        for fix in fixes:
            groups.setdefault(links[fix.paths[0]], []).append(fix)
        died = _Applied({}, [], {}, "not fixed: the process that was rewriting it died")
        tried = map_unordered(
            partial(_try, self.project), list(groups.values()), self.plan.jobs, lambda _: died
        )
        results = {links[group[0].paths[0]]: result for group, result in tried}
        earlier = len(self.fixed)
        for finding in chosen:
            result = results[links[finding.fix.paths[0]]] if finding.fix else died
            if finding.fix in result.accepted:
                self.fixed.append(self.in_original(finding))
            elif finding.fix and (reason := result.error or result.refused.get(finding.fix)):
                self._refused[self.identity(finding)] = Declined(reason, "cannot-be-applied")
                self._write_errors |= {finding.place.path: reason} if result.error else {}
        changed = {path: file for result in results.values() for path, file in result.files.items()}
        for path, file in changed.items():
            self.changes[path] = Change(
                self.changes[path].before if path in self.changes else file.before, file.after
            )
            self._steps[path] = [*self._steps.get(path, ()), *file.steps]
        self._look_again(changed.keys(), {finding.order[:3] for finding in self.fixed[earlier:]})

    def _look_again(self, changed: Iterable[str], done: set[tuple[str, int, str]]) -> None:
        overlay = {**self.plan.given, **{path: change.after for path, change in self.changes.items()}}
        self.project = self.project.with_overlay(overlay)
        paths, self.facts = set(changed), NO_FACTS
        stale = [t for t in self.plan.tasks if t.path in paths or _involves(self._inspections.get(t), paths)]
        for task in (task for task in stale if task.facts.is_log and task in self._inspections):
            left = (finding for finding in self._inspections[task].findings if finding.order[:3] not in done)
            self._inspections[task] = Inspection(tuple(filter(None, map(self._carried_over, left))))
        self._inspect([task for task in stale if not task.facts.is_log])

    def _inspect(self, tasks: Sequence[Task], cache: Cache | None = None) -> None:
        done = {task: known for task in tasks if cache and (known := cache.get(task))}
        left = [task for task in tasks if task not in done]
        died = Recorded(Inspection(error="not analysed: the process that was reading it died"))
        jobs = min(self.plan.jobs, 1 + len(left) // FILES_PER_JOB) if done else self.plan.jobs
        inspect = partial(inspect_recording, self.project, self.facts)
        for task, recorded in map_unordered(inspect, left, jobs, lambda _: died):
            done[task] = recorded.inspection
            self._progress(len(done), len(tasks))
            if cache:
                cache.put(task, recorded)
        if cache:
            cache.save()
        for task, inspection in done.items():
            self._inspections.pop(task, None)
            if inspection.findings or inspection.error:
                self._inspections[task] = inspection
        found = (
            f
            for task in self.plan.tasks
            if task in self._inspections
            for f in self._inspections[task].findings
        )
        distinct = {finding.order: finding for finding in found if self._is_selected(finding)}
        self.findings = merged([self._restricted(distinct[order]) for order in sorted(distinct)])

    def _is_selected(self, finding: Finding) -> bool:
        settings = self.plan.selection.get(finding.place.path)
        return settings is not None and finding.rule in settings.rules

    def _restricted(self, finding: Finding) -> Finding:
        """The finding without a fix that cannot be made in this run."""
        if finding.alternative and self._outside(finding.alternative.fix):
            finding = finding._replace(alternative=None)
        if finding.fix and (outside := self._outside(finding.fix)):
            return finding.without_fix(
                Declined(
                    f"the fix also changes {outside}, which is not among the files given", "file-not-given"
                )
            )
        reason = self._refused.get(self.identity(finding)) if self._refused else None
        return finding.without_fix(reason) if reason else finding

    def _outside(self, fix: Fix) -> str:
        return ", ".join(display_name(path) for path in fix.paths if path not in self.plan.selection)


def _try(project: Project, fixes: list[Fix]) -> _Applied:
    """Apply fixes to linked files. If the result is no good, find those that are at fault."""
    from jaxfix.codemods.editing.applying import apply_fixes

    project.trim()
    try:
        return _Applied(apply_fixes(project, fixes), fixes, {})
    except SourceError as error:
        return _Applied({}, [], {}, str(error))
    except (Declined, RecursionError) as error:
        if len(fixes) == 1:
            return _Applied({}, [], {fixes[0]: str(error)})
    first = _try(project, fixes[: len(fixes) // 2])
    if first.accepted:  # the other half gets its turn in the next pass
        return first
    second = _try(project, fixes[len(fixes) // 2 :])
    return second._replace(refused=first.refused | second.refused)


def _moved(place: Place, document: Document, start: int) -> Place:
    return place_in(document, line_starts(document.code), start, start + place.end - place.start, place.lines)


def _with_fix(finding: Finding, fix: Fix) -> Finding:
    if finding.alternative and fix == finding.alternative.fix:
        return finding._replace(message=finding.alternative.message, fix=fix)
    tries = finding.fix.next_tries if finding.fix else ()
    message = next((text for text, other in tries if other.edits == fix.edits), finding.message)
    return finding._replace(message=message, fix=fix)


def _involves(inspection: Inspection | None, paths: set[str]) -> bool:
    """Whether findings may be out of date now that some files have changed."""
    return inspection is not None and any(
        RULES[finding.rule].crosses_modules
        or not paths.isdisjoint(finding.paths)
        or not paths.isdisjoint(related.place.path for related in finding.related)
        for finding in inspection.findings
    )
