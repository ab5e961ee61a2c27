"""An index that was passed as an argument, written as it would be between square brackets."""

from __future__ import annotations

import ast

from jaxfix.codemods.analysis.core import Analysis
from jaxfix.codemods.analysis.module import last_word
from jaxfix.codemods.analysis.values import Expr
from jaxfix.codemods.upgrades.constructs.arguments import is_none

_INDEX_MAKERS = ("jax.ops.index", "numpy.s_", "numpy.index_exp", "jax.numpy.s_", "jax.numpy.index_exp")


def subscript_text(analysis: Analysis, index: Expr, as_array: str = "") -> str:
    """`(i, slice(None))` and `index[i, :]` both give `i, :`. `as_array` is called on Python integers."""
    match index.node:
        case ast.Subscript(maker, key) if analysis.name(index.at(maker)) in _INDEX_MAKERS:
            return index.module.text(key)
        case ast.Tuple([_, *_] as items) if not any(isinstance(item, ast.Starred) for item in items):
            is_sequence = len(items) == 1 and isinstance(items[0], ast.Tuple | ast.List)
            return (
                ", ".join(_item_text(analysis, index.at(item), as_array) for item in items)
                + "," * is_sequence
            )
    return _item_text(analysis, index, as_array)


def has_python_integer(analysis: Analysis, index: Expr) -> bool:
    items = index.node.elts if isinstance(index.node, ast.Tuple) else [index.node]
    return any(_is_python_integer(analysis, index.at(item)) for item in items)


def _is_python_integer(analysis: Analysis, item: Expr) -> bool:
    """One that is not negative: only a static index counts from the end."""
    number = analysis.constant(item)
    sources = [binding.value if binding.kind == "loop" else None for binding in analysis.bindings(item)]
    counts = [isinstance(s, ast.Call) and last_word(s.func) == "range" and len(s.args) == 1 for s in sources]
    return (type(number) is int and number >= 0) or (bool(counts) and all(counts))


def _item_text(analysis: Analysis, item: Expr, as_array: str) -> str:
    if as_array and _is_python_integer(analysis, item):
        return f"{as_array}({item.text})"
    match item.node:
        case ast.Call(func, [_, *_] as bounds, []) if analysis.name(item.at(func)) == "builtins.slice":
            if not any(isinstance(bound, ast.Starred | ast.Lambda | ast.NamedExpr) for bound in bounds):
                texts = ["" if is_none(bound) else item.module.text(bound) for bound in bounds]
                return ":".join(["", *texts] if len(texts) == 1 else texts)
        case ast.NamedExpr():
            return f"({item.text})"
    return item.text
