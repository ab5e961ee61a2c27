"""`--run`: fix what a run shows, run again on the fixed sources, and keep what the rerun proves.

Nothing here writes to the tree. The probe serves each trial's sources from a temporary folder.
"""

from __future__ import annotations

import difflib
import io
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from jaxfix.codemods.analysis.facts import Facts
from jaxfix.codemods.checking.finding import Finding
from jaxfix.codemods.editing.fix import Declined, Fix
from jaxfix.codemods.engine import objections
from jaxfix.codemods.engine.pipeline import Change, Chooser, Migration, Plan, Round, StopChoosing
from jaxfix.codemods.engine.registry import RULES
from jaxfix.codemods.observe.crash_places import FrameMatcher
from jaxfix.codemods.observe.records import Run
from jaxfix.codemods.observe.refusals import explained
from jaxfix.codemods.observe.runner import Program, Runner, Trial
from jaxfix.codemods.sources.discovery import display_name

MOST_RUNS = 30
DEFAULT_TIMEOUT = 1800  # seconds
_NOT_STARTED = (126, 127, 9009)  # what a shell exits with

Fault = tuple[str, str, int]  # a finding's file, rule and offset before any fix: the same in every round


class Proof(NamedTuple):
    first: Run
    last: Run  # of the sources as they are left
    proved: list[Finding]
    unexercised: list[Finding]
    is_cut_short: bool

    def as_data(self) -> dict[str, Any]:
        """For the JSON report and the API."""

        def result(run: Run) -> dict[str, Any]:
            passed, failed = (run.tests.passes, len(run.tests.failed)) if run.tests else (None, None)
            return {"passes": run.status == 0, "tests_passed": passed, "tests_failed": failed}

        def places(findings: list[Finding]) -> list[dict[str, Any]]:
            return [
                {"path": display_name(f.place.path), "line": f.place.line, "rule": f.rule} for f in findings
            ]

        failures = [
            {"path": site and display_name(site.path), "line": site and site.line, "message": text}
            for site, text, _ in self.last.failures
        ]
        return {
            "jax": self.first.jax,
            "before": result(self.first),
            "after": result(self.last),
            "proved": places(self.proved),
            "unexercised": places(self.unexercised),
            "failures": failures,
        }


def program_of(command: str, plan: Plan, timeout: float | None, devices: int | None) -> Program:
    chip = next((settings.tpu for settings in plan.selection.values() if settings.tpu), None)
    return Program(command, timeout or DEFAULT_TIMEOUT, plan.roots, chip, devices)


def unusable(run: Run, program: Program) -> str:
    """Why a first run can show nothing and prove nothing, if that is so."""
    if run.status is None:
        return f"the command did not finish in {program.timeout:g} s: shorten it, or raise --run-timeout"
    if run.status in _NOT_STARTED and not run.jax:
        return f"the command was not found, or could not be started (exit {run.status})"
    if not run.has_probe:
        return (
            "the command started no Python that loaded the probe: it needs Python 3.9 or later on this "
            "machine, without -I, -E or -S, and a script may add to PYTHONPATH but not replace it"
        )
    cause = "".join(f" ({failure.text[:200]})" for failure in run.failures[:1])
    return "" if run.jax else f"the command never imported JAX{cause}, so there is nothing to observe"


