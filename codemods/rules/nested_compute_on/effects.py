"""Side effects, which a call must not be moved past and which a region hides from its caller."""

from __future__ import annotations

import ast
import re
import textwrap

from jaxfix.codemods.analysis.calls import COMMON_METHODS, targets
from jaxfix.codemods.analysis.core import Analysis
from jaxfix.codemods.analysis.flow import body_of, calls_in, evaluated
from jaxfix.codemods.analysis.module import Module, last_word
from jaxfix.codemods.analysis.scopes import function_of, scope_of
from jaxfix.codemods.analysis.values import Attribute, Call, Class, Expr, External, Function, Partial, Value
from jaxfix.codemods.editing.fix import Declined
from jaxfix.codemods.rules.nested_compute_on.dead_code import is_effect

_TAKING = ("pop", "popitem", "popleft", "setdefault")
_PUTTING = ("add", "append", "clear", "extend", "insert", "remove", "reverse", "set", "sort", "update")
_FRESH = (ast.List, ast.Dict, ast.Set, ast.ListComp, ast.DictComp, ast.SetComp)
_READING = ("index", "count", "replace", "_replace", "_asdict")
_PURE = (
    *("jax.", "numpy.", "math.", "builtins.", "functools.", "operator.", "itertools.", "typing.", "logging."),
    *("absl.logging.", "dataclasses.", "einops.", "chex.", "optax."),
)
_BUILDERS = (
    *("jax.", "functools.partial", "functools.wraps", "builtins.staticmethod", "builtins.classmethod"),
    *("builtins.property", "equinox.filter_", "flax.", "chex.", "jaxtyping.", "typeguard.", "beartype."),
    "typing.",
)
_ACTIVATION = re.compile(r"(elu|silu|swish|sigmoid|softmax|softplus|tanh|one_hot|_pool)$")
_IMPURE = ("numpy.random.", "builtins.next", "builtins.setattr", "builtins.exec", "operator.set", "jax.ref.")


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


def effect_in(analysis: Analysis, at: Expr, *roots: ast.AST, spares_own: bool = True) -> Declined | None:
    """Why some code, or a function that it calls, may change an object that it did not make.

    Without `spares_own`, an object that the code's own function made counts too.
    """
    pending = [(at, roots, spares_own)]
    seen: set[ast.AST] = set()
    for place, code, is_sparing in pending:
        for node in evaluated(*code):
            if isinstance(node, ast.Global | ast.Nonlocal) or _is_change(place.module, node, is_sparing):
                return Declined("changes an object in place", reason="side-effect")
            if not isinstance(node, ast.Call):
                continue
            for call, *_ in targets(analysis, analysis.call(place.at(node))):
                if not isinstance(function := call.func, Function):
                    if not _is_pure(function):
                        what = textwrap.shorten(ast.unparse(node.func), 40, placeholder="...")
                        return Declined(f"calls `{what}`, which may have effects", reason="unresolved-call")
                elif function.node not in seen:
                    seen.add(function.node)
                    inside = Expr(function.module, at.node, analysis.frame(function, call))
                    pending.append((inside, (*body_of(function.node),), True))
    return None


def _is_pure(callee: Value) -> bool:
    match callee:
        case External(name):
            if name.startswith("flax."):
                return bool(_ACTIVATION.search(name))
            return name.startswith(_PURE) and not name.startswith(_IMPURE)
        case Attribute(_, name):  # `_is_change` has judged the methods that change a container
            return name in COMMON_METHODS or name in _READING + _PUTTING + _TAKING
        case Call(maker):
            return isinstance(maker, External) and _is_pure(maker)
    return isinstance(callee, Class)


def _is_change(module: Module, node: ast.AST, spares_own: bool) -> bool:
    name = changed_name(module, node)
    if name is None or (isinstance(node, ast.Call) and last_word(node.func) not in _TAKING + _PUTTING):
        return False
    scope, function = scope_of(module, name).owner(name.id), function_of(module, name)
    if not spares_own or scope is None or scope.node is not function:
        return True
    if getattr(function, "name", "") in ("__init__", "__post_init__"):
        return False
    return not all(_is_fresh(binding.value) and binding.kind == "assign" for binding in scope.table[name.id])


def _is_fresh(value: ast.expr | None) -> bool:
    return isinstance(value, _FRESH) or (
        isinstance(value, ast.Call)
        and last_word(value.func) in ("dict", "list", "set", "copy", "zeros", "empty")
    )


def is_repeatable(analysis: Analysis, value: Expr, *, is_called: bool = False) -> bool:
    """Whether evaluating an expression a second time, and perhaps calling it, only builds functions again."""
    pending = [analysis.call(value.at(call)).func for call in calls_in(value.node)]
    pending += [analysis.value(value)] * is_called
    seen: set[ast.AST] = set()
    for func in pending:
        if isinstance(func, Partial | Call):
            pending.append(func.call.func if isinstance(func, Partial) else func.func)
        elif not isinstance(func, Function):
            if not (isinstance(func, External) and func.name.startswith(_BUILDERS)):
                return False
        elif func.node not in seen:
            seen.add(func.node)
            nodes = list(evaluated(*body_of(func.node)))
            if any(is_effect(analysis, func.module, node) for node in nodes):
                return False
            pending += [analysis.call(Expr(func.module, n)).func for n in nodes if isinstance(n, ast.Call)]
    return True
