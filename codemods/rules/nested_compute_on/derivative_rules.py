"""The rules that `defvjp` and `defjvp` give a function, which run only where it is differentiated."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from jaxfix.codemods.analysis.core import Analysis
from jaxfix.codemods.analysis.reaching import uses_of
from jaxfix.codemods.analysis.references import binding_of
from jaxfix.codemods.analysis.scopes import Binding
from jaxfix.codemods.analysis.values import Expr, Function, Value

_RULE_METHODS = ("defvjp", "defjvp", "defjvps")


def rules_of(analysis: Analysis, function: Function) -> Iterator[tuple[Expr, Value]]:
    """Each rule, with the expression that registers it."""
    module, closure = function.module, function.closure
    names = _names_of(analysis, function) if b"defvjp" in module.code or b"defjvp" in module.code else ()
    for registration in (found for name in names for found in rule_registrations(name)):
        if isinstance(registration, ast.FunctionDef):
            yield (
                Expr(module, registration.decorator_list[0], closure),
                Function(module, registration, closure),
            )
            continue
        for node in (*registration.args, *(keyword.value for keyword in registration.keywords)):
            yield (site := Expr(module, node, closure)), analysis.value(site)


def rule_registrations(binding: Binding) -> Iterator[ast.Call | ast.FunctionDef]:
    """Each `f.defvjp(...)` call, and each definition under `@f.defjvp`."""
    module = binding.module
    for use in uses_of(binding):
        method = module.parent(use)
        if isinstance(method, ast.Attribute) and method.attr in _RULE_METHODS:
            registration = module.parent(method)
            if isinstance(registration, ast.Call | ast.FunctionDef):
                yield registration


def _names_of(analysis: Analysis, function: Function) -> Iterator[Binding]:
    """A function's own name, and `g` after `g = jax.custom_vjp(f)`."""
    module = function.module
    if own := binding_of(module, function.node):
        yield own
        for use in uses_of(own):
            match module.statement(use):
                case ast.Assign([ast.Name() as target], ast.Call(wrapper, [first, *_])) if first is use:
                    is_custom = analysis.name(Expr(module, wrapper)).startswith("jax.custom_")
                    yield from filter(None, [binding_of(module, target)] * is_custom)
