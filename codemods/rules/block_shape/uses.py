"""Following a value forwards, in its frame: a function to its calls, a `BlockSpec` to its `pallas_call`."""

from __future__ import annotations

import ast
from typing import NamedTuple

from jaxfix.codemods.analysis.core import Analysis
from jaxfix.codemods.analysis.module import Module
from jaxfix.codemods.analysis.onward import carriers, onward_uses, user_of
from jaxfix.codemods.analysis.origins import PALLAS
from jaxfix.codemods.analysis.references import uses_of_names
from jaxfix.codemods.analysis.values import (
    Expr,
)

PALLAS_CALL = f"{PALLAS}.pallas_call"
_PIPELINES = ("emit_pipeline", "emit_pipeline_with_allocations", "core_map", "BufferedRef")


class Application(NamedTuple):
    expr: Expr
    wrappers: frozenset[str] = frozenset()


def is_vmap(name: str) -> bool:
    return name.endswith("vmap")


def slices_arrays(name: str) -> bool:
    return name.endswith(("map", "apply_along_axis"))


def is_inside_vmap(analysis: Analysis, expr: Expr) -> bool:
    calls = (node for node in expr.module.ancestors(expr.node) if isinstance(node, ast.Call))
    return any(is_vmap(analysis.call(expr.at(call)).name) for call in calls)


def applications(analysis: Analysis, function: Expr) -> list[Application]:
    """The calls of the function that an expression evaluates to. A decorator counts as a call."""
    found = []
    pending = [Application(function)]
    for expr, wrappers in pending:
        parent = expr.module.parent(expr.node)
        following = onward_uses(analysis, expr, or_some=True) or []
        if isinstance(parent, ast.Call) and parent.func is expr.node:
            found.append(Application(expr.at(parent), wrappers))
        elif decorated(expr):
            found.append(Application(expr, wrappers))
        elif isinstance(parent, ast.Call) and parent.args[:1] == [expr.node]:
            name = analysis.call(expr.at(parent)).name
            if name in analysis.models.wrappers or name == "functools.partial":
                following, wrappers = [expr.at(parent)], wrappers | {name}
        fresh = (Application(each, wrappers) for each in following)
        pending += [each for each in fresh if each not in pending and analysis.fuel.spend(*expr[:2])]
    return found


def decorated(expr: Expr) -> ast.FunctionDef | None:
    parent = expr.module.parent(expr.node)
    return parent if isinstance(parent, ast.FunctionDef) and expr.node in parent.decorator_list else None


def pallas_calls_in(analysis: Analysis, module: Module) -> list[Expr]:
    uses = uses_of_names(analysis, module, [PALLAS_CALL])
    return list(dict.fromkeys(call.expr for use in uses for call in applications(analysis, use)))


class Users(NamedTuple):
    sites: list[Expr]
    is_certain: bool  # False when the spec was lost from sight, and `sites` are all its module's calls
    is_pipeline: bool  # JAX does not check the specs of those


def users_of(analysis: Analysis, spec: Expr) -> Users:
    pending, sites, is_pipeline = [spec], [], False
    for expr in pending:
        parent = user_of(expr)
        name = analysis.call(expr.at(parent)).name if isinstance(parent, ast.Call) else ""
        if name.endswith(_PIPELINES):
            is_pipeline = True
        elif name == PALLAS_CALL and isinstance(parent, ast.Call):
            sites.append(Expr(expr.module, parent))
        elif analysis.fuel.spend(expr.module, expr.node):
            pending += [each for each in carriers(analysis, expr) if each not in pending]
    if sites or is_pipeline:
        return Users(list(dict.fromkeys(sites)), True, is_pipeline)
    return Users(pallas_calls_in(analysis, spec.module), False, any(map(spec.module.mentions, _PIPELINES)))
