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
    defined = fact.data.function if isinstance(fact.data, Region) else None
    module = analysis.project.module(defined.path) if defined else None
    node = module.statement_at(defined.line) if module and defined else None
    if (
        module
        and isinstance(node, ast.FunctionDef)
        and node.decorator_list
        and (own := binding_of(module, node))
    ):
        return analysis.bound_value(own)
    made = _expression(analysis, fact.data.made) if isinstance(fact.data, Region) and fact.data.made else None
    if made and isinstance(outer := made.module.parent(made.node), ast.Call) and outer.func is made.node:
        made = made.at(outer)  # `compute_on(...)(f)`
    if (
        made
        and isinstance(made.node, ast.Call)
        and not made.node.args
        and module
        and isinstance(node, ast.FunctionDef)
    ):
        return Call(
            analysis.value(made), (Function(module, node),), site=made
        )  # `on_host(f)`, written elsewhere
    return analysis.value(made) if made else None


def _expression(analysis: Analysis, site: Site) -> Expr | None:
    module = analysis.project.module(site.path)
    return next((Expr(module, node) for node in site.nodes(module)), None) if module else None
