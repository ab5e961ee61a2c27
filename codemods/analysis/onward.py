"""Following a value forwards. A step within a function keeps the frame."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable

from jaxfix.codemods.analysis.calls import invocations
from jaxfix.codemods.analysis.core import Analysis
from jaxfix.codemods.analysis.module import Module, last_word
from jaxfix.codemods.analysis.reaching import uses_of
from jaxfix.codemods.analysis.references import binding_of, callers, references
from jaxfix.codemods.analysis.scopes import Binding, function_of, scope_for
from jaxfix.codemods.analysis.values import Expr, Function, Instance


def follow(analysis: Analysis, starts: Iterable[Expr], step: Callable[[Expr], Iterable[Expr]]) -> list[Expr]:
    """Some expressions, and all that steps lead to from them, for as long as the fuel lasts."""
    found = list(seen := dict.fromkeys(starts))
    for expr in found:
        if not analysis.fuel.spend(expr.module, expr.node):
            break
        fresh = dict.fromkeys(each for each in step(expr) if each not in seen)
        seen |= fresh
        found += fresh
    return found


def assigned_uses(analysis: Analysis, value: Expr) -> list[Expr] | None:
    """Every use of the variable that an expression is assigned to; None if it is not so assigned."""
    match value.module.parent(value.node):
        case ast.Assign([ast.Name() as target]) | ast.AnnAssign(ast.Name() as target):
            return readers(analysis, value, target) if binding_of(value.module, target) else None
    return None


def onward_uses(analysis: Analysis, value: Expr, *, or_some: bool = False) -> list[Expr] | None:
    """Where the same value turns up next, by way of a variable, an attribute of `self` or a `return`.

    None if those places are not all in sight. With `or_some`, the ones that are will do.
    """
    module = value.module
    match module.parent(value.node):
        case ast.Assign([ast.Attribute(owner, name)]):
            nodes = [node for node in module.occurrences(name) if isinstance(node, ast.Attribute)]
            owners = {(last_word(node.value), module.enclosing(node, ast.ClassDef)) for node in nodes}
            reads = _attribute_reads(module, name)
            is_private = getattr(owner, "id", "") == "self" and len(owners) == 1
            return reads if or_some or (is_private and len(reads) == len(nodes) - 1 > 0) else None
        case ast.Return() | ast.Lambda() if function := function_of(module, value.node):
            if value.frame and value.frame.function.node is function:
                return [value.frame.site] if value.frame.site else None
            found = callers(analysis, module, function)
            sites = [Expr(*call.frame.site[:2]) for call in found.invocations if call.frame.site]
            return sites if or_some or (sites and not found.escapes) else None
    return assigned_uses(analysis, value)


def parameter_uses(analysis: Analysis, argument: Expr, call: ast.Call, guesses: bool = True) -> list[Expr]:
    """The reads of the parameter that an argument fills, in each of the project's functions that gets it."""
    return [
        Expr(run.function.module, read)
        for run in invocations(analysis, argument.at(call), guesses)
        for name, given in run.frame.arguments.items()
        if isinstance(given, Expr) and given.node is argument.node
        for read in uses_of(scope_for(run.function.module, run.function.node).table[name][0])
    ]


def carriers(analysis: Analysis, value: Expr) -> list[Expr]:
    """What may hold a value next, whole or as a part: a container, an object, a parameter, a result."""
    node, parent = value.node, user_of(value)
    match parent:
        case ast.Assign(targets, given) if given is node:
            return [use for target in targets for use in readers(analysis, value, target)]
        case (
            ast.AnnAssign(target, _, given)
            | ast.AugAssign(target, _, given)
            | ast.For(target, given)
            | ast.comprehension(target, given)
        ) if given is node:
            return readers(analysis, value, target)
        case ast.Call(ast.Attribute(holder, "append" | "extend" | "insert") as method) if method is not node:
            return readers(analysis, value, holder) + parameter_uses(analysis, value, parent, guesses=False)
        case ast.Call(func) if func is not node:
            call, found = value.at(parent), parameter_uses(analysis, value, parent, guesses=False)
            if found and isinstance(analysis.call(call).func, Function):
                return found
            keyword = getattr(value.module.parent(node), "arg", None)
            if keyword and isinstance(made := analysis.value(call), Instance):
                found += _attribute_reads(made.cls.module, keyword)
            return [call, *found]
        case ast.expr():
            return [value.at(parent)]
    return onward_uses(analysis, value, or_some=True) or []


def user_of(value: Expr) -> ast.AST | None:
    """The node round an expression. For a keyword argument, that is the call."""
    parent = value.module.parent(value.node)
    return value.module.parent(parent) if isinstance(parent, ast.keyword) else parent


def readers(analysis: Analysis, place: Expr, target: ast.AST) -> list[Expr]:
    """The reads of what is defined, stored into or unpacked at a place."""
    found: list[Binding | None]
    match target:
        case ast.Attribute(_, name):
            return _attribute_reads(place.module, name)
        case ast.Subscript(whole) | ast.Starred(whole):
            return readers(analysis, place, whole)
        case ast.Tuple(parts) | ast.List(parts):
            return [use for part in parts for use in readers(analysis, place, part)]
        case ast.Name(ctx=ast.Load()):
            found = [*analysis.bindings(Expr(place.module, target))]
        case _:
            found = [binding_of(place.module, target)]
    return [
        use._replace(frame=place.frame) if binding.scope.parent else use
        for binding in filter(None, found)
        for use in references(analysis, binding)
    ]


def _attribute_reads(module: Module, name: str) -> list[Expr]:
    nodes = (node for node in module.occurrences(name) if isinstance(node, ast.Attribute))
    return [Expr(module, node) for node in nodes if isinstance(node.ctx, ast.Load)]
