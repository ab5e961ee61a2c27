"""Following a `BlockSpec` forwards, to the calls that take it."""

from __future__ import annotations

import ast
from typing import NamedTuple

from jaxfix.codemods.analysis.core import Analysis
from jaxfix.codemods.analysis.scopes import function_of
from jaxfix.codemods.analysis.values import Expr, Function
from jaxfix.codemods.rules.block_shape.contexts import applications, onward, readers
from jaxfix.codemods.rules.block_shape.launches import PALLAS_CALL, PallasCalls

_MOST_HOPS = 200
_PIPELINES = ("emit_pipeline", "emit_pipeline_with_allocations", "core_map", "BufferedRef")


class Users(NamedTuple):
    sites: list[Expr]
    is_certain: bool  # False when the spec was lost from sight, and `sites` are all its module's calls
    is_pipeline: bool  # JAX does not check the specs of those


def users_of(calls: PallasCalls, spec: Expr) -> Users:
    pending, sites, is_pipeline = [spec], [], False
    for expr in pending:
        parent = expr.module.parent(expr.node)
        parent = expr.module.parent(parent) if isinstance(parent, ast.keyword) else parent
        name = calls.analysis.call(expr.at(parent)).name if isinstance(parent, ast.Call) else ""
        if name.endswith(_PIPELINES):
            is_pipeline = True
        elif name == PALLAS_CALL and isinstance(parent, ast.Call):
            sites.append(Expr(expr.module, parent))
        elif len(pending) < _MOST_HOPS:
            pending += [each for each in carriers(calls.analysis, expr, parent) if each not in pending]
    if sites or is_pipeline:
        return Users(list(dict.fromkeys(sites)), True, is_pipeline)
    return Users(calls.sites(spec.module), False, any(map(spec.module.mentions, _PIPELINES)))


def carriers(analysis: Analysis, expr: Expr, parent: ast.AST | None) -> list[Expr]:
    """The expressions that hold a value next: a list that it is put in, a variable, a call's result."""
    module = expr.module
    match parent:
        case ast.Call(ast.Attribute(ast.Name() as holder, "append" | "extend" | "insert")) | ast.AugAssign(
            ast.Name() as holder
        ):
            names = (node for node in module.occurrences(holder.id) if isinstance(node, ast.Name))
            return [expr.at(n) for n in names if function_of(module, n) is function_of(module, holder)]
        case ast.Call() if isinstance(callee := (call := analysis.call(expr.at(parent))).func, Function):
            names_given = [
                name for name, lazy in analysis.frame(callee, call).arguments.items() if lazy == expr
            ]
            inside = (node for name in names_given for node in callee.module.occurrences(name))
            used = [
                n for n in inside if isinstance(n, ast.Name) and callee.node in callee.module.ancestors(n)
            ]
            return [Expr(callee.module, node) for node in used]
        case ast.Return() if isinstance(function := function_of(module, parent), ast.FunctionDef):
            uses = readers(analysis, expr, function)
            return [call.expr for use in uses for call in applications(analysis, use)]
        case ast.Lambda():
            return [call.expr for call in applications(analysis, expr.at(parent))]
        case ast.expr():
            return [expr.at(parent)]
    return onward(analysis, expr)
