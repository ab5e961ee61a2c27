"""What a rerun must show for fixes to stay. An objection is a clause, or "" if there is none."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeVar

from jaxfix.codemods.analysis.facts import PallasCall
from jaxfix.codemods.observe.records import Comparison, Function, Run

UNFINISHED = "the command does not finish in time"
ItemT = TypeVar("ItemT")


def regression(before: Run, after: Run) -> str:
    """A job that crashed at its start, and now runs until the time is up, has lost nothing."""
    if after.status is None and before.status == 0:
        return UNFINISHED
    if before.tests and (lost := before.tests.lost_in(after.tests)):
        return (
            f"{lost[0]} and {len(lost) - 1} more no longer pass"
            if lost[1:]
            else f"{lost[0]} no longer passes"
        )
    if before.status == 0 and after.status != 0:
        return "the command fails" + "".join(f" ({failure.text[:200]})" for failure in after.failures[:1])
    return ""


def fails_anew(before: Run, after: Run) -> bool:
    old, new = ({failure.text for failure in run.failures} for run in (before, after))
    return bool(new - old or regression(before, after))


def swallowed_error(before: Run, after: Run, written: set[tuple[str, int]]) -> str:
    """`written` holds the lines that the fixes wrote."""
    if any((site.path, site.line) in written for site in after.swallowed):
        return "an error that was recorded is never raised"
    return "".join(
        f"the error {text!r} is no longer raised" for text in sorted(before.reported - after.reported)[:1]
    )


def changed_values(after: Run) -> str:
    """A kernel may return parts of other shapes, if a function round it still gives the same whole."""
    for functions in after.callers.values():
        own = _comparisons(after, functions)
        is_whole_same = any(each.level == "function" and not each.problem for each in own)
        for each in own:
            if each.problem and not (is_whole_same and "other shapes" in each.problem):
                shapes = ", ".join(map(str, each.shapes))
                return f"{each.function[1]} differs on arrays of shape {shapes}: {each.problem}"
    return ""


def uncompared_kernel(before: Run, after: Run) -> str:
    old, new = _blocks(before), _blocks(after)
    for function, blocks in new.items():
        if old.get(function, blocks) != blocks and not _comparisons(after, after.callers[function]):
            return f"the old and new values of {function[1]} could not be compared"
    return ""


def _comparisons(run: Run, functions: Sequence[Function]) -> list[Comparison]:
    return [each for each in run.comparisons if each.function in functions]


def _blocks(run: Run) -> dict[Function, set[object]]:
    found: dict[Function, set[object]] = {}
    for fact in run.facts:
        if isinstance(fact.data, PallasCall):
            found.setdefault((fact.site.path, fact.site.function), set()).update(
                b.block for b in fact.data.blocks
            )
    return found


def halves(items: Sequence[ItemT]) -> list[Sequence[ItemT]]:
    """For finding the fixes at fault. The second half comes first, for a stack."""
    return [items[len(items) // 2 :], items[: len(items) // 2]] if len(items) > 1 else []
