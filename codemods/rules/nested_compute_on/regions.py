"""Finding the regions: `with` blocks, decorated functions, and functions placed by a plain call."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import NamedTuple

from jaxfix.codemods.analysis.flow import statements_of
from jaxfix.codemods.analysis.managers import block_entered
from jaxfix.codemods.analysis.module import Module
from jaxfix.codemods.analysis.onward import readers
from jaxfix.codemods.analysis.references import uses_of_names
from jaxfix.codemods.analysis.values import Expr, Lazy, Unknown
from jaxfix.codemods.checking.context import Context
from jaxfix.codemods.rules.nested_compute_on.placements import (
    NAMES,
    Placement,
    application,
    block_placement,
    decorations,
)


class Region(NamedTuple):
    placement: Placement
    marker: Expr  # the context manager, the decorator or the call
    node: ast.With | ast.FunctionDef | ast.Call
    function: Lazy | None = None  # what is placed; the argument's Expr if by a call

    @property
    def module(self) -> Module:
        return self.marker.module


def region_at(context: Context, marker: Expr) -> Region | None:
    module, node = marker.module, marker.node
    parent = module.parent(node)
    if block := block_entered(module, node):
        placement = block_placement(context, marker)
        if placement and module.statement(node) not in (block, *block.body):
            placement = placement._replace(is_optional=True)
        return Region(placement, marker, block) if placement else None
    if isinstance(parent, ast.FunctionDef) and node in parent.decorator_list:
        own = next(d for d in decorations(context, module, parent, marker.frame) if d.decorator is node)
        return Region(own.placement, marker, parent, own.beneath) if own.placement else None
    if isinstance(node, ast.Call) and (applied := application(context, marker)):
        return Region(applied[0], marker, node, marker.at(applied[1]))
    return None


def regions_from(context: Context, module: Module) -> Iterator[Region]:
    """The regions opened by a module's uses of `compute_on`, also through the shorthands that it defines."""
    pending = uses_of_names(context.analysis, module, NAMES)
    seen: set[ast.AST] = set()
    for use in pending:
        if isinstance(use.module.parent(use.node), ast.Attribute):
            continue  # the module of that name
        region = next(filter(None, (region_at(context, use.at(node)) for node in _outwards(use))), None)
        if region and region.marker.node not in seen:
            seen.add(region.marker.node)
            yield region
        for shorthand in _shorthands(context, use, region):
            if shorthand not in seen:
                seen.add(shorthand)
                pending += readers(context.analysis, use, shorthand)


def _outwards(use: Expr) -> Iterator[ast.expr]:
    node: ast.AST | None = use.node
    while isinstance(node, ast.expr) and not isinstance(node, ast.Lambda):
        yield node
        parent = use.module.parent(node)
        if isinstance(parent, ast.Call) and parent.func is not node and node is not use.node:
            return  # a placement handed to other code, unlike the bare name in `partial(compute_on, ...)`
        node = parent


def _shorthands(context: Context, use: Expr, region: Region | None) -> list[ast.AST]:
    """The variables and functions that may stand for the placement, such as `on_host`."""
    module, statement = use.module, use.module.statement(use.node)
    functions: list[ast.AST] = [f for f in module.ancestors(use.node) if isinstance(f, ast.FunctionDef)]
    if any(getattr(f, "name", "") == "__call__" for f in functions):  # the class's objects are shorthands
        functions += filter(None, [module.enclosing(use.node, ast.ClassDef)])
    if region is None or isinstance(module.enclosing(use.node, ast.Lambda, ast.Assign), ast.Lambda):
        if getattr(statement, "value", None) is use.node and context.analysis.name(use):
            return []  # a plain alias, which is found as the name itself is
        if isinstance(statement, ast.Assign):
            return [*statement.targets]
        if isinstance(statement, ast.AnnAssign):
            return [statement.target]
        return functions if isinstance(statement, ast.Return) else []
    if region.function is not None:
        value = context.analysis.value(region.function)
        return functions if isinstance(value, Unknown) and value.parameter else []
    is_whole_body = any(isinstance(f, ast.FunctionDef) and statements_of(f) == [statement] for f in functions)
    return functions if is_whole_body else []