class Reruns:
    def __init__(self, migration: Migration, runner: Runner) -> None:
        self._migration, self._runner = migration, runner
        self._failed_tries: dict[Fault, int] = {}
        self._answers: dict[tuple[Fault, Fix], Fix | None] = {}
        self._reference: Run | None = None  # the run whose kernels' values have been saved
        self._has_stopped_asking = False

    def fix(self, first: Run, ask: Chooser | None = None) -> Proof:
        migration, last = self._migration, first
        self._observe(first)
        groups: list[Collection[Fault] | None] = [None]  # None is for every fix on offer
        while groups and self._runner.count < MOST_RUNS:
            group, before = groups.pop(), migration.checkpoint()
            migration.run(self._chooser(group, ask))
            if not (new := migration.fixed[len(before.fixed) :]):
                continue
            after = self._rerun(before, last, new)
            recurring, objection = self._recurring(new), self._objection(before, last, after, new)
            if recurring or objection:
                migration.restore(before)
                groups += [None] * (group is None) + self._narrowed(new, recurring, objection)
            else:
                last = after
                groups += [None] * (group is None)
        migration.fixed = [_as_safe(finding) for finding in migration.fixed]
        proved = [finding for finding in migration.fixed if self._is_exercised(finding, last)]
        unexercised = [finding for finding in migration.fixed if not self._is_exercised(finding, last)]
        return Proof(
            first, last, proved, unexercised, bool(groups) and any(map(self._offer, migration.findings))
        )

    def _observe(self, run: Run) -> None:
        if run.status and not run.tests:  # the program, or a child of it, may only have printed its error
            run.add_printed_errors(FrameMatcher(self._migration.project, self._migration.plan.selection))
        self._migration.observe(Facts(explained(run.facts)))

    def _fault(self, current: Finding) -> Fault:
        return self._migration.identity(current)[:3]

    def _offer(self, finding: Finding) -> Finding | None:
        """The finding with the next of its fixes to try, if that may be applied without asking."""
        candidate = self._candidate(finding)
        return (
            candidate
            if candidate and (_is_observed(candidate) or self._migration.is_allowed(candidate))
            else None
        )

    def _candidate(self, finding: Finding) -> Finding | None:
        tries = [(finding.message, finding.fix), *finding.fix.next_tries] if finding.fix else []
        for message, fix in tries[self._failed_tries.get(self._fault(finding), 0) :]:
            return finding._replace(message=message, fix=fix.observed() if _is_observed(finding) else fix)
        return None

    def _chooser(self, group: Collection[Fault] | None, ask: Chooser | None) -> Chooser:
        shown = {self._fault(finding) for finding in self._migration.findings if not _is_observed(finding)}

        def choose(finding: Finding, current: Round) -> Fix | None:
            fault, offer = self._fault(finding), self._candidate(finding) if ask else self._offer(finding)
            # An edit outdates the facts, and without them a rule may see a fault that they had ruled out.
            is_doubtful = (
                not self._migration.facts and RULES[finding.rule].reads_crashes and fault not in shown
            )
            if (
                offer is None
                or offer.fix is None
                or is_doubtful
                or (group is not None and fault not in group)
            ):
                return None
            if ask is None:
                return offer.fix
            if (fault, offer.fix) not in self._answers and not self._has_stopped_asking:
                try:
                    self._answers[fault, offer.fix] = ask(offer, current)
                except StopChoosing:
                    self._has_stopped_asking = True
            return self._answers.get((fault, offer.fix))

        return choose

    def _rerun(self, before: Migration, last: Run, new: Sequence[Finding]) -> Run:
        sampled = _round_kernels(last, new)
        if sampled and self._reference is not last:
            self._reference = last
            reference = Trial(_sources(before), {}, sampled, is_reference=True)
            self._runner.run("to save the kernels' values", reference)
        marks: dict[str, set[int]] = {}
        for path, line in map(self._migration.current_line, self._migration.fixed):
            marks.setdefault(path, set()).add(line)
        count = len({finding.fix for finding in self._migration.fixed})
        purpose, trial = f"with {count} fix{'es' * (count > 1)}", Trial(_sources(self._migration), marks)
        after = self._runner.run(purpose, trial._replace(sampled=sampled))
        if sampled and objections.fails_anew(last, after) and not objections.changed_values(after):
            # Comparing calls the program's functions again, and their side effects may be what failed.
            comparisons, after = after.comparisons, self._runner.run(f"{purpose}, comparing nothing", trial)
            after.comparisons = comparisons
        self._observe(after)
        return after

    def _recurring(self, new: Sequence[Finding]) -> list[Finding]:
        """The observed fixes whose fault the rule finds again in the rerun's facts."""
        left = {_places(self._migration.in_original(finding)) for finding in self._migration.findings}
        return [finding for finding in new if _is_observed(finding) and _places(finding) in left]

    def _objection(self, before: Migration, last: Run, after: Run, new: Sequence[Finding]) -> str:
        written = {
            (path, line)
            for path, change in self._migration.changes.items()
            for line in _written_lines(before.changes.get(path), change)
        }
        found = (
            objections.regression(last, after)
            or objections.swallowed_error(last, after, written)
            or objections.changed_values(after)
        )
        for finding in filter(_is_observed, new):
            found = found or self._unproved(finding, last, after, written)
        return found

    def _unproved(self, finding: Finding, last: Run, after: Run, written: set[tuple[str, int]]) -> str:
        if after.status is None:
            return objections.UNFINISHED
        left = self._migration.findings
        is_stuck = len(after.failures) >= len(last.failures) and all(f.rule != finding.rule for f in left)
        for site, text, _ in after.failures:
            if site and any(
                f.place.path == site.path and f.place.lines[0] <= site.line <= f.place.lines[1] for f in left
            ):
                continue  # another fault, which the next round takes up
            is_old = any(text == old.text for old in last.failures)
            if site and (site.path, site.line) in written and not is_old:
                return f"the new code fails ({text[:200]})"
            if is_old and is_stuck and RULES[finding.rule].answers(text):
                return "the error is still raised"
        if self._migration.current_line(finding) not in after.reached:
            return "the run no longer reaches this code"
        return objections.uncompared_kernel(last, after) if _resizes(finding, last) else ""

    def _narrowed(
        self, new: Sequence[Finding], recurring: Sequence[Finding], objection: str
    ) -> list[Collection[Fault] | None]:
        """The groups to try after a trial that failed. A fix that is at fault makes way for the next."""
        by_fix: dict[Fix | None, list[Finding]] = {}
        for finding in new:
            by_fix.setdefault(finding.fix, []).append(finding)
        suspects = list({tuple(map(_original_fault, own)): own for own in by_fix.values()}.values())
        if not recurring and len(suspects) > 1:
            return [{_original_fault(f) for own in half for f in own} for half in objections.halves(suspects)]
        why = "the fault is still there" if recurring else objection
        for fault in {_original_fault(f) for culprit in recurring or new for f in by_fix[culprit.fix]}:
            self._failed_tries[fault] = self._failed_tries.get(fault, 0) + 1
        for finding in self._migration.findings:
            if finding.fix and not self._candidate(finding):
                self._migration.refuse(finding, Declined(f"with the fix, {why}", "disproved-by-run"))
        return [set(map(_original_fault, new))]

    def _is_exercised(self, finding: Finding, run: Run) -> bool:
        """A fix whose function went on to fail may not have had its effect yet."""
        path, line = self._migration.current_line(finding)
        function = run.reached.get((path, line))
        failing = [site for site, _, _ in run.failures if site and site.path == path]
        is_cut_off = any(site.line == line or site.function == function != "<module>" for site in failing)
        return _is_observed(finding) or bool(function and not is_cut_off)


