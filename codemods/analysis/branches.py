"""Which part of an `if`, a `match` or a boolean operator runs, where constants decide it."""

from __future__ import annotations

import ast
from typing import TYPE_CHECKING

from jaxfix.codemods.analysis import folding
from jaxfix.codemods.analysis.module import Module
from jaxfix.codemods.analysis.scopes import Comprehension, Loop
from jaxfix.codemods.analysis.values import Const, Expr, Frame, Value

if TYPE_CHECKING:
    from jaxfix.codemods.analysis.core import Analysis


def enters(
    analysis: Analysis, module: Module, parent: ast.AST, child: ast.AST, frame: Frame | None
) -> bool | None:
    """Whether a statement or an expression, once reached, runs one of its parts."""

    def truth(test: ast.expr) -> bool | None:
        return folding.truth(analysis.value(Expr(module, test, frame)))

    match parent:
        case ast.If(test, body) | ast.IfExp(test, body) if child is not test:
            holds = truth(test)
            return None if holds is None else holds == (child in (body if isinstance(body, list) else [body]))
        case ast.BoolOp(operator, operands) if isinstance(child, ast.expr):
            earlier = {truth(each) for each in operands[: operands.index(child)]}
            return False if isinstance(operator, ast.Or) in earlier else None if None in earlier else True
        case ast.Match(subject, cases) if isinstance(child, ast.match_case):
            value = analysis.value(Expr(module, subject, frame))
            *before, own = (
                _matches(analysis, Expr(module, subject, frame), case, value)
                for case in cases[: cases.index(child) + 1]
            )
            return False if own is False or any(before) else None if None in before else own
    return None if isinstance(parent, Loop | ast.Try | Comprehension) else True


def _matches(analysis: Analysis, at: Expr, case: ast.match_case, value: Value) -> bool | None:
    match case.pattern:
        case ast.MatchValue(node):
            wanted = analysis.value(at.at(node))
        case ast.MatchSingleton(constant):
            wanted = Const(constant)
        case ast.MatchAs(None):
            return None if case.guard else True
        case _:
            return None
    holds = folding.truth(folding.operate(ast.Eq, [value, wanted], analysis.value))
    return None if holds and case.guard else holds
