"""The flag that an outer region sets, and under which an inner function is not placed."""

from __future__ import annotations

import ast

from jaxfix.codemods.analysis.core import Analysis
from jaxfix.codemods.analysis.paths import conditions
from jaxfix.codemods.analysis.references import variable_of
from jaxfix.codemods.analysis.values import Call, Expr, External

Flag = tuple[str, str]  # the path of its module, and its name there


def flag_asked_at(analysis: Analysis, site: Expr) -> Flag | None:
    """The flag that must be off for a call to run."""
    tests = (test.node for test, answer in conditions(site) if not answer)
    owners = (test.value for test in tests if isinstance(test, ast.Attribute) and test.attr == "value")
    return next(filter(None, (_flag(analysis, site.at(owner)) for owner in owners)), None)


def flags_set_at(analysis: Analysis, site: Expr) -> set[Flag]:
    blocks = (node for node in site.module.ancestors(site.node) if isinstance(node, ast.With))
    calls = (item.context_expr for block in blocks for item in block.items)
    return {flag for c in calls if isinstance(c, ast.Call) and (flag := _flag(analysis, site.at(c.func)))}


def _flag(analysis: Analysis, expr: Expr) -> Flag | None:
    match analysis.value(expr):
        case Call(External("jax.make_user_context"), site=Expr(module, node)):
            variable = variable_of(module, node)
            return variable and (module.path, variable.name)
    return None