def _original_fault(fixed: Finding) -> Fault:
    return fixed.place.path, fixed.rule, fixed.place.start


def _places(finding: Finding) -> object:
    return _original_fault(finding), tuple(other.place[:2] for other in finding.related)


def _is_observed(finding: Finding) -> bool:
    return finding.fix is not None and finding.fix.is_observed


def _as_safe(finding: Finding) -> Finding:
    if finding.fix is None or not finding.fix.is_observed:
        return finding
    return finding._replace(fix=finding.fix._replace(grade="safe"), reason="")


def _resizes(finding: Finding, run: Run) -> bool:
    return any(RULES[finding.rule].answers(f"ValueError: {block.rejected}") for _, block in run.rejections)


def _round_kernels(run: Run, new: Sequence[Finding]) -> dict[str, set[str]]:
    """The functions whose values must be compared, by file."""
    found: dict[str, set[str]] = {}
    if any(_resizes(finding, run) for finding in new):
        for path, name in (function for functions in run.callers.values() for function in functions):
            found.setdefault(path, set()).add(name)
    return found


def _sources(migration: Migration) -> dict[str, bytes]:
    return {path: change.after.raw for path, change in migration.changes.items()}


def _written_lines(earlier: Change | None, change: Change) -> list[int]:
    """Those that are new since the earlier change. A line that was only indented is not."""
    old, new = (
        [line.strip() for line in io.BytesIO(d.code)]
        for d in (earlier.after if earlier else change.before, change.after)
    )
    spans = difflib.SequenceMatcher(None, old, new).get_opcodes() if old != new else []
    return [index + 1 for tag, _, _, start, end in spans if tag != "equal" for index in range(start, end)]
