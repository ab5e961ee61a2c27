"""Readers that a new size makes no difference to: messages, cost estimates and checks that still pass."""

from __future__ import annotations

import ast

from jaxfix.codemods.analysis import folding
from jaxfix.codemods.analysis.arrays.assertions import checked_in
from jaxfix.codemods.analysis.arrays.inference import Arrays
from jaxfix.codemods.analysis.arrays.sizes import Size
from jaxfix.codemods.analysis.module import last_word
from jaxfix.codemods.analysis.onward import assigned_uses
from jaxfix.codemods.analysis.routes import Source
from jaxfix.codemods.analysis.scopes import function_of
from jaxfix.codemods.analysis.values import Const, Entries, Expr

_HINTS = ("name", "cost_estimate", "metadata")  # of `pallas_call`
_TELLERS = ("CostEstimate", "named_scope", "debug", "info", "warning", "warn", "isinstance", "callable")


def is_indifferent(arrays: Arrays, use: Expr, change: tuple[int, int] | None) -> bool:
    """`change` is the old size and the new, if they are numbers."""
    if isinstance(getattr(use.node, "ctx", None), ast.Store) and isinstance(use.node, ast.Attribute):
        return True
    match use.module.parent(use.node):
        case ast.Compare(_, [ast.In() | ast.NotIn()], [table]) | ast.Attribute(table, "keys") if (
            table is use.node
        ):
            return isinstance(arrays.analysis.value(use), Entries)
    if change and _has_the_same_answer(arrays, use, change):
        return True
    pending = [use]
    for expr in pending:
        if _only_tells(expr):
            continue
        statement = expr.module.statement(expr.node)
        if not isinstance(statement, ast.Assign) or not function_of(expr.module, statement):
            return False
        later = assigned_uses(arrays.analysis, expr.at(statement.value))
        if later is None or expr.module.enclosing(expr.node, ast.Call):
            return False
        pending += [each for each in later if each not in pending]
    return True


def _only_tells(use: Expr) -> bool:
    child: ast.AST = use.node
    for parent in use.module.ancestors(use.node):
        match parent:
            case ast.Raise() | ast.Delete():
                return True
            case ast.Compare(_, [ast.Is() | ast.IsNot()]) if child is use.node:
                return True
            case ast.Call(func) if last_word(func) in _TELLERS:
                return True
            case ast.Call(func) if last_word(func) == "pallas_call":
                return getattr(child, "arg", "") in _HINTS
            case ast.stmt():
                return isinstance(parent, ast.Assert) and child is parent.msg
        child = parent
    return False


def _has_the_same_answer(arrays: Arrays, use: Expr, change: tuple[int, int]) -> bool:
    """Whether a test goes the same way for both sizes."""
    module, term = use.module, use.node
    while isinstance(parent := module.parent(term), ast.BinOp):
        term = parent
    if isinstance(parent, ast.Compare):
        sides, kinds = [parent.left, *parent.comparators], list(map(type, parent.ops))
    elif getattr(parent, "test", None) is term or isinstance(getattr(parent, "op", None), ast.Not):
        sides, kinds = [term], []
    else:
        return False
    is_a_remainder = isinstance(term, ast.BinOp) and isinstance(term.op, ast.Mod) and term.right is use.node
    checks = checked_in(function_of(module, term) or module.tree) if is_a_remainder else ()
    if not change[0] % change[1] and any(term in ast.walk(test) for test, _ in checks):
        return True  # what the old size divided, its divisor does
    answers = []
    for size in change:
        resized = Arrays(arrays.origins, {use.node: Size.of(size)})
        numbers = [resized.size(Source(use.at(side))).value for side in sides]
        if None in numbers:
            return False
        pairs = zip(kinds, map(Const, numbers), map(Const, numbers[1:]), strict=False)
        answers.append(
            [folding.operate(kind, [a, b], arrays.analysis.value) for kind, a, b in pairs]
            or [Const(bool(numbers[0]))]
        )
    return answers[0] == answers[1]
