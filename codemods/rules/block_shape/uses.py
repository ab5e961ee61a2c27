"""Following a value forwards, in its frame: a function to its calls, a `BlockSpec` to its `pallas_call`."""

from __future__ import annotations

import ast
import re
from typing import NamedTuple

from jaxfix.codemods.analysis.core import Analysis
from jaxfix.codemods.analysis.module import Module, last_word
from jaxfix.codemods.analysis.onward import carriers, follow, onward_uses, user_of
from jaxfix.codemods.analysis.origins import PALLAS
from jaxfix.codemods.analysis.references import uses_of_names
from jaxfix.codemods.analysis.values import Class, Expr, Function

PALLAS_CALL = f"{PALLAS}.pallas_call"
PIPELINES = ("emit_pipeline", "emit_pipeline_with_allocations", "core_map", "BufferedRef")
_KEEPS_A_SPEC = re.compile(r"^(?:builtins|dataclasses|functools|itertools|jax\.tree)|GridSpec$")


class Application(NamedTuple):
    expr: Expr
    wrappers: frozenset[str] = frozenset()


def is_vmap(name: str) -> bool:
    return name.endswith("vmap")


def slices_arrays(name: str) -> bool:
    return name.endswith(("map", "apply_along_axis"))


def is_inside_vmap(analysis: Analysis, expr: Expr) -> bool:
    calls = (node for node in expr.module.ancestors(expr.node) if isinstance(node, ast.Call))
    return any(is_vmap(analysis.call(expr.at(call)).name) for call in calls)


def applications(analysis: Analysis, function: Expr) -> list[Application]:
    """The calls of the function that an expression evaluates to. A decorator counts as a call."""
    found = []
    pending = [Application(function)]
    for expr, wrappers in pending:
        parent = expr.module.parent(expr.node)
        following = onward_uses(analysis, expr, or_some=True) or []
        if isinstance(parent, ast.Call) and parent.func is expr.node:
            found.append(Application(expr.at(parent), wrappers))
        elif decorated(expr):
            found.append(Application(expr, wrappers))
        elif isinstance(parent, ast.Call) and parent.args[:1] == [expr.node]:
            name = analysis.call(expr.at(parent)).name
            if name in analysis.models.wrappers or name == "functools.partial":
                following, wrappers = [expr.at(parent)], wrappers | {name}
        fresh = (Application(each, wrappers) for each in following)
        pending += [each for each in fresh if each not in pending and analysis.fuel.spend(*expr[:2])]
    return found


def decorated(expr: Expr) -> ast.FunctionDef | None:
    parent = expr.module.parent(expr.node)
    return parent if isinstance(parent, ast.FunctionDef) and expr.node in parent.decorator_list else None


def pallas_calls_in(analysis: Analysis, module: Module) -> list[Expr]:
    uses = uses_of_names(analysis, module, [PALLAS_CALL])
    return list(dict.fromkeys(call.expr for use in uses for call in applications(analysis, use)))


class Users(NamedTuple):
    sites: list[Expr]
    is_certain: bool  # False when the spec was lost from sight, and `sites` are all its module's calls
    is_pipeline: bool  # JAX does not check the specs of those


def users_of(analysis: Analysis, spec: Expr) -> Users:
    calls: dict[Expr, str] = {}

    def step(value: Expr) -> list[Expr]:
        user = user_of(value)
        if isinstance(user, ast.Call):
            call = analysis.call(value.at(user))
            is_buffered = getattr(value.module.parent(value.node), "arg", "") == "spec"
            is_followed = isinstance(call.func, Function | Class)
            calls[Expr(value.module, user)] = "BufferedRef" if is_buffered and not is_followed else call.name
            is_added = last_word(user.func) in ("append", "extend", "insert")
            if not (is_followed or is_added or _KEEPS_A_SPEC.search(call.name)):
                return []
        is_read = isinstance(user, ast.Attribute | ast.Compare) or getattr(user, "func", None) is value.node
        return [] if is_read else carriers(analysis, value)

    follow(analysis, [spec], step)
    sites = [site for site, name in calls.items() if name == PALLAS_CALL]
    is_pipeline = any(word in name for name in calls.values() for word in PIPELINES)
    if sites or is_pipeline:
        return Users(sites, True, is_pipeline)
    return Users(pallas_calls_in(analysis, spec.module), False, any(map(spec.module.mentions, PIPELINES)))
