"""The policy: hoist what can be hoisted, inline the rest, and offer the other way as an alternative."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from jaxfix.codemods.checking.context import Context
from jaxfix.codemods.checking.finding import Alternative, Finding, Severity
from jaxfix.codemods.editing.builder import FixBuilder
from jaxfix.codemods.editing.fix import Declined, Fix
from jaxfix.codemods.rules.nested_compute_on import messages
from jaxfix.codemods.rules.nested_compute_on.arrays import Arrays
from jaxfix.codemods.rules.nested_compute_on.call_graph import CallGraph
from jaxfix.codemods.rules.nested_compute_on.hoist_blocks import hoist_from_blocks
from jaxfix.codemods.rules.nested_compute_on.hoist_functions import hoist_from_function
from jaxfix.codemods.rules.nested_compute_on.inline import inline, inline_in_place
from jaxfix.codemods.rules.nested_compute_on.inline_by_flag import inline_by_flag
from jaxfix.codemods.rules.nested_compute_on.movable import check_movable
from jaxfix.codemods.rules.nested_compute_on.nestings import Nesting
from jaxfix.codemods.rules.nested_compute_on.ownership import is_private, other_user
from jaxfix.codemods.rules.nested_compute_on.placements import is_same_place


class _Attempt(NamedTuple):
    fix: Fix | None
    why: Declined = Declined("")  # why there is no fix, or only an unsafe one
    is_retraced: bool = False


def findings_for(graph: CallGraph, nestings: list[Nesting]) -> Iterator[Finding]:
    """The findings for one region."""
    context, mode = graph.context, graph.context.settings.compute_on
    arrays = Arrays(graph)  # shared, since the calls of one region have most of their values in common
    inlinings = [_inlining(arrays, nesting) for nesting in nestings]
    prefers_hoisting = [
        mode == "hoist"
        or (mode is None and not (_is_safe(way) and is_same_place(context, n.region.placement, n.inner)))
        for n, way in zip(nestings, inlinings, strict=True)
    ]
    hoistings = _hoistings(arrays, nestings, prefers_hoisting)
    ways = list(zip(nestings, hoistings, inlinings, prefers_hoisting, strict=True))
    moved = [nesting for nesting, hoisting, _, wanted in ways if hoisting.fix and wanted]
    together = None
    if (
        context.analysis.facts.is_log
        and moved
        and mode is None
        and not isinstance(moved[0].region.node, ast.Call)
    ):
        rest = [nesting for nesting, _, inlining, _ in ways if _is_safe(inlining) and nesting not in moved]
        together = _attempt(arrays, moved, rest).fix  # a log is answered in one pass
    for nesting, hoisting, inlining, wanted in ways:
        finding = _finding(context, nesting, hoisting, inlining, prefers_hoisting=wanted)
        yield finding._replace(fix=together) if together and finding.fix and not finding.reason else finding


def _is_safe(attempt: _Attempt) -> bool:
    return attempt.fix is not None and attempt.fix.grade == "safe"


def _inlining(arrays: Arrays, nesting: Nesting) -> _Attempt:
    """Redirect the region's calls; else change private code where it stands; else set a flag."""
    context, region = arrays.context, (nesting.region.module, nesting.region.node)
    attempt, is_shared = _attempt(arrays, [], [nesting]), True
    if attempt.fix and not nesting.is_possible:
        return attempt
    with suppress(Declined):
        if not attempt.fix:
            bodies = inline_in_place(arrays, builder := context.builder(), nesting)
            attempt = _Attempt(_graded(builder, [nesting]))
            is_shared = nesting.is_possible or not all(is_private(region, body) for body in bodies)
            if (is_shared and nesting.region.placement.is_new) or other_user(
                context.analysis, region, bodies
            ):
                why = Declined("so does any other code that runs the functions on the way", "shared-function")
                attempt, is_shared = _Attempt(builder.build("unsafe"), why), True
    with suppress(Declined):
        if is_shared:
            inline_by_flag(arrays.graph, builder := context.builder(), nesting)
            return _Attempt(builder.build().observed() if nesting.is_observed else builder.build())
    return attempt


