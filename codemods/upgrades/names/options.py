"""Configuration options: those that have gone, and those reached through the old `FLAGS` object."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from jaxfix.codemods import catalogue
from jaxfix.codemods.analysis.module import Module
from jaxfix.codemods.analysis.onward import assigned_uses
from jaxfix.codemods.analysis.references import uses_of_names
from jaxfix.codemods.analysis.skim import skim_of
from jaxfix.codemods.analysis.values import Expr
from jaxfix.codemods.catalogue.libraries import JAX
from jaxfix.codemods.checking.context import Context
from jaxfix.codemods.editing import syntax
from jaxfix.codemods.editing.fix import Declined
from jaxfix.codemods.upgrades.names import tables
from jaxfix.codemods.upgrades.names.filters import OPTION_SETTERS
from jaxfix.codemods.upgrades.names.rejection import is_rejected
from jaxfix.codemods.upgrades.names.reports import Report, report
from jaxfix.codemods.upgrades.names.rewriting import Rewriter
from jaxfix.codemods.upgrades.names.sites import Use, is_read
from jaxfix.codemods.upgrades.names.successors import Successor
from jaxfix.codemods.upgrades.recipes.choosing import oldest_jax

FLAGS = ("jax.config.FLAGS", "jax.config.flags.FLAGS")


def _attribute_options() -> list[str]:
    return list(tables.section(JAX, "attribute-options")["names"])


def report_flag(context: Context, module: Module, use: Use) -> Report:
    """A use of `FLAGS.option`, or of `FLAGS` itself."""
    if use.name not in FLAGS:
        return report(
            context, module, use.node, use.name, lambda rewriter: _flag(rewriter, use.node, use.name)
        )
    readers = _readers_of_alias(context, module, use.node)

    def edit(rewriter: Rewriter) -> None:
        if all(is_read(node) and node.attr in _attribute_options() for node in readers or ()):
            rewriter.rewrite(use.node)
        else:
            for node in readers or ():
                _flag(rewriter, node, node.attr)
            rewriter.builder.remove_statement(module, module.statement(use.node))

    whole = None if readers is None else Successor("jax.config")
    return report(context, module, use.node, use.name, edit, whole)


def _flag(rewriter: Rewriter, node: ast.expr, name: str) -> None:
    module, builder = rewriter.module, rewriter.builder
    statement, option = module.parent(node), name.rpartition(".")[2]
    config, quoted = builder.spell(module, node, "jax:config"), builder.string(module, node, option)
    if is_read(node):
        is_attribute = option in _attribute_options()
        builder.replace(module, node, f"{config}.{option}" if is_attribute else f"{config}.values[{quoted}]")
    elif isinstance(statement, ast.Assign) and statement.targets == [node]:
        value = (
            syntax.operand_text(module, statement.value) if isinstance(statement.value, ast.Tuple) else None
        )
        builder.replace(
            module, statement, f"{config}.update({quoted}, {value or module.text(statement.value)})"
        )
    else:
        raise Declined("set the option with jax.config.update", "assigned")


def _readers_of_alias(context: Context, module: Module, node: ast.expr) -> list[ast.Attribute] | None:
    """After `FLAGS = config.FLAGS`, this module's uses of options. None if any use of it cannot be mended."""
    uses, found = assigned_uses(context.analysis, Expr(module, node)), []
    for use in uses or ():
        reader = use.module.parent(use.node)
        if not isinstance(reader, ast.Attribute):
            return None
        if not catalogue.exists(f"jax.config.{reader.attr}", context.settings.target):
            return None
        found.append(reader)
    is_plain = all(is_read(reader) and reader.attr in _attribute_options() for reader in found)
    return found if uses is not None and (is_plain or all(use.module is module for use in uses)) else None


def report_options(context: Context, module: Module) -> Iterator[Report]:
    """`jax.config.update("option", value)` raises for an option that has gone."""
    spelled = OPTION_SETTERS & skim_of(context.project, module.path).names  # `update` is a common word
    for use in uses_of_names(context.analysis, module, spelled):
        call = module.parent(use.node)
        if isinstance(call, ast.Call) and call.func is use.node and len(call.args) == 2:
            name = f"jax.config.{context.analysis.constant(use.at(call.args[0]))}"
            if catalogue.entry(name) and is_rejected(name, context.settings):
                yield _option(context, module, call, name)


def _option(context: Context, module: Module, call: ast.Call, name: str) -> Report:
    value = context.analysis.constant(Expr(module, call.args[1]))
    arguments = tables.section(JAX, "options").get(name.rpartition(".")[2], {}).get(str(value))
    builder, settings, statement = context.builder(), context.settings, module.parent(call)
    if arguments and catalogue.exists(new := f"jax.config.{arguments[0]}", settings.target):
        for node, given in zip(call.args, arguments, strict=True):
            builder.replace(
                module, node, builder.string(module, call, given) if isinstance(given, str) else str(given)
            )
        fix = builder.build(needs=oldest_jax([new], settings.target))
        return Report(call, name, "moved-name", [f"The fix sets {new}."], fix)
    if arguments == [] and isinstance(statement, ast.Expr):
        builder.remove_statement(module, statement)
        said = ["JAX now always behaves so, and the fix deletes the call."]
        if settings.minimum < settings.target and catalogue.exists(name, settings.minimum):
            said.append("The minimum release has the option, and may need it set.")
            return Report(call, name, "removed-name", said, builder.build("unsafe"), "needs-newer-jax")
        return Report(call, name, "removed-name", said, builder.build())
    said = ["Setting it raises AttributeError: remove the call, and check what relied on it."]
    return Report(call, name, "removed-name", said, reason="no-successor")
