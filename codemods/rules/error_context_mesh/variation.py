"""What changes from one pass of a loop to the next, and what stays the same throughout a run."""

from __future__ import annotations

import ast

from jaxfix.codemods.analysis.core import Analysis
from jaxfix.codemods.analysis.scopes import Binding, Comprehension, FunctionNode, Loop
from jaxfix.codemods.analysis.values import (
    Attribute,
    Call,
    Const,
    Expr,
    Item,
    Items,
    Lazy,
    OneOf,
    Operation,
    Unknown,
)
from jaxfix.codemods.rules.error_context_mesh.events import Question

_DEEPEST = 8
_OPPOSITES: dict[type[ast.AST], type[ast.AST]] = {
    ast.NotEq: ast.Eq, ast.IsNot: ast.Is, ast.NotIn: ast.In, ast.GtE: ast.Lt, ast.LtE: ast.Gt
}  # fmt: skip


class Variation:
    def __init__(self, analysis: Analysis) -> None:
        self.analysis = analysis

    def question(self, test: Expr) -> tuple[Question | None, bool]:
        """What a test asks, if it gets one answer throughout a run, and whether it asks the opposite."""
        value, is_negated = self.analysis.value(test), False
        while isinstance(value, Operation) and value.operator is ast.Not:
            value, is_negated = value.operands[0], not is_negated
        if self.varies(test):
            return None, False
        if not isinstance(value, Operation):
            return Question(value), is_negated
        if value.operator in _OPPOSITES:
            value, is_negated = Operation(_OPPOSITES[value.operator], value.operands), not is_negated
        match value.operator, value.operands:
            case (ast.Eq | ast.Is, (subject, Const() as one) | (Const() as one, subject)):
                return Question(subject, frozenset([one])), is_negated
            case ast.In, (subject, Items(items, _, False)):
                among = frozenset(map(self.analysis.value, items))
                if all(isinstance(option, Const) for option in among):
                    return Question(subject, among), is_negated
        return Question(value), is_negated

    def varies(self, lazy: Lazy, depth: int = _DEEPEST) -> bool:
        """Whether a value may be another one the next time that a loop comes to it."""
        if not depth:
            return True
        if isinstance(lazy, Expr):
            return self._expression_varies(self.analysis.definition(lazy), depth - 1)
        match lazy:
            case Unknown(expr, parameter):
                is_stored = expr is not None and isinstance(getattr(expr.node, "ctx", None), ast.Store)
                return parameter is None and (expr is None or is_stored or _is_in_loop(expr))
            case Call(site=Expr() as site):
                return _is_in_loop(site) and self._expression_varies(site, depth - 1, is_call=True)
            case Operation(_, parts) | OneOf(parts):
                return any(self.varies(part, depth - 1) for part in parts)
            case Attribute(base, _) | Item(base, Const()):
                return self.varies(base, depth - 1)
            case Item(base, key):
                return self.varies(base, depth - 1) or self.varies(key, depth - 1)
        return False

    def _expression_varies(self, expr: Expr, depth: int, is_call: bool = False) -> bool:
        node = expr.node
        if is_call:  # the environment stays as it is; any other call may give something new
            return not self.analysis.name(expr.at(getattr(node, "func", node))).startswith("os.")
        if isinstance(node, ast.Name) and any(_is_rebound_in_loop(b) for b in self.analysis.bindings(expr)):
            return not isinstance(self.analysis.value(expr), Const)
        operands = [] if isinstance(node, ast.Attribute) else ast.iter_child_nodes(node)
        if any(self.varies(expr.at(part), depth) for part in operands if isinstance(part, ast.expr)):
            return True
        return self.varies(self.analysis.value(expr), depth)


def _is_rebound_in_loop(binding: Binding) -> bool:
    if binding.kind == "loop":
        return True
    return binding.kind in ("assign", "augment") and isinstance(
        binding.module.enclosing(binding.node, ast.For, ast.While, ast.FunctionDef), Loop
    )


def _is_in_loop(start: Expr) -> bool:
    expr: Expr | None = start
    while expr:
        for node in expr.module.ancestors(expr.node):
            if isinstance(node, FunctionNode):
                break
            if isinstance(node, Loop | Comprehension):
                return True
        expr = expr.frame.site if expr.frame else None
    return False
