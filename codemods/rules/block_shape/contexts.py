"""The calls in which an expression is evaluated, and the calls that its value goes on to."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import NamedTuple

from jaxfix.codemods.analysis.calls import invocations
from jaxfix.codemods.analysis.evaluator import Evaluator
from jaxfix.codemods.analysis.module import Module
from jaxfix.codemods.analysis.objects import receiver_of
from jaxfix.codemods.analysis.references import Callers, binding_of, callers, references
from jaxfix.codemods.analysis.scopes import FunctionNode, function_of, parameters_of, scope_of
from jaxfix.codemods.analysis.transforms import WRAPPERS
from jaxfix.codemods.analysis.values import Call, Expr, Frame, Function, Instance, Value

DEEPEST_CALLER = 4
_MOST_CONTEXTS, _MOST_USES = 32, 64


class Context(NamedTuple):
    frame: Frame | None = None
    is_vmapped: bool = False


class Contexts:
    def __init__(self, evaluator: Evaluator) -> None:
        self.evaluator = evaluator
        self._callers: dict[FunctionNode, Callers] = {}
        self._contexts: dict[tuple[FunctionNode, int], list[Context]] = {}

    def of(self, module: Module, node: ast.AST, depth: int) -> list[Context]:
        """One for each chain of at most `depth` callers in the project."""
        function = function_of(module, node)
        if function is None or depth == 0:
            return [Context()]
        if (function, depth) not in self._contexts:
            found = list(dict.fromkeys(self._chains(module, function, depth)))
            self._contexts[function, depth] = found[:_MOST_CONTEXTS] + [Context()] * (
                len(found) > _MOST_CONTEXTS
            )
        return self._contexts[function, depth]

    def _chains(self, module: Module, function: FunctionNode, depth: int) -> Iterator[Context]:
        if function not in self._callers:
            self._callers[function] = callers(self.evaluator, module, function)
        known = self._callers[function]
        sites = {site._replace(frame=None): None for call in known.invocations if (site := call.frame.site)}
        for site in sites:
            for outer in self.of(site.module, site.node, depth - 1):
                for call in invocations(self.evaluator, site._replace(frame=outer.frame)):
                    if call.function.node is function:
                        is_vmapped = any(is_vmap(layer.name) for layer in call.through)
                        yield Context(call.frame, outer.is_vmapped or is_vmapped)
        if not sites:
            for outer in self.of(module, function, depth):
                callee = Function(module, function, outer.frame)
                for receiver in self._receivers(module, function):
                    yield Context(self.evaluator.frame(callee, Call(callee, receiver)), outer.is_vmapped)
        elif known.escapes:
            yield Context()

    def _receivers(self, module: Module, function: FunctionNode) -> list[tuple[Value, ...]]:
        """For a method that nothing calls: each object that the project makes, or one with the defaults."""
        first = next(iter(parameters_of(function)), None)
        table = scope_of(module, function.body[0]).table if isinstance(function.body, list) else {}
        receiver = receiver_of(table[first.arg][0]) if first and first.arg in table else None
        owner = binding_of(module, receiver.cls.node) if isinstance(receiver, Instance) else None
        if not isinstance(receiver, Instance) or owner is None:
            return [()]
        made = [
            self.evaluator.value(call.expr)
            for use in references(self.evaluator, owner)
            for call in applications(self.evaluator, use)
        ]
        return [(each,) for each in made or [Instance(receiver.cls, Call(receiver.cls))]]


class Application(NamedTuple):
    expr: Expr
    is_vmapped: bool


def is_vmap(name: str) -> bool:
    return name.endswith("vmap")


def applications(evaluator: Evaluator, function: Expr) -> list[Application]:
    """The calls of the function that an expression evaluates to. A decorator counts as a call."""
    found = []
    pending = [Application(function, False)]
    for expr, is_vmapped in pending:
        parent = expr.module.parent(expr.node)
        following = onward(evaluator, expr)
        if isinstance(parent, ast.Call) and parent.func is expr.node:
            found.append(Application(expr.at(parent), is_vmapped))
        elif decorated(expr):
            found.append(Application(expr, is_vmapped))
        elif isinstance(parent, ast.Call) and parent.args[:1] == [expr.node]:
            name = evaluator.call(expr.at(parent)).name
            if name in WRAPPERS or name == "functools.partial":
                following, is_vmapped = [expr.at(parent)], is_vmapped or is_vmap(name)
        fresh = (Application(each, is_vmapped) for each in following)
        pending += [each for each in fresh if each not in pending and len(pending) < _MOST_USES]
    return found


def decorated(expr: Expr) -> ast.FunctionDef | None:
    parent = expr.module.parent(expr.node)
    return parent if isinstance(parent, ast.FunctionDef) and expr.node in parent.decorator_list else None


def onward(evaluator: Evaluator, expr: Expr) -> list[Expr]:
    """Where a value turns up next, when it is assigned to a variable or returned."""
    module, parent = expr.module, expr.module.parent(expr.node)
    match parent:
        case ast.Assign([ast.Name() as target]) | ast.AnnAssign(ast.Name() as target):
            return readers(evaluator, expr, target)
        case ast.Assign([ast.Attribute(_, name)]):
            uses = (node for node in module.occurrences(name) if isinstance(node, ast.Attribute))
            return [Expr(module, use) for use in uses if isinstance(use.ctx, ast.Load)]
        case ast.Return() if expr.frame and expr.frame.site:
            return [expr.frame.site] if expr.frame.function.node is function_of(module, parent) else []
    return []


def readers(evaluator: Evaluator, place: Expr, target: ast.AST) -> list[Expr]:
    """The uses of a variable or function defined at a place, in its frame where they share it."""
    binding = binding_of(place.module, target)
    uses = references(evaluator, binding) if binding else []
    return [use._replace(frame=place.frame) if binding and binding.scope.parent else use for use in uses]
