"""The code that may lead to some places, by the names that it mentions."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator

from jaxfix.codemods.analysis.core import Analysis
from jaxfix.codemods.analysis.module import Module
from jaxfix.codemods.analysis.references import binding_of, references
from jaxfix.codemods.analysis.scopes import function_of

Place = tuple[Module, ast.AST]


def unit_of(module: Module, node: ast.AST) -> ast.AST:
    """The function, or the statement outside any function, that a node runs with."""
    return function_of(module, node) or module.statement(node)


def leading_to(analysis: Analysis, seeds: Iterable[Place]) -> dict[ast.AST, Place]:
    """Some places, then the mentions of the units that hold them, and so on: callees before their callers."""
    found = {node: (module, node) for module, node in seeds}
    pending, units = list(found.values()), set[ast.AST]()
    for module, node in pending:
        if (unit := unit_of(module, node)) not in units and analysis.fuel.spend(module, node):
            units.add(unit)
            fresh = {place[1]: place for place in _mentions(analysis, module, unit) if place[1] not in found}
            found |= fresh
            pending += fresh.values()
    return found


def _mentions(analysis: Analysis, module: Module, unit: ast.AST) -> Iterator[Place]:
    named: list[ast.AST] = [unit] if hasattr(unit, "decorator_list") else []
    if isinstance(unit, ast.Assign | ast.AnnAssign):
        stored = unit.targets if isinstance(unit, ast.Assign) else [unit.target]
        named += [node for target in stored for node in ast.walk(target) if isinstance(node, ast.Name)]
    if isinstance(unit, ast.ImportFrom):
        named += unit.names
    owner, name = module.parent(unit), getattr(unit, "name", "")
    if isinstance(owner, ast.ClassDef) and (not name or name.startswith(("__", "setup"))):
        named.append(owner)  # calling the class or an object runs it
        if name in ("", "__init__", "__post_init__", "setup"):  # and what it stores is for the methods
            yield from ((module, each.body[0]) for each in owner.body if isinstance(each, ast.FunctionDef))
    if isinstance(unit, ast.Lambda) or function_of(module, unit):
        yield module, unit
    for binding in filter(None, (binding_of(module, node) for node in named)):
        yield from ((use.module, use.node) for use in references(analysis, binding))
