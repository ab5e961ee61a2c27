"""Following a value forwards, in its frame: a function to its calls, a `BlockSpec` to its `pallas_call`."""

from __future__ import annotations

import ast
from typing import NamedTuple

from jaxfix.codemods.analysis.core import Analysis
from jaxfix.codemods.analysis.module import Module
from jaxfix.codemods.analysis.origins import PALLAS
from jaxfix.codemods.analysis.references import binding_of, references, uses_of_names
from jaxfix.codemods.analysis.scopes import function_of
from jaxfix.codemods.analysis.values import (
    Expr,
    Function,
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
        following = onward(analysis, expr)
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


def onward(analysis: Analysis, expr: Expr) -> list[Expr]:
    """Where a value turns up next, when it is assigned to a variable or returned."""
    module, parent = expr.module, expr.module.parent(expr.node)
    match parent:
        case ast.Assign([ast.Name() as target]) | ast.AnnAssign(ast.Name() as target):
            return readers(analysis, expr, target)
        case ast.Assign([ast.Attribute(_, name)]):
            uses = (node for node in module.occurrences(name) if isinstance(node, ast.Attribute))
            return [Expr(module, use) for use in uses if isinstance(use.ctx, ast.Load)]
        case ast.Return() if expr.frame and expr.frame.site:
            return [expr.frame.site] if expr.frame.function.node is function_of(module, parent) else []
    return []


def readers(analysis: Analysis, place: Expr, target: ast.AST) -> list[Expr]:
    """The uses of a variable or function defined at a place, in its frame where they share it."""
    binding = binding_of(place.module, target)
    uses = references(analysis, binding) if binding else []
    return [use._replace(frame=place.frame) if binding and binding.scope.parent else use for use in uses]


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
        parent = expr.module.parent(expr.node)
        parent = expr.module.parent(parent) if isinstance(parent, ast.keyword) else parent
        name = analysis.call(expr.at(parent)).name if isinstance(parent, ast.Call) else ""
        if name.endswith(_PIPELINES):
            is_pipeline = True
        elif name == PALLAS_CALL and isinstance(parent, ast.Call):
            sites.append(Expr(expr.module, parent))
        elif analysis.fuel.spend(expr.module, expr.node):
            pending += [each for each in carriers(analysis, expr, parent) if each not in pending]
    if sites or is_pipeline:
        return Users(list(dict.fromkeys(sites)), True, is_pipeline)
    return Users(pallas_calls_in(analysis, spec.module), False, any(map(spec.module.mentions, _PIPELINES)))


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
