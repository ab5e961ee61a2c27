"""Changes made in place, which a call must not be moved past and which a region hides from its caller."""

from __future__ import annotations

import ast

from jaxfix.codemods.analysis.calls import invocations
from jaxfix.codemods.analysis.core import Analysis
from jaxfix.codemods.analysis.flow import body_of, evaluated
from jaxfix.codemods.analysis.module import Module, last_word
from jaxfix.codemods.analysis.scopes import FunctionNode, function_of, scope_of
from jaxfix.codemods.analysis.values import Expr

_TAKING = ("pop", "popitem", "popleft", "setdefault")
_PUTTING = ("add", "append", "clear", "extend", "insert", "remove", "reverse", "set", "sort", "update")
_FRESH = (ast.List, ast.Dict, ast.Set, ast.ListComp, ast.DictComp, ast.SetComp)
_MOST_FUNCTIONS = 200


def changed_name(module: Module, node: ast.AST) -> ast.Name | None:
    """`a` for `a[k] = v`, `a.k = v`, `a.append(v)` and `v = a.pop(k)`."""
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
        if not isinstance(module.parent(node), ast.Expr) and node.func.attr not in _TAKING:
            return None
        node = node.func
    elif not isinstance(node, ast.Attribute | ast.Subscript) or isinstance(node.ctx, ast.Load):
        return None
    while isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
    return node if isinstance(node, ast.Name) else None


def changes_state(analysis: Analysis, at: Expr, *roots: ast.AST, spares_own: bool = True) -> bool:
    """Whether some code, or a function that it calls, visibly changes an object that it did not make.

    Without `spares_own`, an object that the code's own function made counts too.
    """
    pending = [(at, roots, spares_own)]
    seen: set[ast.AST] = set()
    for place, code, is_sparing in pending:
        for node in evaluated(*code):
            if isinstance(node, ast.Global | ast.Nonlocal) or _is_change(place.module, node, is_sparing):
                return True
            for run in invocations(analysis, place.at(node)) if isinstance(node, ast.Call) else ():
                if (function := run.function).node not in seen:
                    seen.add(function.node)
                    pending.append(
                        (Expr(function.module, at.node, run.frame), (*body_of(function.node),), True)
                    )
        if len(seen) > _MOST_FUNCTIONS:
            return True
    return False


def _is_change(module: Module, node: ast.AST, spares_own: bool) -> bool:
    name = changed_name(module, node)
    if name is None or (isinstance(node, ast.Call) and last_word(node.func) not in _TAKING + _PUTTING):
        return False
    scope, function = scope_of(module, name).owner(name.id), function_of(module, name)
    if not spares_own or scope is None or scope.node is not function:
        return True
    if isinstance(function, FunctionNode) and getattr(function, "name", "") in ("__init__", "__post_init__"):
        return False
    return not all(_is_fresh(binding.value) and binding.kind == "assign" for binding in scope.table[name.id])


def _is_fresh(value: ast.expr | None) -> bool:
    return isinstance(value, _FRESH) or (
        isinstance(value, ast.Call)
        and last_word(value.func) in ("dict", "list", "set", "copy", "zeros", "empty")
    )
