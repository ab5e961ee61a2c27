"""changed-meaning: spellings that work on both the minimum release and the target, but differently."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from jaxfix.codemods.analysis.module import Module
from jaxfix.codemods.analysis.references import uses_of_names
from jaxfix.codemods.analysis.values import Expr
from jaxfix.codemods.analysis.versions import format_version
from jaxfix.codemods.checking.context import Context
from jaxfix.codemods.checking.finding import Finding
from jaxfix.codemods.upgrades.names import filters, tables
from jaxfix.codemods.upgrades.names.arguments import call_of
from jaxfix.codemods.upgrades.names.tables import Meaning


def check(context: Context, module: Module) -> Iterator[Finding]:
    told: set[str] = set()
    for use in uses_of_names(context.analysis, module, filters.crossed(context.settings)):
        name = context.analysis.name(use)
        meaning = tables.meanings()[name]
        if (
            meaning.option in told
            or _is_settled(context, use, meaning)
            or context.is_guarded(module, use.node)
        ):
            continue
        if meaning.option:
            told.add(meaning.option)
        change = meaning.message.format(since=format_version(meaning.since))
        crossing = f"This project supports {format_version(context.settings.minimum)} too."
        yield context.finding(module, use.node, f"{name} {change} {crossing}")


def _is_settled(context: Context, use: Expr, meaning: Meaning) -> bool:
    if meaning.option and use.module.mentions(meaning.option):
        return True
    site = call_of(context.analysis, use)
    if site is None:  # an alias is judged where it is called
        return isinstance(use.module.parent(use.node), ast.Assign)
    if not meaning.unless:
        return False
    call = context.analysis.call(use.at(site.call))
    given = len(call.args) - site.is_partial
    return call.open or meaning.unless in call.keywords or given > (meaning.position or given)
