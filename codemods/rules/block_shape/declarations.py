"""What a name means, and the class of an object, as far as that is written down."""

from __future__ import annotations

import ast

from jaxfix.codemods.analysis.classes import class_bindings, receiver_of
from jaxfix.codemods.analysis.core import Analysis
from jaxfix.codemods.analysis.module import last_word, root_of
from jaxfix.codemods.analysis.recursion import recursive
from jaxfix.codemods.analysis.scopes import Binding
from jaxfix.codemods.analysis.values import Class, Expr, Instance


def definitions(analysis: Analysis, expr: Expr) -> list[Binding]:
    """The bindings of `name`, `module.name` or `Class.name`, and of what they import."""
    root = expr.at(root_of(expr.node))
    if root != expr and all(each.kind not in ("import", "class") for each in analysis.bindings(root)):
        return []  # finding the object would take an evaluation
    found = list(analysis.bindings(expr))
    for binding in found:
        imported = analysis.imported_bindings(binding) if binding.kind == "import" else []
        found += [each for each in imported if each not in found]
    return found


@recursive(otherwise=None)
def declared_class(analysis: Analysis, expr: Expr) -> Class | None:
    """The class that an object is annotated with or made by."""
    match expr.node:
        case ast.Attribute(base, name) if owner := declared_class(analysis, expr.at(base)):
            found = class_bindings(analysis, owner, name)
        case ast.Call(func):
            found = definitions(analysis, expr.at(func))
        case _:
            found = definitions(analysis, expr)
    found = [each for each in found if each.kind != "import"]
    # A variable that is assigned again keeps the class that it was declared with.
    classes = {cls for binding in found if (cls := _annotated(analysis, binding))}
    match found:
        case [Binding(kind="assign", value=ast.expr() as value, path=()) as only] if not classes:
            return declared_class(analysis, Expr(only.module, value))
    return classes.pop() if len(classes) == 1 else None


def _annotated(analysis: Analysis, binding: Binding) -> Class | None:
    module, node = binding.module, binding.node
    if isinstance(node, ast.ClassDef):
        return None if "Protocol" in map(last_word, node.bases) else Class(module, node)
    if binding.kind == "parameter" and isinstance(receiver := receiver_of(binding), Instance):
        return receiver.cls
    holder = node if binding.kind == "parameter" else binding.statement
    annotation = getattr(holder, "annotation", None) or getattr(node, "returns", None)
    match annotation:
        case ast.BinOp(inner, ast.BitOr(), ast.Constant(None)) | ast.Subscript(ast.Name("Optional"), inner):
            annotation = inner
    return declared_class(analysis, Expr(module, annotation)) if annotation else None
