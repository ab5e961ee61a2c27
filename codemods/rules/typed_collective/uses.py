"""The places in a module that spell a low-level name."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import Literal, NamedTuple

from jaxfix.codemods.analysis.core import PARTIALS, Analysis
from jaxfix.codemods.analysis.layout import is_jax
from jaxfix.codemods.analysis.module import Module, root_of
from jaxfix.codemods.analysis.reaching import uses_of
from jaxfix.codemods.analysis.references import imports_of, uses_of_names
from jaxfix.codemods.analysis.scopes import Binding
from jaxfix.codemods.analysis.values import Expr, possibilities
from jaxfix.codemods.catalogue.collectives import NAMES, SPELLINGS, Spelling
from jaxfix.codemods.checking.context import Context


class Use(NamedTuple):
    """`callee` is the function, or a primitive's `bind`. `call` is its call or its `partial`."""

    spelling: Spelling
    callee: Expr
    role: Literal["call", "partial", "value", "identity"]
    call: ast.Call | None = None


class Export(NamedTuple):
    """An import that must go on binding its name."""

    spelling: Spelling
    binding: Binding


def uses_in(context: Context, module: Module) -> Iterator[Use]:
    """An alias or a re-export is mended where it is made, so the uses of those are left out."""
    analysis = context.analysis
    for expr in uses_of_names(analysis, module, SPELLINGS):
        use = use_at(analysis, expr)
        if use and not is_fallback(context, expr):
            yield use


def use_at(analysis: Analysis, expr: Expr) -> Use | None:
    spelling, module = SPELLINGS.get(analysis.name(expr)), expr.module
    if spelling is None:
        return None
    parent = module.parent(expr.node)
    if spelling.is_primitive:
        if not (isinstance(parent, ast.Attribute) and parent.attr == "bind"):
            return None
        expr, parent = expr.at(parent), module.parent(parent)
    elif not _comes_from_jax(analysis, expr):
        return None
    if isinstance(parent, ast.Call):
        if parent.func is expr.node:
            return Use(spelling, expr, "call", parent)
        if parent.args[:1] == [expr.node] and analysis.name(expr.at(parent.func)) in PARTIALS:
            return Use(spelling, expr, "partial", parent)
    is_key = isinstance(parent, ast.Dict) and expr.node in parent.keys
    is_inspected = is_key or isinstance(parent, ast.Compare | ast.Attribute)
    return Use(spelling, expr, "identity" if is_inspected or _is_known_by_name(analysis, expr) else "value")


def _is_known_by_name(analysis: Analysis, function: Expr) -> bool:
    """As in `{f.__name__: f for f in functions}`."""
    reads = (node for node in function.module.occurrences("__name__") if isinstance(node, ast.Attribute))
    owners = (analysis.value(function.at(read.value)) for read in reads)
    return any(analysis.value(function) in possibilities(owner) for owner in owners)


def _comes_from_jax(analysis: Analysis, expr: Expr) -> bool:
    if isinstance(expr.node, ast.Attribute):
        return bool(analysis.name(expr.at(expr.node.value)))
    imports = analysis.bindings(expr)
    return isinstance(expr.node, ast.Name) and all(
        b.module is expr.module and is_jax(b.imported) for b in imports
    )


def is_direct(analysis: Analysis, site: Expr) -> bool:
    """Whether a call, or a `partial`, spells its low-level function itself."""
    if not isinstance(site.node, ast.Call):
        return False
    named = (Expr(site.module, node) for node in (site.node.func, *site.node.args[:1]))
    return any((use := use_called(analysis, expr)) and use.call is site.node for expr in named)


def use_called(analysis: Analysis, callee: Expr) -> Use | None:
    node = callee.node
    return use_at(
        analysis,
        callee.at(node.value) if isinstance(node, ast.Attribute) and node.attr == "bind" else callee,
    )


def imports_behind(analysis: Analysis, expr: Expr) -> list[Binding]:
    return analysis.bindings(expr.at(root_of(expr.node)))


def is_fallback(context: Context, expr: Expr) -> bool:
    imports = imports_behind(context.analysis, expr)
    return context.is_guarded(expr.module, expr.node) or (
        bool(imports) and all(context.is_guarded(binding.module, binding.node) for binding in imports)
    )


def exports_in(context: Context, module: Module) -> Iterator[Export]:
    """An import that its own module does not read, or reads no longer, can only be there for others."""
    analysis = context.analysis
    if not any(name.encode() in module.code for name in NAMES):
        return
    for binding in imports_of(analysis, module, SPELLINGS):
        spelling = SPELLINGS.get(binding.imported)
        has_rival = any(other.imported != binding.imported for other in binding.scope.table[binding.name])
        if spelling is None or spelling.is_primitive or has_rival or context.is_guarded(module, binding.node):
            continue
        if not uses_of(binding):
            yield Export(spelling, binding)
