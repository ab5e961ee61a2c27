"""What holds because the code tests it or declares it."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from jaxfix.codemods.analysis.arrays.facts import Kind
from jaxfix.codemods.analysis.core import Analysis
from jaxfix.codemods.analysis.module import Module
from jaxfix.codemods.analysis.reaching import reaching
from jaxfix.codemods.analysis.scopes import Binding
from jaxfix.codemods.analysis.values import Expr

Equation = tuple[ast.expr, ast.expr]

_ANNOTATIONS: dict[str, Kind] = {
    **dict.fromkeys(("jax.Array", "jax.numpy.ndarray", "jax.numpy.DeviceArray", "jaxtyping.Array"), "jax"),
    **dict.fromkeys(("numpy.ndarray", "numpy.typing.NDArray"), "numpy"),
    **dict.fromkeys(("builtins.int", "builtins.float", "builtins.bool"), "number"),
    **dict.fromkeys(("builtins.list", "typing.List"), "list"),
    **dict.fromkeys(("builtins.tuple", "typing.Tuple"), "tuple"),
}


def annotated_kind(analysis: Analysis, parameter: Binding) -> Kind | None:
    node, signature = getattr(parameter.node, "annotation", None), getattr(parameter.statement, "args", None)
    if node is None or signature is None or parameter.node in (signature.vararg, signature.kwarg):
        return None
    name = analysis.name(Expr(parameter.module, node.value if isinstance(node, ast.Subscript) else node))
    match node:
        case ast.Subscript(_, ast.Tuple([inner, _])) if name.startswith("jaxtyping."):  # `Float[Array, "n"]`
            name = analysis.name(Expr(parameter.module, inner))
    return _ANNOTATIONS.get(name)


def checked_in(function: ast.AST) -> Iterator[tuple[ast.expr, bool]]:
    """The tests that a function asserts or raises an error on, each with the answer that passes."""
    body = getattr(function, "body", None)
    for statement in body if isinstance(body, list) else ():
        match statement:
            case ast.Assert(test):
                yield test, True
            case ast.If(test, [ast.Raise()], []):
                yield test, False


def asserted_in(function: ast.AST) -> Iterator[Equation]:
    return (equation for test, holds in checked_in(function) for equation in _implied(test, holds))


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
