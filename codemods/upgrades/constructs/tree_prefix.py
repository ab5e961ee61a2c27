"""None in the first tree of a `tree_map` used to match anything in the others, and gave None."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from functools import partial

from jaxfix.codemods.analysis.core import Analysis
from jaxfix.codemods.analysis.module import Module, root_of
from jaxfix.codemods.analysis.references import callers
from jaxfix.codemods.analysis.scopes import Binding
from jaxfix.codemods.analysis.values import (
    Call,
    Const,
    Entries,
    Expr,
    Function,
    Items,
    Lazy,
    OneOf,
    Unknown,
    Value,
)
from jaxfix.codemods.checking.context import Context
from jaxfix.codemods.checking.finding import Finding, Severity
from jaxfix.codemods.editing.builder import FixBuilder
from jaxfix.codemods.editing.fix import Declined
from jaxfix.codemods.upgrades.constructs import NONE_PREFIX_ERROR, TREE_MAPS, filters
from jaxfix.codemods.upgrades.constructs.answers import OBSERVED, Remedy, answer, nodes_at, raised_at

_WARNS, _FAILS = (0, 4, 29), (0, 4, 34)
_PROBLEM = "None in the first tree matches only None in the others from JAX 0.4.34."
_ADVICE = "Pass is_leaf=lambda x: x is None, and have the function return None for it."


def check(context: Context, module: Module) -> Iterator[Finding]:
    raised, analysis = raised_at(context, module, NONE_PREFIX_ERROR), context.analysis
    offsets = filters.maps_over_none(module.code) if context.settings.target >= _WARNS else ()
    severity: Severity = "error" if context.settings.target >= _FAILS else "warning"
    for node in dict.fromkeys([*nodes_at(module, offsets), *raised]):
        match node:
            case ast.Call(name, [_, first, *others], []) if (
                others and analysis.name(Expr(module, name)) in TREE_MAPS
            ):
                is_proved = any(
                    _has_lone_none(analysis, Expr(module, first), Expr(module, o)) for o in others
                )
                if (is_proved or node in raised) and not context.is_guarded(module, node):
                    rewrite = partial(_rewrite, module, node, is_proved)
                    yield answer(context, module, node, _PROBLEM, rewrite, _ADVICE, severity=severity)


def _rewrite(module: Module, call: ast.Call, is_proved: bool, builder: FixBuilder) -> Remedy:
    function = call.args[0]
    if isinstance(function, ast.Lambda) and (leaves := function.args.posonlyargs + function.args.args):
        builder.wrap(module, function.body, f"None if {leaves[0].arg} is None else ", "")
    elif isinstance(root := root_of(function), ast.Name) and root.id not in ("x", "rest"):
        builder.wrap(module, function, "lambda x, *rest: None if x is None else ", "(x, *rest)")
    else:
        raise Declined("the function is computed in place", "not-written-out")
    builder.edit_arguments(module, call, append=["is_leaf=lambda x: x is None"])
    return Remedy(
        "The fix takes None as a leaf, and gives None for it.", reason="" if is_proved else OBSERVED
    )


def _has_lone_none(analysis: Analysis, first: Expr, other: Expr) -> bool:
    """Whether a tree evidently holds None in a place where another evidently does not."""
    match analysis.value(first):
        case Unknown(parameter=Binding(statement=ast.FunctionDef() | ast.Lambda() as function) as parameter):
            frames = [call.frame for call in callers(analysis, parameter.module, function).invocations]
        case _:
            frames = []
    pairs = [(first._replace(frame=frame), other._replace(frame=frame)) for frame in frames] or [
        (first, other)
    ]
    return any(_differs(analysis, first, *pair, seen=set()) for pair in pairs)


def _differs(analysis: Analysis, at: Expr, first: Lazy, other: Lazy, seen: set[tuple[Value, Value]]) -> bool:
    tree, counterpart, is_whole = analysis.value(first), analysis.value(other), not seen
    if tree == counterpart or (tree, counterpart) in seen or not analysis.fuel.spend(*at[:2]):
        return False
    seen.add((tree, counterpart))
    match tree:
        case Const(None):
            # A whole tree that is None in one call is an optional argument, which the code has tested for.
            is_optional = is_whole and isinstance(first, Expr) and first.frame is not None
            return counterpart != Const(None) and not is_optional
        case OneOf(options):
            trees = (option for option in options if not is_whole or option != Const(None))
            return any(_differs(analysis, at, option, other, seen) for option in trees)
        case Items() | Entries():
            keyed = enumerate(tree.items) if isinstance(tree, Items) else tree.pairs
            pairs = ((item, analysis.item(counterpart, Const(key))) for key, item in keyed)
            return any(_differs(analysis, at, *pair, seen) for pair in pairs)
        case Call(_, (mapper, *_)) if tree.name in TREE_MAPS:
            function = analysis.value(mapper)
            leaves = analysis.result(Call(function, open=True)) if isinstance(function, Function) else None
            return isinstance(leaves, OneOf) and Const(None) in leaves.values
    return False
