"""What a logged error shows: a name that has gone, or the type that an operand had in that run."""

from __future__ import annotations

import ast
import re
from collections import defaultdict
from collections.abc import Iterator

from jaxfix.codemods.analysis.crash import Crash
from jaxfix.codemods.analysis.module import Module
from jaxfix.codemods.catalogue.collectives import NAMES
from jaxfix.codemods.rules.typed_collective.applications import Application, Place
from jaxfix.codemods.rules.typed_collective.axis_types import KINDS, REDUCED, AxisTypes
from jaxfix.codemods.rules.typed_collective.collectives import FINISHES
from jaxfix.codemods.rules.typed_collective.faults import Cause, Fault

_KIND_ERROR = re.compile(r"(\w+) cannot accept args with unreduced_kind=(?:\w+\.)?(sum|max|min)\b")
_STATE_ERROR = re.compile(r"(\w+) (?:only accepts inputs that are |is a \w+ ?-> ?\w+ collective)")
_MISTAKEN_HOME = re.compile(r"'jax\.lax(\.|' has no attribute ')parallel'$")
_NAME = re.compile(rf"\b({'|'.join(NAMES)})\b")

# The error names a primitive. These are the functions that bind it, where they have another name.
_BOUND_BY = {
    "unreduced_psum": ("psum", "pmean"),
    "psum_invariant": ("psum", "pmean"),
    "unreduced_psum_scatter": ("psum_scatter",),
    "reduce_scatter": ("psum_scatter",),
    "unreduced_pmax": ("pmax",),
    "unreduced_pmin": ("pmin",),
    "all_gather_reduced": ("all_gather",),
    "all_gather_invariant": ("all_gather",),
    "ppermute": ("ppermute", "pshuffle", "pbroadcast"),
    "all_to_all": ("all_to_all", "pswapaxes"),
    "vary_unreduced_cast": ("pcast",),
    "reduced_vary_cast": ("pcast",),
    "preduced": ("pcast",),
}
_IMPLICIT_CAST = "pvary"  # any collective binds it for an operand that is not yet varying


def missing_name(crash: Crash) -> str:
    """The low-level name, or the module of such names, that an import error or a warning is about."""
    if _MISTAKEN_HOME.search(crash.message.partition(". Did you mean")[0]):
        return "jax.lax.parallel"
    named = _NAME.search(crash.message) if crash.kind != "ValueError" else None
    return named[1] if named else ""


def logged_places(crash: Crash, module: Module) -> list[Place]:
    statements = (module.statement_at(frame.line) for frame in crash.frames if frame.path == module.path)
    calls = (node for statement in filter(None, statements) for node in ast.walk(statement))
    return [(module, node) for node in calls if isinstance(node, ast.Call) and is_logged(crash, module, node)]


def is_logged(crash: Crash, module: Module, node: ast.expr) -> bool:
    lines = range(node.lineno, (node.end_lineno or node.lineno) + 1)
    return any(frame.path == module.path and frame.line in lines for frame in crash.frames)


def logged_faults(crash: Crash, applications: list[Application], known: list[Fault]) -> Iterator[Fault]:
    """The faults that the log is about: those found in the source, or else the ones that its facts imply."""
    error = _KIND_ERROR.search(crash.message) or _STATE_ERROR.search(crash.message)
    if error is None:
        return
    primitive, kind = error[1], error[2] if error.re is _KIND_ERROR else ""
    suspects = [
        application for application in applications if _may_have_raised(crash, application, primitive)
    ]
    sites = {application.site.node for application in suspects}
    if shown := [fault for fault in known if fault.application.site.node in sites]:
        yield from shown
        return
    cause: Cause = "other-kind" if primitive.startswith("unreduced_") else "other-axis"
    implied = defaultdict(list)
    for application in suspects:
        if not kind and (application.collective.spelling or application.collective.result == REDUCED):
            implied[application.site.node].append(Fault("state", application, application.leaves[0]))
        elif kind and (leaf := _undecided(application, cause, kind)) is not None:
            implied[application.site.node].append(Fault(cause, application, leaf, kind))
    for faults in implied.values():
        yield from (fault._replace(is_one_of_several=len(implied) > 1) for fault in faults)


def _may_have_raised(crash: Crash, application: Application, primitive: str) -> bool:
    is_bound = primitive == _IMPLICIT_CAST or application.collective.name in _BOUND_BY.get(
        primitive, (primitive,)
    )
    return is_bound and is_logged(crash, application.site.module, application.site.node)


def _undecided(application: Application, cause: Cause, kind: str) -> AxisTypes | None:
    """A leaf of the operand that the source does not show to be free of that pending kind."""
    axes = application.collective.axes
    for leaf in application.leaves:
        if leaf.is_complete or leaf.kind:
            continue
        if cause == "other-axis" and all(leaf.on(axis) not in KINDS for axis in axes):
            return leaf
        if FINISHES.get(application.collective.name) != kind and not any(map(leaf.on, axes)):
            return leaf
    return None
