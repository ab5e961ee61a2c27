"""An expression, with the names that were followed to reach it."""

from __future__ import annotations

import ast
from typing import NamedTuple

from jaxfix.codemods.analysis.frames import frame_for
from jaxfix.codemods.analysis.module import Module
from jaxfix.codemods.analysis.scopes import Binding
from jaxfix.codemods.analysis.values import (
    Expr,
    Lazy,
)


class Read(NamedTuple):
    """A name that was followed. An object's attribute has no binding: it is known by its spelling."""

    use: Expr
    binding: Binding | None
    is_fixed: bool = False  # what it leads to must not be edited, whoever reads it


class Source(NamedTuple):
    expr: Expr
    route: tuple[Read, ...] = ()
    path: tuple[int, ...] = ()  # indices still to be taken, from unpacking

    @property
    def node(self) -> ast.expr:
        return self.expr.node

    @property
    def module(self) -> Module:
        return self.expr.module

    def at(self, node: ast.expr) -> Source:
        return Source(self.expr.at(node), self.route)

    def beside(self, lazy: Lazy | None) -> Source | None:
        """An argument of the call that this is."""
        return Source(lazy, self.route) if isinstance(lazy, Expr) else None


def assigned(use: Source, binding: Binding) -> Source | None:
    """What an assignment gives a variable."""
    if binding.kind != "assign" or binding.value is None:
        return None
    return through(use, binding, binding.value)._replace(path=binding.path)


def through(source: Source, binding: Binding, node: ast.expr) -> Source:
    expr = Expr(binding.module, node, frame_for(binding, source.expr.frame))
    return Source(expr, (*source.route, Read(source.expr, binding)))
