"""`BlockSpec(index_map, block_shape)` has been `BlockSpec(block_shape, index_map)` since JAX 0.4.31."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from functools import partial

from jaxfix.codemods.analysis.module import Module, last_word
from jaxfix.codemods.analysis.values import Const, Expr, Function, Items, Partial, possibilities
from jaxfix.codemods.checking.context import Context
from jaxfix.codemods.checking.finding import Finding, Severity
from jaxfix.codemods.editing.builder import FixBuilder
from jaxfix.codemods.upgrades.constructs import PALLAS, arguments
from jaxfix.codemods.upgrades.constructs.answers import Remedy, answer, live_uses
from jaxfix.codemods.upgrades.constructs.arguments import Stage

_SWAPPED, _FAILS = (0, 4, 31), (0, 4, 34)
_OLD_ORDER = ("index_map", "block_shape", "memory_space", "indexing_mode")
_PROBLEM = "BlockSpec has taken the block shape first since JAX 0.4.31; the old order fails from 0.4.34."
_ADVICE = "Pass block_shape= and index_map= by keyword."


def check(context: Context, module: Module) -> Iterator[Finding]:
    if context.settings.target < _SWAPPED:
        return
    severity: Severity = "error" if context.settings.target >= _FAILS else "warning"
    for use in live_uses(context, module, [f"{PALLAS}.BlockSpec"]):
        for stage in arguments.stages(context.analysis, use):
            if not stage.offset and _has_old_order(context, stage):
                rewrite = partial(_rewrite, context, stage)
                related = _users(context, stage) if context.analysis.facts.is_log else []
                yield answer(context, stage.module, stage.call, _PROBLEM, rewrite, _ADVICE, related, severity)


def _users(context: Context, stage: Stage) -> list[tuple[Module, ast.AST, str]]:
    """JAX objects only when the kernel is called, so a log names no line with the BlockSpec on it."""
    frames = (site for fact in context.analysis.facts for site in fact.stack)
    statements = (stage.module.statement_at(f.line) for f in frames if f.path == stage.module.path)
    return [(stage.module, statement, "fails here") for statement in statements if statement]


def _has_old_order(context: Context, stage: Stage) -> bool:
    def holds(node: ast.expr, *kinds: type) -> bool:
        options = possibilities(context.analysis.value(Expr(stage.module, node)))
        given = [option for option in options if option != Const(None)]
        return bool(given) and all(isinstance(option, kinds) for option in given)

    match stage.positional:
        case [] | [ast.Tuple() | ast.List() | ast.Starred(), *_] | [_, ast.Lambda(), *_]:
            return False
        case [_, ast.Tuple() | ast.List(), *_]:
            return True
        case [first, *rest]:
            if stage.keyword("block_shape") or holds(first, Function, Partial):
                return True
            is_named_so = "index_map" in last_word(first) and not isinstance(first, ast.Call)
            return bool(rest) and (is_named_so or holds(rest[0], Items))
    return False


def _rewrite(context: Context, stage: Stage, builder: FixBuilder) -> Remedy:
    module, given = stage.module, stage.positional
    names = list(stage.by_parameter(_OLD_ORDER).items())
    can_swap = len(given) > 1 and context.settings.minimum >= _SWAPPED
    if can_swap:
        builder.replace(module, given[0], module.text(given[1]))
        builder.replace(module, given[1], module.text(given[0]))
    for argument, name in names[2 if can_swap else 0 :]:
        builder.name_argument(module, stage.call, argument, name)
    if can_swap:
        return Remedy("The fix swaps the two arguments.", _SWAPPED)
    return Remedy("The fix passes them by keyword, which every release accepts.")
