"""The finding for a call that JAX rejects: what it raises, and the repair if there is one."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from typing import NamedTuple

from jaxfix.codemods.analysis.values import Expr
from jaxfix.codemods.checking.context import Context
from jaxfix.codemods.checking.finding import Finding
from jaxfix.codemods.editing.fix import Declined, Fix
from jaxfix.codemods.rules.typed_collective import dataflow, repairs
from jaxfix.codemods.rules.typed_collective.applications import Application
from jaxfix.codemods.rules.typed_collective.axis_types import (
    INVARYING,
    REDUCED,
    VARYING,
    AxisTypes,
    axis_names,
    describe,
)
from jaxfix.codemods.rules.typed_collective.collectives import FINISHES, Collective
from jaxfix.codemods.rules.typed_collective.faults import Fault
from jaxfix.codemods.rules.typed_collective.operand_types import OperandTypes
from jaxfix.codemods.rules.typed_collective.specs import ShardMap

_REASONS = {
    "other-kind": "other-kind",
    "other-axis": "still-pending",
    "state": "operand-state",
    "unchecked": "unchecked",
}


class Diagnosis(NamedTuple):
    fault: Fault
    finding: Finding
    calls: tuple[ast.AST, ...]  # those that the finding speaks for
    is_cured: bool  # by a fix that is safe, or will be once a rerun proves it


class _Case(NamedTuple):
    """All the ways in which one call is reached, those that fail, and the one that the message tells of."""

    applications: Sequence[Application]
    faults: Sequence[Fault]
    fault: Fault


class _Remedy(NamedTuple):
    advice: str
    fix: Fix | None = None
    partners: Sequence[Collective] = ()  # the other calls that the fix changes or cures
    reason: str = ""  # why there is no fix, or only an unsafe one


def diagnose(context: Context, faults: Sequence[Fault], applications: Sequence[Application]) -> Diagnosis:
    """`faults` and `applications` are all those of one call."""
    fault = min(faults, key=lambda found: (found.cause, found.state, axis_names(found.collective.axes)))
    module, node, _ = fault.application.site
    try:
        if fault.is_one_of_several:
            raise Declined(
                "the log does not tell which of the calls on this line raised", reason="several-calls-logged"
            )
        advice, fix, partners, reason = _REMEDIES[fault.cause](context, _Case(applications, faults, fault))
    except Declined as why:
        finding = context.finding(module, node, f"{_problem(fault)} {_by_hand(fault)}")
        return Diagnosis(fault, finding.without_fix(why), (node,), False)
    related = [(partner.site.module, partner.site.node, f"the {partner.written}") for partner in partners]
    is_cured = fix is not None and fix.grade == "safe"
    if fix and is_cured and any(each.is_observed for each in faults) and not context.analysis.facts.is_log:
        fix = fix.observed()
    finding = context.finding(
        module, node, f"{_problem(fault)} {advice}", fix, related=related, reason=reason
    )
    spelling = fault.collective.spelling
    if fault.cause == "unchecked" and spelling and not spelling.is_gone(context.settings.target):
        finding = finding._replace(severity="warning")
    return Diagnosis(fault, finding, (node, *(other for _, other, _ in related)), is_cured)


def _problem(fault: Fault) -> str:
    collective, name = fault.collective, fault.collective.written
    if fault.cause == "unchecked":
        body = fault.application.body or ShardMap(None)
        verb = "may run" if body.is_checked is None else "runs"
        return f"{name} is not public, and here it {verb} under {body.setting}."
    if fault.cause == "state":
        needed = describe(collective.spelling.operand) if collective.spelling else VARYING
        got = f"is {describe(fault.state)}" if fault.state else "was not in the observed run"
        return (
            f"{name} needs an operand that is {needed} on {axis_names(collective.axes)}, and this one {got}."
        )
    error = f'JAX raises "cannot accept args with unreduced_kind=UnreducedKind.{fault.state}"'
    if fault.cause == "other-kind":
        axes = axis_names(collective.axes, "")
        return f"{name}{axes and f' over {axes}'} is given a pending {fault.state}. {error}."
    return f"{name} is given a value whose {fault.state} over another axis is still pending. {error}."


def _by_hand(fault: Fault) -> str:
    spelling = fault.collective.spelling
    if fault.cause == "unchecked" and spelling:
        return f"It has no public equal: {spelling.unchecked}."
    if fault.cause == "state":
        if spelling is None or fault.collective.result == REDUCED:
            return "It raises in either spelling: mend the operand."
        if spelling.public in FINISHES:
            return f"lax.{spelling.public} would reduce it anyway: remove the call or mend its operand."
        return f"{spelling.replacement} is the same operation only on such an operand: mend that first."
    finish = _finisher(fault.state)
    if fault.cause == "other-kind":
        return f"Either the producer is wrong, or the value should be finished with {finish}."
    return f"Finish it with {finish} first."


def _reported(fault: Fault) -> _Remedy:
    return _Remedy(_by_hand(fault), reason=_REASONS[fault.cause])


def _finisher(kind: str) -> str:
    """The collective that finishes a pending reduction."""
    return f"p{kind}"


def _for_other_kind(context: Context, case: _Case) -> _Remedy:
    applications, faults, fault = case
    collective = fault.collective
    # Where the program chooses the collective as it runs, that choice is not the mistake.
    extremes = {FINISHES[collective.name], *[""] * dataflow.is_chosen(context.analysis, collective)}
    if all(found.typed.extreme in extremes and found.state == "sum" for found in faults):
        return _drop_cast(context, case)
    if collective.name != _finisher(FINISHES[collective.name]):
        return _reported(fault)
    if not all(
        _owes(leaf, application, fault.state)
        for application in applications
        for leaf in application.leaves
        if leaf.axes
    ):
        raise Declined(f"not all that this call reduces is a pending {fault.state}", reason="mixed-kinds")
    builder, finish = context.builder(), _finisher(fault.state)
    repairs.call_instead(builder, context.analysis, collective, finish)
    advice = (
        f"The fix calls {finish}, which computes something else: check that the producer is not the mistake."
    )
    producer = dataflow.producer_of(context.analysis, collective)
    if producer and producer.collective.result == "sum":
        advice += f" If {collective.name} is what you mean, drop the cast instead."
    return _Remedy(advice, builder.build("unsafe"), reason="other-kind")


def _owes(leaf: AxisTypes, application: Application, kind: str) -> bool:
    return all(leaf.on(axis) in (kind, "") for axis in application.collective.axes)


def _drop_cast(context: Context, case: _Case) -> _Remedy:
    analysis, builder, finish = context.analysis, context.builder(), case.fault.collective
    advice = f'A cast to "unreduced" always makes a sum, and {finish.name} takes the local value as it is'
    found = {}
    for fault in case.faults:
        producer = dataflow.producer_of(analysis, fault.collective)
        if producer is None or producer.collective.result != "sum":
            return _Remedy(f"{advice}: pass it the value from before the cast.", reason="cast-not-found")
        if producer.is_shared and not _can_bypass(context, case, producer.collective):
            return _Remedy(
                f"{advice}: pass it the value from before the cast, which has other uses.",
                reason="cast-has-other-use",
            )
        found[producer.collective.site.node] = producer
    for application in case.applications:
        producer = dataflow.producer_of(analysis, application.collective)
        cast = producer.collective if producer else None
        if cast and cast.site.node in found and not set(cast.axes) <= set(application.collective.axes):
            return _Remedy(f"{advice}: cast only the axes that are to be summed.", reason="other-axes")
    casts = [cast for cast, is_shared in found.values() if not is_shared]
    for cast, is_shared in found.values():
        if is_shared:
            repairs.bypass(builder, finish, cast)
        else:
            repairs.remove_call(builder, cast)
    if finish.spelling:
        repairs.call_instead(builder, analysis, finish, finish.name)
    advice = f"{advice}, so the fix {'drops' if casts else 'passes by'} the cast."
    if all(fault.typed.extreme or fault.is_observed for fault in case.faults):
        return _Remedy(advice, builder.build(), casts)
    return _Remedy(
        f"{advice} Check that {finish.name} is meant.", builder.build("unsafe"), casts, "other-kind"
    )


def _can_bypass(context: Context, case: _Case, cast: Collective) -> bool:
    """Whether the call is always this collective, and reads the variable of a cast in its own function."""
    finish, analysis = case.fault.collective, context.analysis
    operand = finish.operand
    found = analysis.bindings(operand) if isinstance(operand, Expr) else []
    is_own = [binding.value for binding in found] == [cast.site.node] and found[0].scope.parent is not None
    is_named = isinstance(cast.operand, Expr) and isinstance(cast.operand.node, ast.Name)
    return (
        is_own
        and is_named
        and len(case.faults) == len(case.applications)
        and dataflow.has_one_callee(analysis, finish.site)
    )


def _for_other_axis(context: Context, case: _Case) -> _Remedy:
    fault = case.fault
    if fault.collective.name != "all_gather":
        return _reported(fault)
    analysis, builder = context.analysis, context.builder()
    found = [_route_to_finish(context, each) for each in case.faults]
    by_start = {route[0].site.node: route for route in found}
    for application in case.applications:
        route = _route_from(context, application.collective)
        if route[0].site.node in by_start and not _commutes(route):
            raise Declined(
                f"for another caller, the gather and the {route[-1].name} share an axis",
                reason="other-caller",
            )
    for route in by_start.values():
        repairs.finish_first(builder, route[0], route[-1])
    for gather in (fault.collective, *(later for route in by_start.values() for later in route[1:-1])):
        repairs.make_public(builder, analysis, gather)
    finish = _finisher(fault.state)
    advice = f"A gather only moves elements, so the fix runs {finish} before it, with the same result."
    return _Remedy(advice, builder.build(), [later for route in by_start.values() for later in route[1:]])


def _route_from(context: Context, gather: Collective) -> list[Collective]:
    """A gather, any further gathers of its result, and the collective that alone takes the last."""
    route = [dataflow.outermost(context.analysis, gather)]
    while route[-1].name == "all_gather":
        following = dataflow.consumer_of(context.analysis, route[-1])
        if not following or following in route:
            break
        route.append(following)
    return route


def _commutes(route: list[Collective]) -> bool:
    return all(set(gather.axes).isdisjoint(route[-1].axes) for gather in route[:-1])


def _route_to_finish(context: Context, fault: Fault) -> list[Collective]:
    route = _route_from(context, fault.collective)
    finish = route[-1]
    if finish.name != _finisher(fault.state):
        raise Declined(
            f"the gathered value is not passed straight to {_finisher(fault.state)} alone",
            reason="gather-has-other-use",
        )
    if not (_commutes(route) and finish.result == INVARYING and fault.typed.pending <= set(finish.axes)):
        raise Declined(
            f"the {finish.written} that follows is not over just the pending axes", reason="other-axes"
        )
    return route


def _for_state(context: Context, case: _Case) -> _Remedy:
    fault = case.fault
    gather, analysis = fault.collective, context.analysis
    producer = (
        dataflow.producer_of(analysis, gather)
        if gather.result == REDUCED and gather.name == "all_gather"
        else None
    )
    if producer is None or producer.collective.name != "psum" or fault.state != INVARYING:
        return _reported(fault)
    total = producer.collective
    if set(total.axes) != set(gather.axes) or OperandTypes(analysis).typed(total.operand).kind:
        return _reported(fault)
    builder = context.builder()
    if producer.is_shared:
        repairs.bypass(builder, gather, producer.collective)
    else:
        repairs.remove_call(builder, producer.collective)
    repairs.make_public(builder, analysis, gather)
    advice = (
        "It raises in either spelling, and plain all_gather gives another type. The fix gathers the "
        "operand of the psum, so the value changes: each device's own part instead of copies of the total."
    )
    since = gather.spelling.since if gather.spelling else None
    return _Remedy(
        advice,
        builder.build("unsafe", needs=since),
        [] if producer.is_shared else [producer.collective],
        "changes-value",
    )


def _for_unchecked(context: Context, case: _Case) -> _Remedy:
    fault = case.fault
    spelling = fault.collective.spelling
    checks = {application.body.is_checked for application in case.applications if application.body}
    # Where the name has gone, the callers that do check gain by the rename and the others lose nothing.
    if spelling is None or (
        False in checks and not (True in checks and spelling.is_gone(context.settings.target))
    ):
        return _reported(fault)
    builder = context.builder()
    repairs.make_public(builder, context.analysis, fault.collective)
    advice = f"The fix writes {spelling.replacement}, the same operation only while check_vma is True."
    return _Remedy(advice, builder.build("unsafe", needs=spelling.since), reason="check-unknown")


_REMEDIES = {
    "other-kind": _for_other_kind,
    "other-axis": _for_other_axis,
    "state": _for_state,
    "unchecked": _for_unchecked,
}
