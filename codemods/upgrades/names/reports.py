"""The finding for one rejected name, with the fix if there is one."""

from __future__ import annotations

import ast
from collections.abc import Callable
from typing import NamedTuple

from jaxfix.codemods import catalogue
from jaxfix.codemods.analysis.module import Module
from jaxfix.codemods.checking.context import Context
from jaxfix.codemods.checking.settings import Settings
from jaxfix.codemods.checking.targets import target_for
from jaxfix.codemods.editing.fix import Declined, Fix, Grade
from jaxfix.codemods.upgrades.names import tables
from jaxfix.codemods.upgrades.names.rejection import fate, rule_for
from jaxfix.codemods.upgrades.names.rewriting import Rewriter
from jaxfix.codemods.upgrades.names.successors import Successor, successor
from jaxfix.codemods.upgrades.recipes.choosing import action, oldest_jax

_MOST_NAMESAKES = 3


class Report(NamedTuple):
    node: ast.AST
    name: str
    rule: str
    sentences: list[str]  # after the one on the name's fate
    fix: Fix | None = None
    reason: str = ""
    imported_at: ast.AST | None = None  # where the library raises, if that is not at the node

    def message(self, context: Context) -> str:
        return " ".join(dict.fromkeys(filter(None, [fate(self.name, context.settings), *self.sentences])))


def rule_of(name: str, found: Successor | None) -> str:
    if found and found.recipes and not found.to:
        return found.recipes[0].rule
    is_reviewed = found and (catalogue.is_private(name) or not catalogue.is_private(found.to))
    return rule_for(name, "moved-name" if is_reviewed else "removed-name")


def report(
    context: Context,
    module: Module,
    node: ast.AST,
    name: str,
    edit: Callable[[Rewriter], None],
    found: Successor | None = None,
) -> Report:
    """`edit` writes the name's successor, if it has one."""
    found = found or successor(name, context.settings)
    rule = rule_of(name, found)
    if found is None:
        return Report(node, name, rule, [advice(name, context.settings)], reason="no-successor")
    rewriter = Rewriter(context, module, name, found)
    try:
        edit(rewriter)
        recipes = rewriter.recipes or [*found.recipes[:1]] * (not found.to)
        names = [new for recipe in recipes for new in recipe.names] or [found.to]
        since = max(filter(None, (recipe.needs for recipe in recipes)), default=None)
        grade: Grade = "unsafe" if found.unsafe or rewriter.risks else "safe"
        fix = rewriter.builder.build(grade, needs=oldest_jax(names, context.settings.target, since))
    except Declined as why:
        recipe = next(iter([*rewriter.recipes[-1:], *found.recipes * (not found.to)]), None)
        usual = f"Use {found.to}." if found.to else f"The usual fix {action(recipe)}." if recipe else ""
        if recipe and not recipe.has_rewrite:
            return Report(node, name, rule, [usual * bool(found.to), recipe.advice], reason=why.reason)
        said = [
            usual,
            found.note,
            f"No fix: {why}.",
            (recipe and recipe.advice) or tables.advice(name) * (not found.to),
        ]
        return Report(node, name, rule, said, reason=why.reason)
    said = [tables.advice(name) * (found.unsafe and catalogue.is_private(found.to))]
    said += [f"The fix {action(recipe)}. {recipe.note}".strip() for recipe in recipes] or [
        f"The fix uses {found.to}."
    ]
    said += [found.note, *(risk.sentence for risk in rewriter.risks)]
    reason = next((risk.reason for risk in rewriter.risks), "behaviour-differs" * found.unsafe)
    return Report(node, name, rule, said, fix, reason)


def advice(name: str, settings: Settings) -> str:
    """For a name without a successor."""
    target, (parent, _, last) = target_for(name, settings), name.rpartition(".")
    life = catalogue.life(name, target.release)
    if life is None and catalogue.exists(parent, target.release):
        import difflib

        present = [m for m in catalogue.members(parent) if catalogue.exists(f"{parent}.{m}", target.release)]
        nearest = difflib.get_close_matches(last, present, 1, 0.8)
        return "".join(f"The nearest name is {parent}.{near}." for near in nearest)
    if life and life.first > target.release:
        return "Raise --target-jax if the project runs on a newer release."
    if listed := tables.advice(name):
        return listed
    others = [  # a module's name does not live on as the member of a class
        other
        for other in catalogue.namesakes(name, target.release)
        if catalogue.was_module(other.rpartition(".")[0]) or not catalogue.was_module(parent)
    ]
    if 0 < len(others) <= _MOST_NAMESAKES:
        return f"It may live on as {' or '.join(others)}."
    return f"No successor is known: see {target.library.title}'s changelog for that release."
