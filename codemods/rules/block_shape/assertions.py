"""The equations that hold because the code tests them."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from jaxfix.codemods.analysis.module import Module
from jaxfix.codemods.analysis.reaching import reaching

Equation = tuple[ast.expr, ast.expr]


def asserted_in(function: ast.AST) -> Iterator[Equation]:
    """Those that a function asserts, or raises an error without."""
    body = getattr(function, "body", None)
    for statement in body if isinstance(body, list) else ():
        match statement:
            case ast.Assert(test):
                yield from _implied(test, holds=True)
            case ast.If(test, [ast.Raise()], []):
                yield from _implied(test, holds=False)


def holding_at(module: Module, node: ast.AST) -> Iterator[Equation]:
    """Those of the branches and functions that a node is in."""
    for parent in module.ancestors(node):
        if isinstance(parent, ast.FunctionDef):
            yield from asserted_in(parent)
        if isinstance(parent, ast.If) and node is not parent.test:
            yield from _implied(parent.test, holds=node in parent.body)
        node = parent


def spelled_out(module: Module, node: ast.expr) -> str:
    """`x.shape[0]` for `len(x)`, and for a variable that holds either."""
    found = reaching(module, node.id, node) if isinstance(node, ast.Name) else []
    if len(found) == 1 and found[0].kind == "assign" and found[0].value:
        return _without_len(found[0].value) + "".join(f"[{index}]" for index in found[0].path)
    return _without_len(node)


def _without_len(node: ast.expr) -> str:
    match node:
        case ast.Call(ast.Name("len"), [ast.Name(array)]):
            return f"{array}.shape[0]"
    return ast.unparse(node)


def _implied(test: ast.expr, holds: bool) -> Iterator[Equation]:
    joint, relation = (ast.And, ast.Eq) if holds else (ast.Or, ast.NotEq)
    for part in test.values if isinstance(test, ast.BoolOp) and isinstance(test.op, joint) else [test]:
        if isinstance(part, ast.Compare) and all(isinstance(each, relation) for each in part.ops):
            *sides, last = part.left, *part.comparators
            yield from ((side, last) for side in sides)
