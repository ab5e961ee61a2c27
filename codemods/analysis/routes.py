"""An expression, with the names that were followed to reach it."""

from __future__ import annotations

import ast
from typing import NamedTuple

from jaxfix.codemods.analysis.frames import frame_for
from jaxfix.codemods.analysis.module import Module
from jaxfix.codemods.analysis.reaching import dominates, reaching
from jaxfix.codemods.analysis.scopes import Binding, scope_of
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


def means_the_same(expr: Expr, place: Expr) -> bool:
    """Whether an expression could be copied to another place as it is written."""
    names = [node for node in ast.walk(expr.node) if isinstance(node, ast.Name)]
    if expr.module is not place.module:
        return not names
    for name in names:
        found = reaching(place.module, name.id, place.node)
        local = [binding for binding in found if binding.scope is scope_of(place.module, place.node)]
        first = min(map(place.module.start, (name, place.node)))
        is_early = any(not dominates(b, place.node) for b in local) and (
            not any(dominates(b, place.node) for b in local)
            or any(place.module.span(b.statement)[1] > first for b in local if b.kind != "parameter")
        )
        if is_early or found != reaching(expr.module, name.id, name):
            return False
    return True


def assigned(use: Source, binding: Binding) -> Source | None:
    """What an assignment gives a variable."""
    if binding.kind != "assign" or binding.value is None:
        return None
    return through(use, binding, binding.value)._replace(path=binding.path)


def through(source: Source, binding: Binding, node: ast.expr) -> Source:
    expr = Expr(binding.module, node, frame_for(binding, source.expr.frame))
    return Source(expr, (*source.route, Read(source.expr, binding)))
