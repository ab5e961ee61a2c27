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

_LONGEST_COPY = 1_000  # bytes: past this, setting a flag is the smaller diff
_SHARED = Declined("so does any other code that runs the functions on the way", reason="shared-function")


class _Attempt(NamedTuple):
    fix: Fix | None
    why: Declined = Declined("", "")  # why there is no fix, or only an unsafe one
    note: str = ""  # a further sentence for the message

    @property
    def is_safe(self) -> bool:
        return self.fix is not None and self.fix.grade == "safe"


def findings_for(graph: CallGraph, nestings: list[Nesting]) -> Iterator[Finding]:
    """The findings for one region."""
    context, mode, region = graph.context, graph.context.settings.compute_on, nestings[0].region
    arrays = Arrays(graph)  # shared, since the calls of one region have most of their values in common
    inlinings = [_inlining(arrays, nesting) for nesting in nestings]
    is_free = [
        way.is_safe and not way.note and is_same_place(context, nesting.region.placement, nesting.inner)
        for nesting, way in zip(nestings, inlinings, strict=True)
    ]
    prefers_hoisting = [mode == "hoist" if mode else not free for free in is_free]
    ways = list(
        zip(
            nestings, _hoistings(arrays, nestings, prefers_hoisting), inlinings, prefers_hoisting, strict=True
        )
    )
    moved = [nesting for nesting, hoisting, _, wanted in ways if hoisting.fix and wanted]
    together = None
    if context.analysis.facts.is_log and moved and mode is None and not isinstance(region.node, ast.Call):
        rest = [nesting for nesting, _, inlining, _ in ways if inlining.is_safe and nesting not in moved]
        together = _attempt(arrays, moved, rest).fix  # a log is answered in one pass
    for nesting, hoisting, inlining, wanted in ways:
        finding = _finding(context, nesting, hoisting, inlining, prefers_hoisting=wanted)
        yield finding._replace(fix=together) if together and finding.fix and not finding.reason else finding


def _inlining(arrays: Arrays, nesting: Nesting) -> _Attempt:
    """Redirect the region's calls; else change private code where it stands; else set a flag."""
    attempt = _attempt(arrays, [], [nesting])
    if attempt.fix is None:
        with suppress(Declined):
            attempt = _in_place(arrays, nesting)
    growth = sum(len(edit.text) - (edit.end - edit.start) for edit in attempt.fix.edits) if attempt.fix else 0
    if not attempt.fix or attempt.why.reason or growth > _LONGEST_COPY:
        with suppress(Declined):
            inline_by_flag(arrays.graph, builder := arrays.context.builder(), nesting)
            fix = builder.build()
            attempt = _Attempt(fix.observed() if nesting.is_observed else fix, note=messages.BY_FLAG)
    return attempt


def _in_place(arrays: Arrays, nesting: Nesting) -> _Attempt:
    """Public functions count as shared, except in the old form, which has no other way."""
    region, builder = (nesting.region.module, nesting.region.node), arrays.context.builder()
    bodies = inline_in_place(arrays, builder, nesting)
    is_public = nesting.region.placement.is_new and not all(is_private(region, body) for body in bodies)
    has_hidden_users = any(edge.is_operator and not edge.is_observed for edge in nesting.path)
    if is_public or has_hidden_users or other_user(arrays.analysis, region, bodies):
        return _Attempt(builder.build("unsafe"), _SHARED)
    return _graded(builder, [nesting])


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
        return _graded(builder, hoisted + inlined)._replace(note=messages.RETRACED * is_retraced)
    except Declined as why:
        return _Attempt(None, why)


def _graded(builder: FixBuilder, nestings: list[Nesting]) -> _Attempt:
    if any(nesting.is_guess or nesting.is_possible for nesting in nestings):
        why = Declined("check that it always runs there, and is always placed", reason="unresolved-call")
        return _Attempt(builder.build("unsafe"), why)
    fix = builder.build()
    return _Attempt(fix.observed() if any(nesting.is_observed for nesting in nestings) else fix)


def _finding(
    context: Context, nesting: Nesting, hoisting: _Attempt, inlining: _Attempt, *, prefers_hoisting: bool
) -> Finding:
    site, last = nesting.edge.site, nesting.path[-1].site
    problem, mode = messages.problem(nesting), context.settings.compute_on
    related = [(last.module, last.node, "the inner region is entered here")] * (last is not site)
    severity: Severity = "warning" if nesting.is_possible else "error"
    finding = partial(context.finding, site.module, site.node, related=related, severity=severity)
    unhoistable = "" if mode == "inline" or hoisting.fix else str(hoisting.why)
    texts = {
        "hoist": (hoisting, messages.hoisted(nesting, str(hoisting.why))),
        "inline": (inlining, messages.inlined(context, nesting, unhoistable, str(inlining.why))),
    }
    ways = [
        (Alternative(label, f"{problem} {text}{way.note}", way.fix), way.why.reason)
        for label, (way, text) in sorted(texts.items(), reverse=not prefers_hoisting)
        if way.fix
    ]
    if not ways or (mode and ways[0][0].label != mode):
        advice = messages.not_fixed(unhoistable, "" if inlining.fix else str(inlining.why))
        return finding(f"{problem} {advice}", reason=(hoisting if mode == "hoist" else inlining).why.reason)
    (first, reason), *others = ways
    return finding(first.message, first.fix, alternative=others[0][0] if others else None, reason=reason)
