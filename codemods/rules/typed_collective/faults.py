"""Which applications JAX rejects, or would treat differently in the public spelling."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from jaxfix.codemods.analysis.versions import Version
from jaxfix.codemods.rules.typed_collective.applications import Application
from jaxfix.codemods.rules.typed_collective.axis_types import INVARYING, REDUCED, UNKNOWN, AxisTypes, may_be
from jaxfix.codemods.rules.typed_collective.collectives import FINISHES, Collective
from jaxfix.codemods.rules.typed_collective.file_filter import KINDS_SINCE

_GATHER_IGNORES_TO_SINCE = (0, 12, 0)  # under check_vma=False; it also stops casting an invarying operand

Cause = Literal["other-kind", "other-axis", "state", "unchecked"]


class Fault(NamedTuple):
    cause: Cause
    application: Application
    typed: AxisTypes  # the offending leaf of the operand
    state: str = ""  # the state that it has instead of the one needed, if that is known
    is_one_of_several: bool = False  # a log shows a line with more calls that may have raised
    is_observed: bool = False  # the source alone does not show it

    @property
    def collective(self) -> Collective:
        return self.application.collective

    @property
    def is_about_kinds(self) -> bool:
        return self.cause in ("other-kind", "other-axis")


def faults_in(applications: list[Application], target: Version) -> Iterator[Fault]:
    judged = [(application, fault_of(application, target)) for application in applications]
    accepted = {
        (application.site.frame, leaf)
        for application in applications
        for leaf in application.leaves
        if not application.is_certain and not fault_of(application._replace(leaves=(leaf,)), target)
    }
    checked = {each.site.node for each in applications if each.body and each.body.is_checked}
    for application, fault in judged:
        if fault and application.site.node in checked and _fails_only_a_test(fault, target):
            continue
        # Among branches that each suit another type, the one that is taken is presumably the right one.
        is_dispatch = fault and not application.is_certain and fault.cause != "unchecked"
        if fault and not (
            is_dispatch and ((application.site.frame, fault.typed) in accepted or application.asks_for_types)
        ):
            yield fault


def _fails_only_a_test(fault: Fault, target: Version) -> bool:
    """A test of a name that has gone fails already, and after the rename it judges the result itself."""
    spelling, body = fault.collective.spelling, fault.application.body
    return fault.cause == "unchecked" and bool(
        spelling and spelling.is_gone(target) and body and body.is_in_a_test
    )


def fault_of(application: Application, target: Version) -> Fault | None:
    is_checked = application.body.is_checked if application.body else True
    if not is_checked and _needs_checking(application.collective, target):
        return Fault("unchecked", application, application.leaves[0])
    for typed in application.leaves:
        if is_checked and target >= KINDS_SINCE and (cause := _kind_error(application.collective, typed)):
            return Fault(cause, application, typed, typed.kind, is_observed=application.is_observed)
        if state := _wrong_state(application, typed, target):
            return Fault("state", application, typed, state)
    return None


def _needs_checking(collective: Collective, target: Version) -> bool:
    """Whether a low-level name has no public equal under `check_vma=False`."""
    spelling = collective.spelling
    if spelling is None or not spelling.unchecked:
        return False
    return spelling.to != INVARYING or target >= _GATHER_IGNORES_TO_SINCE


def _kind_error(collective: Collective, typed: AxisTypes) -> Cause | None:
    kind, finishes = typed.kind, FINISHES.get(collective.name)
    if not kind or not collective.axes:
        return None
    if finishes and finishes != kind and typed.pending.intersection(collective.axes):
        return "other-kind"
    if kind == "sum" or typed.pending.issuperset(collective.axes):
        return None
    may_finish = all(any(may_be(axis, pending) for pending in typed.pending) for axis in collective.axes)
    return None if finishes == kind and may_finish else "other-axis"


def _wrong_state(application: Application, typed: AxisTypes, target: Version) -> str:
    collective, is_checked = application.collective, application.body.is_checked if application.body else None
    if collective.spelling is None:
        is_refused = is_checked and collective.name == "all_gather" and collective.result == REDUCED
        return INVARYING if is_refused and INVARYING in map(typed.on, collective.axes) else ""
    if application.body is None:
        # Without a visible shard_map, only a public collective tells what a value is.
        typed = typed._replace(is_complete=False) if typed.is_public_result else UNKNOWN
    elif is_checked is False and collective.name == "pcast":
        return ""  # both spellings do nothing there
    allowed = {"", collective.spelling.operand}
    if collective.spelling.to == INVARYING and target < _GATHER_IGNORES_TO_SINCE:
        allowed.add(INVARYING)
    return next((state for axis in collective.axes if (state := typed.on(axis)) not in allowed), "")


def entangled(applications: list[Application], faults: Iterable[Fault]) -> dict[ast.AST, Fault]:
    """The collectives whose value goes on to a fault, or comes from one."""
    upstream: dict[ast.AST, list[ast.AST]] = defaultdict(list)
    downstream: dict[ast.AST, list[ast.AST]] = defaultdict(list)
    for application in applications:
        for origin in (origin for leaf in application.leaves for origin in leaf.origins):
            upstream[application.site.node].append(origin)
            downstream[origin].append(application.site.node)
    sources: dict[ast.AST, Fault] = {fault.application.site.node: fault for fault in faults}
    return _spread(sources, upstream) | _spread(sources, downstream)


def _spread(sources: dict[ast.AST, Fault], edges: dict[ast.AST, list[ast.AST]]) -> dict[ast.AST, Fault]:
    reached, pending = dict(sources), list(sources)
    for node in pending:
        for following in edges[node]:
            if following not in reached:
                reached[following] = reached[node]
                pending.append(following)
    return reached
