"""The arguments written at one call of a function, or at one `partial` of it."""

from __future__ import annotations

import ast
import re
from typing import NamedTuple

from jaxfix.codemods.analysis.core import Analysis
from jaxfix.codemods.analysis.module import Module
from jaxfix.codemods.analysis.values import Expr

PARTIALS = frozenset(
    {"functools.partial", "jax.tree_util.Partial", "jax.partial", "jax.util.partial", "jax._src.util.partial"}
)
_PURE = re.compile(
    r"jax\.numpy\.(?!save|load)\w+|math\.\w+|numpy\.(array|asarray|finfo)|builtins\.(float|int|len)"
)


class Site(NamedTuple):
    call: ast.Call
    is_partial: bool

    @property
    def positional(self) -> list[ast.expr]:
        return self.call.args[self.is_partial :]

    @property
    def is_spread(self) -> bool:
        return any(isinstance(argument, ast.Starred) for argument in self.call.args)


def call_of(analysis: Analysis, function: Expr) -> Site | None:
    parent = function.module.parent(function.node)
    if not isinstance(parent, ast.Call):
        return None
    if parent.func is function.node:
        return Site(parent, is_partial=False)
    is_partial = parent.args[:1] == [function.node] and analysis.name(function.at(parent.func)) in PARTIALS
    return Site(parent, is_partial=True) if is_partial else None


def is_inert(analysis: Analysis, module: Module, node: ast.expr) -> bool:
    """Whether an argument can be left out, or evaluated at another time, without any effect."""
    for inner in ast.walk(node):
        if isinstance(inner, ast.NamedExpr | ast.Await | ast.Yield | ast.YieldFrom):
            return False
        if isinstance(inner, ast.Call) and not _PURE.fullmatch(analysis.name(Expr(module, inner.func))):
            return False
    return True


def keeps_effects(analysis: Analysis, module: Module, before: list[ast.expr], after: list[ast.expr]) -> bool:
    """Whether arguments that may have effects are still evaluated, once each and in the same order."""
    active = [node for node in before if not is_inert(analysis, module, node)]
    return active == [node for node in after if node in active]