def _hoistings(arrays: Arrays, nestings: list[Nesting], wanted: list[bool]) -> list[_Attempt]:
    """As many calls as possible leave in one fix, since each fix rewrites the whole outer function."""
    results: dict[int, _Attempt] = {}
    for index, nesting in enumerate(nestings):
        try:
            check_movable(arrays.context, nesting)
        except Declined as why:
            results[index] = _Attempt(None, why)
    movable = [index for index in range(len(nestings)) if index not in results]
    group = [
        index for index in movable if wanted[index] and nestings[index].body is nestings[movable[0]].body
    ]
    if group and not (shared := _attempt(arrays, [nestings[index] for index in group], [])).fix:
        candidates, group = group, []
        for index in candidates:
            results[index] = _attempt(arrays, [nestings[i] for i in (*group, index)], [])
            if results[index].fix:
                group, shared = [*group, index], results[index]
    results.update((index, shared) for index in group)
    return [results.get(index) or _attempt(arrays, [nesting], []) for index, nesting in enumerate(nestings)]


def _attempt(arrays: Arrays, hoisted: list[Nesting], inlined: list[Nesting]) -> _Attempt:
    builder, is_retraced = arrays.context.builder(), False
    try:
        if hoisted and not arrays.analysis.fuel.spend(*hoisted[0].edge.site[:2], 20 * len(hoisted)):
            raise Declined("the region holds too many such calls", reason="out-of-fuel")
        if inlined:
            inline(arrays, builder, inlined)
        if hoisted and hoisted[0].region.placement.is_new:
            is_retraced = hoist_from_function(arrays, builder, hoisted)
        elif hoisted:
            hoist_from_blocks(arrays.context, builder, hoisted)
        return _Attempt(_graded(builder, hoisted + inlined), is_retraced=is_retraced)
    except Declined as why:
        return _Attempt(None, why)


def _graded(builder: FixBuilder, nestings: list[Nesting]) -> Fix:
    fix = builder.build("unsafe" if any(n.is_guess or n.is_possible for n in nestings) else "safe")
    return fix.observed() if fix.grade == "safe" and any(nesting.is_observed for nesting in nestings) else fix


def _finding(
    context: Context, nesting: Nesting, hoisting: _Attempt, inlining: _Attempt, *, prefers_hoisting: bool
) -> Finding:
    site, last = nesting.edge.site, nesting.path[-1].site
    problem, mode = messages.problem(nesting), context.settings.compute_on
    ways = []
    if hoisting.fix:
        message = messages.hoisted(nesting, is_retraced=hoisting.is_retraced)
        ways.append(Alternative("hoist", f"{problem} {message}", hoisting.fix))
    if inlining.fix:
        message = messages.inlined(
            context, nesting, "" if mode == "inline" else str(hoisting.why), str(inlining.why)
        )
        ways.insert(len(ways) * prefers_hoisting, Alternative("inline", f"{problem} {message}", inlining.fix))
    severity: Severity = "warning" if nesting.is_possible else "error"
    finding = partial(context.finding, site.module, site.node, severity=severity)
    related = [(last.module, last.node, "the inner region is entered here")] * (last is not site)
    if not ways or (mode and ways[0].label != mode):
        why = hoisting.why if mode == "hoist" else inlining.why
        message = (
            f"{problem} {messages.not_fixed(str(hoisting.why), '' if inlining.fix else str(inlining.why))}"
        )
        return finding(message, related=related, reason=why.reason)
    (label, message, fix), alternative = ways[0], ways[1] if len(ways) > 1 else None
    reason = (
        "unresolved-call"
        if nesting.is_guess or (nesting.is_possible and fix.grade == "unsafe")
        else inlining.why.reason
        if label == "inline"
        else ""
    )
    return finding(message, fix, related=related, alternative=alternative, reason=reason)
