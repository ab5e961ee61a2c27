"""Which steps JAX rejects, or would treat differently in the public spelling."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from jaxfix.codemods.analysis.versions import Version
from jaxfix.codemods.rules.typed_collective.collectives import FINISHES, Collective
from jaxfix.codemods.rules.typed_collective.states import INVARYING, REDUCED, UNKNOWN, Typed, may_be
from jaxfix.codemods.rules.typed_collective.tracing import Step
from jaxfix.codemods.rules.typed_collective.wanted import KINDS_SINCE

_GATHER_IGNORES_TO_SINCE = (0, 12, 0)  # under check_vma=False; it also stops casting an invarying operand

Cause = Literal["other-kind", "other-axis", "state", "unchecked"]


class Fault(NamedTuple):
    cause: Cause
    step: Step
    typed: Typed  # the offending leaf of the operand
    state: str = ""  # the state that it has instead of the one needed, if that is known
    is_one_of_several: bool = False  # a log shows a line with more calls that may have raised

    @property
    def collective(self) -> Collective:
        return self.step.collective

    @property
    def is_about_kinds(self) -> bool:
        return self.cause in ("other-kind", "other-axis")


def faults_in(steps: list[Step], target: Version) -> Iterator[Fault]:
    judged = [(step, fault_of(step, target)) for step in steps]
    accepted = {
        (step.site.frame, leaf)
        for step in steps
        for leaf in step.leaves
        if not step.is_certain and not fault_of(step._replace(leaves=(leaf,)), target)
    }
    for step, fault in judged:
        # Among branches that each suit another type, the one that is taken is presumably the right one.
        is_dispatch = fault and not step.is_certain and fault.cause != "unchecked"
        if fault and not (
            is_dispatch and ((step.site.frame, fault.typed) in accepted or step.asks_for_types)
        ):
            yield fault


def fault_of(step: Step, target: Version) -> Fault | None:
    is_checked = step.body.is_checked if step.body else True
    if not is_checked and _needs_checking(step.collective, target):
        return Fault("unchecked", step, step.leaves[0])
    for typed in step.leaves:
        if is_checked and target >= KINDS_SINCE and (cause := _kind_error(step.collective, typed)):
            return Fault(cause, step, typed, typed.kind)
        if state := _wrong_state(step, typed, target):
            return Fault("state", step, typed, state)
    return None


def _needs_checking(collective: Collective, target: Version) -> bool:
    """Whether a low-level name has no public equal under `check_vma=False`."""
    spelling = collective.spelling
    if spelling is None or not spelling.unchecked:
        return False
    return spelling.to != INVARYING or target >= _GATHER_IGNORES_TO_SINCE


def _kind_error(collective: Collective, typed: Typed) -> Cause | None:
    kind, finishes = typed.kind, FINISHES.get(collective.name)
    if not kind or not collective.axes:
        return None
    if finishes and finishes != kind and typed.pending.intersection(collective.axes):
        return "other-kind"
    if kind == "sum" or typed.pending.issuperset(collective.axes):
        return None
    may_finish = all(any(may_be(axis, pending) for pending in typed.pending) for axis in collective.axes)
    return None if finishes == kind and may_finish else "other-axis"


def _wrong_state(step: Step, typed: Typed, target: Version) -> str:
    collective, is_checked = step.collective, step.body.is_checked if step.body else None
    if collective.spelling is None:
        is_refused = is_checked and collective.name == "all_gather" and collective.result == REDUCED
        return INVARYING if is_refused and INVARYING in map(typed.on, collective.axes) else ""
    if step.body is None:
        # Without a visible shard_map, only a public collective tells what a value is.
        typed = typed._replace(is_complete=False) if typed.is_public_result else UNKNOWN
    elif is_checked is False and collective.name == "pcast":
        return ""  # both spellings do nothing there
    allowed = {"", collective.spelling.operand}
    if collective.spelling.to == INVARYING and target < _GATHER_IGNORES_TO_SINCE:
        allowed.add(INVARYING)
    return next((state for axis in collective.axes if (state := typed.on(axis)) not in allowed), "")


def entangled(steps: list[Step], faults: Iterable[Fault]) -> dict[ast.AST, Fault]:
    """The collectives whose value goes on to a fault, or comes from one."""
    upstream: dict[ast.AST, list[ast.AST]] = defaultdict(list)
    downstream: dict[ast.AST, list[ast.AST]] = defaultdict(list)
    for step in steps:
        for origin in (origin for leaf in step.leaves for origin in leaf.origins):
            upstream[step.site.node].append(origin)
            downstream[origin].append(step.site.node)
    sources: dict[ast.AST, Fault] = {fault.step.site.node: fault for fault in faults}
    return _spread(sources, upstream) | _spread(sources, downstream)


def _spread(sources: dict[ast.AST, Fault], edges: dict[ast.AST, list[ast.AST]]) -> dict[ast.AST, Fault]:
    reached, pending = dict(sources), list(sources)
    for node in pending:
        for following in edges[node]:
            if following not in reached:
                reached[following] = reached[node]
                pending.append(following)
    return reached
