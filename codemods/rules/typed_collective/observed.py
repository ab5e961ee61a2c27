"""What a run or a log adds to the source: a name that has gone, and the calls that JAX refused."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from jaxfix.codemods.analysis import facts
from jaxfix.codemods.analysis.core import Analysis
from jaxfix.codemods.analysis.module import Module
from jaxfix.codemods.analysis.users import Place
from jaxfix.codemods.catalogue.collectives import NAMES
from jaxfix.codemods.rules.typed_collective.applications import Application
from jaxfix.codemods.rules.typed_collective.axis_types import KINDS, REDUCED, AxisTypes
from jaxfix.codemods.rules.typed_collective.collectives import FINISHES
from jaxfix.codemods.rules.typed_collective.faults import Fault

_MISTAKEN_HOME = re.compile(r"'jax\.lax(\.|' has no attribute ')parallel'$")
_NAME = re.compile(rf"\b({'|'.join(NAMES)})\b")


def missing_name(error: facts.Raised) -> str:
    """The low-level name, or the module of such names, that an import error or a warning is about."""
    if _MISTAKEN_HOME.search(error.message.partition(". Did you mean")[0]):
        return "jax.lax.parallel"
    named = _NAME.search(error.message) if error.type != "ValueError" else None
    return named[1] if named else ""


def refused_places(analysis: Analysis, module: Module) -> list[Place]:
    """The module's calls on the way to a collective that was refused."""
    stacks = (fact.stack for fact, call in analysis.facts.of(facts.Collective, module) if call.refusal)
    sites = dict.fromkeys(site for stack in stacks for site in stack if site.path == module.path)
    return [(module, node) for site in sites for node in site.nodes(module) if isinstance(node, ast.Call)]


def refused_faults(analysis: Analysis, applications: list[Application], known: list[Fault]) -> list[Fault]:
    """The faults that JAX raised: those found in the source, or else the ones that its errors imply."""
    suspects = [
        (application, fact.site, call)
        for application in applications
        for fact, call in analysis.facts.at(*application.site[:2], facts.Collective)
        if call.refusal and call.name in ("", application.collective.name, application.collective.written)
    ]
    nodes = {application.site.node: site for application, site, _ in suspects}
    shown = [fault for fault in known if fault.application.site.node in nodes]
    explained = {nodes[fault.application.site.node] for fault in shown}
    implied = [
        (site, f) for each, site, call in suspects if site not in explained for f in _implied(each, call)
    ]
    return shown + [
        fault._replace(is_one_of_several=len({f.application.site.node for s, f in implied if s == site}) > 1)
        for site, fault in implied
    ]


def _implied(application: Application, call: facts.Collective) -> Iterator[Fault]:
    collective = application.collective
    if call.refusal == "state":
        if collective.spelling or collective.result == REDUCED:
            yield Fault("state", application, application.leaves[0], is_observed=True)
    elif call.refusal and (
        leaves := [each for each in application.leaves if _may_owe(application, each, call)]
    ):
        yield Fault(call.refusal, application, leaves[0], call.pending, is_observed=True)


def _may_owe(application: Application, leaf: AxisTypes, call: facts.Collective) -> bool:
    """Whether the source leaves it open that a leaf has the pending kind which the error names."""
    states = [leaf.on(axis) for axis in application.collective.axes]
    if leaf.is_complete or leaf.kind not in ("", call.pending):
        return False
    if call.refusal == "other-axis":
        return all(state not in KINDS for state in states)
    return FINISHES.get(application.collective.name) != call.pending and not any(states)
