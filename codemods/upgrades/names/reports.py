"""What is said of one rejected name, with the fix if there is one."""

from __future__ import annotations

import ast
from collections.abc import Callable
from typing import NamedTuple

from jaxfix.codemods import catalogue
from jaxfix.codemods.analysis.module import Module
from jaxfix.codemods.analysis.skim import skim_of
from jaxfix.codemods.analysis.versions import format_version
from jaxfix.codemods.checking.context import Context
from jaxfix.codemods.editing.fix import Declined, Fix, Grade
from jaxfix.codemods.upgrades.names import successors, tables
from jaxfix.codemods.upgrades.names.scope import fate
from jaxfix.codemods.upgrades.names.tables import Replacement
from jaxfix.codemods.upgrades.names.templates import Rewriter


class Report(NamedTuple):
    node: ast.AST
    message: str
    fix: Fix | None = None
    has_successor: bool = False
    imported_at: ast.AST | None = None  # where JAX raises, if that is not at the node


def successor_of(context: Context, name: str) -> Replacement | None:
    return successors.successor(name, context.settings.target, context.settings.minimum)


def report(
    context: Context,
    module: Module,
    node: ast.AST,
    name: str,
    edit: Callable[[Rewriter], None],
    replacement: Replacement | None = None,
) -> Report:
    """`edit` writes the name's successor, if it has one."""
    target, minimum = context.settings.target, context.settings.minimum
    opening = fate(name, target)
    replacement = replacement or successor_of(context, name)
    newer = successors.successor(name, target, target)
    if newer and not newer.unsafe and (replacement is None or replacement.unsafe):
        since = format_version(successors.needs(newer, target) or target)
        reason = f"that needs JAX {since}, but {format_version(minimum)} must keep working"
        reason += "; add a fallback or raise --min-jax"
        return Report(node, f"{opening} Use {_shown(newer)}. No fix: {reason}.", has_successor=True)
    if replacement is None:
        return Report(node, f"{opening} {_advice(context, name)}".rstrip())
    is_reviewed = catalogue.is_private(name) or not any(map(catalogue.is_private, replacement.to))
    rewriter = Rewriter(context, module, name, replacement)
    try:
        if replacement.unless in skim_of(context.project, module.path).prefixes:
            raise Declined(f"this file uses {replacement.unless} too")
        edit(rewriter)
        grade: Grade = "unsafe" if replacement.unsafe or rewriter.doubts else "safe"
        fix = rewriter.builder.build(grade, needs=successors.needs(replacement, target))
    except Declined as reason:
        parts = [opening, f"Use {_shown(replacement)}.", replacement.note, f"No fix: {reason}."]
        return Report(node, " ".join(filter(None, parts)), None, is_reviewed)
    action = f"The fix uses {_shown(replacement)}." if replacement.call != "" else "The fix deletes the call."
    parts = [opening, "" if is_reviewed else tables.advice(name), action, replacement.note, *rewriter.doubts]
    return Report(node, " ".join(dict.fromkeys(filter(None, parts))), fix, is_reviewed)


def _shown(replacement: Replacement) -> str:
    if replacement.to:
        return replacement.to[0] + "".join(f" with {name}={value}" for name, value in replacement.add)
    if replacement.helper:
        return "a helper of the module's own"
    return (replacement.value or replacement.call or "nothing").replace("{", "").replace("}", "")


def _advice(context: Context, name: str) -> str:
    life = catalogue.life(name, context.settings.target)
    if life is None and catalogue.exists(name.rpartition(".")[0], context.settings.target):
        import difflib

        parent, _, last = name.rpartition(".")
        present = [
            m for m in catalogue.members(parent) if catalogue.exists(f"{parent}.{m}", context.settings.target)
        ]
        return "".join(
            f"The nearest name is {parent}.{near}."
            for near in difflib.get_close_matches(last, present, 1, 0.8)
        )
    if life and life.first > context.settings.target:
        return "Raise --target-jax if the project runs on a newer release."
    return tables.advice(name) or "It has no successor: see JAX's changelog for that release."
