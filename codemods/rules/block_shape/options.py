"""The other ways to call something that the project never calls. A fix must hold for each of them."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from itertools import zip_longest

from jaxfix.codemods.analysis.module import Module
from jaxfix.codemods.analysis.scopes import FunctionNode
from jaxfix.codemods.analysis.values import Const, External, Unknown, Value

_MOST_OPTIONS = 8
_AN_ARRAY = External("argument")  # all that is known of it is that it is not None


def options_of(module: Module, definition: FunctionNode | ast.ClassDef) -> list[dict[str, Value]]:
    """No keywords; then each switch thrown, each mode left open, and each optional operand given."""
    found: list[dict[str, Value]] = [{}]
    for name, _, default in parameters_in(definition):
        value = default.value if isinstance(default, ast.Constant) else ...
        if isinstance(value, bool) and name != "interpret":
            found.append({name: Const(not value)})
        elif isinstance(value, str) and re.search(rf"\b{name} (?:[=!]=|in|not in) ".encode(), module.code):
            found.append({name: Unknown()})
        elif value is None and _adds_an_operand(definition, name):
            found.append({name: _AN_ARRAY})
    return found[: _MOST_OPTIONS + 1]


def parameters_in(definition: ast.AST) -> Iterator[tuple[str, ast.expr | None, ast.expr | None]]:
    """The name, annotation and default of each parameter of a function, or of a class's constructor."""
    match definition:
        case ast.ClassDef(body=members):
            for member in members:
                if isinstance(member, ast.AnnAssign) or getattr(member, "name", "") == "__init__":
                    yield from parameters_in(member)
        case ast.AnnAssign(ast.Name(name), annotation, default):
            yield name, annotation, default
        case ast.FunctionDef(args=signature):
            pairs = [
                *zip_longest((signature.posonlyargs + signature.args)[::-1], signature.defaults[::-1]),
                *zip(signature.kwonlyargs, signature.kw_defaults, strict=True),
            ]
            yield from ((each.arg, each.annotation, default) for each, default in pairs)


def _adds_an_operand(definition: ast.AST, name: str) -> bool:
    """Whether a parameter adds to the inputs or specs, as in `if bias is not None: inputs.append(bias)`."""
    tests = (f"{name} is None", f"{name} is not None")
    branches = (n for n in ast.walk(definition) if isinstance(n, ast.If | ast.IfExp))
    for node in (each for n in branches if ast.unparse(n.test) in tests for each in ast.walk(n)):
        match node:
            case ast.Call(ast.Attribute(_, "append"), [held]) | ast.List([*_, held]) | ast.Tuple([*_, held]):
                if _root(held) == name:
                    return True
            case ast.IfExp(_, ast.Constant(None), _) | ast.IfExp(_, _, ast.Constant(None)):
                return True
    return False


def _root(node: ast.AST) -> str:
    """`bias` for `bias.reshape(-1)`."""
    while isinstance(node, ast.Call | ast.Attribute | ast.Subscript):
        node = node.func if isinstance(node, ast.Call) else node.value
    return node.id if isinstance(node, ast.Name) else ""
