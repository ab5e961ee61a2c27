"""The calls that the stacks of a run or a log show, which the source may not."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence

from jaxfix.codemods.analysis.callees import function_at
from jaxfix.codemods.analysis.core import Analysis
from jaxfix.codemods.analysis.facts import Fact, Region, Site
from jaxfix.codemods.analysis.flow import evaluated
from jaxfix.codemods.analysis.module import Module
from jaxfix.codemods.analysis.references import binding_of
from jaxfix.codemods.analysis.values import Call, Expr, Frame, Function, Value


def observed_calls(
    analysis: Analysis, module: Module, code: Sequence[ast.stmt | ast.expr], frame: Frame | None
) -> Iterator[tuple[Expr, Call]]:
    """Each expression of some code that a stack runs through, with the call that it made."""
    frames = [found for root in code for found in analysis.facts.within(module, root)]
    own = set(evaluated(*code)) if frames else set()
    for fact, index in frames:
        nodes = [node for node in fact.stack[index].nodes(module) if node in own]
        calls = [node for node in nodes if isinstance(node, ast.Call)] or nodes[:1]
        if len(calls) == 1 and (callee := _callee(analysis, fact, index)):  # a log shows only the line
            site = Expr(module, calls[0], frame)
            is_written = isinstance(site.node, ast.Call) and index + 1 == len(fact.stack)
            yield (
                site,
                analysis.written_call(site, callee) if is_written else Call(callee, site=site, open=True),
            )


def _callee(analysis: Analysis, fact: Fact, index: int) -> Value | None:
    if index + 1 < len(fact.stack):
        return function_at(analysis, fact.stack[index + 1])
    return _placed_function(analysis, fact.data) if isinstance(fact.data, Region) else None


def _placed_function(analysis: Analysis, region: Region) -> Value | None:
    """The function that a run entered, with its placement."""
    function = _definition(analysis, region.function) if region.function else None
    if (
        function
        and getattr(function.node, "decorator_list", None)
        and (own := binding_of(function.module, function.node))
    ):
        return analysis.bound_value(own)
    made = _expression(analysis, region.made) if region.made else None
    if made is None:
        return None
    if isinstance(outer := made.module.parent(made.node), ast.Call) and outer.func is made.node:
        made = made.at(outer)  # `compute_on(...)(f)`
    is_applied_elsewhere = isinstance(made.node, ast.Call) and not made.node.args  # as in `on_host(f)`
    value = analysis.value(made)
    return Call(value, (function,), site=made) if function and is_applied_elsewhere else value


def _definition(analysis: Analysis, site: Site) -> Function | None:
    module = analysis.project.module(site.path)
    node = module.statement_at(site.line) if module else None
    return Function(module, node) if module and isinstance(node, ast.FunctionDef) else None


def _expression(analysis: Analysis, site: Site) -> Expr | None:
    module = analysis.project.module(site.path)
    return next((Expr(module, node) for node in site.nodes(module)), None) if module else None
