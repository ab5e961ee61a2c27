"""One use of `pjit`, rewritten as `jax.jit`."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from jaxfix.codemods.analysis.core import Analysis
from jaxfix.codemods.analysis.onward import assigned_uses
from jaxfix.codemods.analysis.recursion import recursive
from jaxfix.codemods.analysis.values import (
    Call,
    Const,
    Entries,
    Expr,
    External,
    Items,
    Lazy,
    OneOf,
    contents,
    possibilities,
)
from jaxfix.codemods.checking.context import Context
from jaxfix.codemods.editing.builder import FixBuilder
from jaxfix.codemods.editing.fix import Declined
from jaxfix.codemods.upgrades.constructs import arguments
from jaxfix.codemods.upgrades.constructs.arguments import Stage

OLD_KEYWORDS = {"in_axis_resources": "in_shardings", "out_axis_resources": "out_shardings"}
_POSITIONS = ("fun", "in_shardings", "out_shardings", "static_argnums")


def rewrite_pjit(context: Context, builder: FixBuilder, use: Expr, *, is_under_a_mesh: bool) -> None:
    builder.rename(use.module, use.node, "jax.jit")
    for stage in arguments.stages(context.analysis, use):
        if any(spread_old_keywords(context, stage)):
            raise Declined(
                f"at {context.where(stage.module, stage.call)} an old keyword comes from a dict",
                "arguments-out-of-sight",
            )
        arguments.name_positionals(builder, stage, _positions(context, stage))
        rename_old_keywords(builder, stage)
        if removed := arguments.unname_function(builder, stage, "fun"):
            builder.edit_arguments(stage.module, stage.call, remove=removed)
        results = _shardings(stage, "out")
        for none in _nones(results.node) if results and is_under_a_mesh else ():
            builder.replace(
                stage.module, none, f"{builder.spell(stage.module, none, 'jax.sharding.PartitionSpec')}()"
            )


def rename_old_keywords(builder: FixBuilder, stage: Stage) -> None:
    for keyword in stage.call.keywords:
        if keyword.arg in OLD_KEYWORDS:
            builder.rename_keyword(stage.module, keyword, OLD_KEYWORDS[keyword.arg])


def spread_old_keywords(context: Context, stage: Stage) -> Iterator[tuple[Expr, str, Lazy]]:
    """Each dict after `**` that may hold an old keyword, with that keyword and its value."""
    for spread in (Expr(stage.module, keyword.value) for keyword in stage.call.keywords if not keyword.arg):
        for table in possibilities(context.analysis.value(spread)):
            entries = table.entries if isinstance(table, Entries) else {}
            yield from ((spread, old, entries[old]) for old in OLD_KEYWORDS if old in entries)


def rename_spread_keyword(context: Context, builder: FixBuilder, spread: Expr, old: str, value: Lazy) -> None:
    """Rename the key where it is written, if nothing else reads the dict."""
    found = arguments.key_of(value)
    table = found[0].parent(found[1]) if found else None
    made = Expr(found[0], table) if found and isinstance(table, ast.expr) else None
    users = (assigned_uses(context.analysis, made) or [made]) if made else []
    if not found or [user.node for user in users] != [spread.node]:
        raise Declined(f"{old}= comes from a dict that is also used elsewhere", "arguments-out-of-sight")
    arguments.rename_key(builder, *found, OLD_KEYWORDS[old])


def _positions(context: Context, stage: Stage) -> tuple[str, ...]:
    """The fifth parameter was `donate_argnums`, and is now `static_argnames`. The value tells which."""
    fifth = stage.positional[len(_POSITIONS) - stage.offset :][:1]
    value = context.analysis.constant(Expr(stage.module, fifth[0])) if fifth else None
    first = next(iter(value), None) if isinstance(value, tuple) else value
    if isinstance(first, int):
        return *_POSITIONS, "donate_argnums"
    return (*_POSITIONS, "static_argnames", "donate_argnums") if isinstance(first, str) else _POSITIONS


def _shardings(stage: Stage, side: str) -> Expr | None:
    name = f"{side}_shardings"
    return stage.argument(_POSITIONS.index(name), name, f"{side}_axis_resources")


def _nones(node: ast.expr) -> Iterator[ast.expr]:
    """Under `with mesh:`, None meant replicated. To `jax.jit` it means that the compiler may choose."""
    if arguments.is_none(node):
        yield node
    for item in node.values if isinstance(node, ast.Dict) else getattr(node, "elts", ()):
        yield from _nones(item)


def sharding_kinds(context: Context, use: Expr) -> set[str]:
    """Of "named", "none" and "spec", what its shardings may be. An argument left out counts as "none"."""
    stages = list(arguments.stages(context.analysis, use))
    if any(not keyword.arg for stage in stages for keyword in stage.call.keywords):
        return {"spec"}
    if not stages and use.node not in getattr(use.module.parent(use.node), "decorator_list", ()):
        return {"spec"}
    sides: list[list[Lazy]] = [
        [given for stage in stages if (given := _shardings(stage, side))] for side in ("in", "out")
    ]
    return {
        kind for side in sides for given in side or [Const(None)] for kind in _kinds(context.analysis, given)
    }


@recursive(otherwise={"spec"})
def _kinds(analysis: Analysis, shardings: Lazy) -> set[str]:
    match value := analysis.value(shardings):
        case Items(open=False) | Entries(open=False):
            return {kind for item in contents(value) for kind in _kinds(analysis, item)}
        case OneOf(options):
            return {kind for option in options for kind in _kinds(analysis, option)}
        case Call(External(name)) if name.startswith("jax.") and name.lower().endswith("sharding"):
            return {"named"}
    return {"none" if value == Const(None) else "spec"}
