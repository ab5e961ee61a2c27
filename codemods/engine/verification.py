"""`--verify`: put the fixes on disk, and keep them unless the user's command loses something by them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from jaxfix.codemods.checking.finding import Finding
from jaxfix.codemods.engine.objections import halves, regression
from jaxfix.codemods.engine.outcome import Outcome
from jaxfix.codemods.engine.pipeline import Identity, Migration
from jaxfix.codemods.engine.saving import Disk
from jaxfix.codemods.observe.records import Run
from jaxfix.codemods.observe.runner import Runner


class Verdict(NamedTuple):
    outcome: Outcome
    with_all: Run
    original: Run | None = None  # not needed if the command passes with all the fixes
    rejected: Sequence[tuple[Finding, str]] = ()  # each with the objection to it
    is_undecided: bool = False  # it fails either way, and has no tests to compare


def verify(migration: Migration, disk: Disk, runner: Runner) -> Verdict:
    def show(fixes: Sequence[Identity]) -> Outcome:
        return disk.show(Outcome.of(migration.replayed(set(fixes)), is_written=True))

    try:
        full = disk.show(Outcome.of(migration, is_written=True))
        if (with_all := runner.run("with all the fixes")).is_clean:
            return Verdict(full, with_all)
        unchanged = show([])
        original = runner.run("on the original files")
        if original.status != 0 and not (original.tests or with_all.tests):
            return Verdict(unchanged, with_all, original, is_undecided=True)
        candidates = [identity for identity in migration.choices if identity[0] in full.changes]
        objections = {frozenset(candidates): regression(original, with_all)}
        kept, rejected = list[Identity](), list[tuple[Finding, str]]()
        groups: list[Sequence[Identity]] = [candidates]
        while groups:
            fixes = [*kept, *(group := groups.pop())]
            if frozenset(fixes) not in objections:  # a group whose first half passed comes up again
                show(fixes)
                run = runner.run(f"with {len(fixes)} of the {len(candidates)} fixes")
                objections[frozenset(fixes)] = regression(original, run)
            if not (objection := objections[frozenset(fixes)]):
                kept = fixes
            elif len(group) == 1:
                rejected.append((migration.choices[group[0]].finding, objection))
            else:
                groups += halves(group)
        return Verdict(show(kept), with_all, original, rejected)
    except BaseException:  # fixes that were never verified do not stay
        show([])
        raise
