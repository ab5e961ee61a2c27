"""Reading the flag by which shared code skips the inner placement: `(body if flag.value else placed)(x)`."""

from __future__ import annotations

import ast

from jaxfix.codemods.analysis.core import Analysis
from jaxfix.codemods.analysis.values import Call, Expr, External

Flag = tuple[str, str]  # the path of its module, and its name there


def flag_asked_at(analysis: Analysis, call: Expr) -> Flag | None:
    for node in ast.walk(call.node):
        match node:
            case ast.IfExp(ast.Attribute(owner, "value")) if flag := _flag(analysis, call.at(owner)):
                innermost = (n for n in call.module.ancestors(node) if isinstance(n, ast.Call))
                if next(innermost, None) in (call.node, getattr(call.node, "func", None)):
                    return flag
    return None


def flags_set_at(analysis: Analysis, site: Expr) -> set[Flag]:
    items = (
        item for node in site.module.ancestors(site.node) if isinstance(node, ast.With) for item in node.items
    )
    calls = (item.context_expr for item in items if isinstance(item.context_expr, ast.Call))
    return {flag for call in calls if (flag := _flag(analysis, site.at(call.func)))}


def _flag(analysis: Analysis, expr: Expr) -> Flag | None:
    match analysis.value(expr):
        case Call(External("jax.make_user_context"), site=Expr(module, node)):
            match module.parent(node):
                case ast.Assign([ast.Name(name)]):
                    return module.path, name
    return None
