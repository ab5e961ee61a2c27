"""Whether a place in the code runs while JAX is tracing, as far as the project's calls show."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from jaxfix.codemods.analysis.calls import targets
from jaxfix.codemods.analysis.model import Trait
from jaxfix.codemods.analysis.module import Module
from jaxfix.codemods.analysis.references import binding_of, callers, references
from jaxfix.codemods.analysis.scopes import FunctionNode, function_of
from jaxfix.codemods.analysis.values import Call, Expr, Partial
from jaxfix.codemods.checking.context import Context
from jaxfix.codemods.models import MODELS

_TRANSFORMS = frozenset(name for name, row in MODELS.transforms.items() if Trait.TRACES in row.traits)
_MOST_FUNCTIONS = 8  # a helper with more callers than this is not followed to the end


def traced_through(context: Context, module: Module, node: ast.AST) -> str:
    """The name of a transform under which a node may run, or "" if none is in sight."""
    first = function_of(module, node)
    pending = [(module, first)] if first else []
    for index, (home, function) in enumerate(pending):
        if index == _MOST_FUNCTIONS:
            break
        found = _own_transform(context, home, function)
        sites = [] if found or _is_entry_point(function) else list(_sites(context, home, function))
        if found := found or next(filter(None, (_applied_transform(context, site) for site in sites)), ""):
            return found
        outer = ((site.module, function_of(site.module, site.node)) for site in sites)
        pending += [(m, f) for m, f in dict.fromkeys(outer) if f and (m, f) not in pending]
    return ""


def _is_entry_point(function: FunctionNode) -> bool:
    """Tests and `main` are run by no transform, and looking for their callers would parse many modules."""
    return re.fullmatch(r"main|test.*|setUp.*|__init__", getattr(function, "name", "")) is not None


def _own_transform(context: Context, module: Module, function: FunctionNode) -> str:
    binding = binding_of(module, function) if getattr(function, "decorator_list", ()) else None
    if binding is None:
        return ""
    found = targets(context.analysis, Call(context.analysis.bound_value(binding), open=True))
    return next((layer.name for target in found for layer in target.through if layer.name in _TRANSFORMS), "")


def _sites(context: Context, module: Module, function: FunctionNode) -> Iterator[Expr]:
    found = callers(context.analysis, module, function)
    yield from (call.frame.site for call in found.invocations if call.frame.site)
    yield from found.escapes
    # `step = jax.jit(f)` counts even if nothing in the project calls `step`.
    uses = [Expr(module, function)] if isinstance(function, ast.Lambda) else []
    if not uses and (binding := binding_of(module, function)):
        uses = references(context.analysis, binding)
    yield from (use for use in uses if isinstance(use.module.statement(use.node), ast.Assign | ast.AnnAssign))


def _applied_transform(context: Context, site: Expr) -> str:
    """The transform that a call goes through, or that a function is handed to."""
    analysis = context.analysis
    for node in [site.node, *site.module.ancestors(site.node)]:
        if isinstance(node, ast.stmt) or (isinstance(node, ast.Lambda) and node is not site.node):
            break
        if isinstance(node, ast.Call):
            call = analysis.call(site.at(node))
            names = [layer.name for target in targets(analysis, call) for layer in target.through]
            if found := next((name for name in [call.name, *names] if name in _TRANSFORMS), ""):
                return found
            if not isinstance(analysis.value(site.at(node)), Partial):
                break
    return ""
