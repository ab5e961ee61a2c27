"""Configuration options: those that have gone, and those reached through the old `FLAGS` object."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from jaxfix.codemods import catalogue
from jaxfix.codemods.analysis.module import Module
from jaxfix.codemods.analysis.references import uses_of_names
from jaxfix.codemods.analysis.values import Expr
from jaxfix.codemods.checking.context import Context
from jaxfix.codemods.editing import syntax
from jaxfix.codemods.editing.fix import Declined
from jaxfix.codemods.upgrades.constructs.arguments import assigned_uses
from jaxfix.codemods.upgrades.names import tables, templates
from jaxfix.codemods.upgrades.names.filters import OPTION_SETTERS
from jaxfix.codemods.upgrades.names.reports import Report, report
from jaxfix.codemods.upgrades.names.scope import fate, is_rejected
from jaxfix.codemods.upgrades.names.sites import Use, is_read
from jaxfix.codemods.upgrades.names.tables import Replacement
from jaxfix.codemods.upgrades.names.templates import Rewriter

FLAGS = ("jax.config.FLAGS", "jax.config.flags.FLAGS")


def report_flag(context: Context, module: Module, use: Use) -> Report:
    """A use of `FLAGS.option`, or of `FLAGS` itself."""
    if use.name not in FLAGS:
        return report(
            context, module, use.node, use.name, lambda rewriter: _flag(rewriter, use.node, use.name)
        )
    readers = _readers_of_alias(context, module, use.node)

    def edit(rewriter: Rewriter) -> None:
        if all(is_read(node) and node.attr in tables.attribute_options() for node in readers or ()):
            rewriter.rewrite(use.node)
        else:
            for node in readers or ():
                _flag(rewriter, node, node.attr)
            rewriter.builder.remove_statement(module, module.statement(use.node))

    whole = None if readers is None else Replacement(("jax.config",))
    return report(context, module, use.node, use.name, edit, whole)


def _flag(rewriter: Rewriter, node: ast.expr, name: str) -> None:
    module, builder = rewriter.module, rewriter.builder
    statement, option = module.parent(node), name.rpartition(".")[2]
    config, quoted = builder.spell(module, node, "jax:config"), builder.string(module, node, option)
    if is_read(node):
        is_attribute = option in tables.attribute_options()
        builder.replace(module, node, f"{config}.{option}" if is_attribute else f"{config}.values[{quoted}]")
    elif isinstance(statement, ast.Assign) and statement.targets == [node]:
        value = (
            syntax.operand_text(module, statement.value) if isinstance(statement.value, ast.Tuple) else None
        )
        builder.replace(
            module, statement, f"{config}.update({quoted}, {value or module.text(statement.value)})"
        )
    else:
        raise Declined("set the option with jax.config.update")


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
    is_plain = all(is_read(reader) and reader.attr in tables.attribute_options() for reader in found)
    return found if uses is not None and (is_plain or all(use.module is module for use in uses)) else None


def report_options(context: Context, module: Module) -> Iterator[Report]:
    """`jax.config.update("option", value)` raises for an option that has gone."""
    target = context.settings.target
    for use in uses_of_names(context.analysis, module, OPTION_SETTERS):
        call = module.parent(use.node)
        if isinstance(call, ast.Call) and call.func is use.node and len(call.args) == 2:
            option = context.analysis.constant(use.at(call.args[0]))
            name = f"jax.config.{option}"
            if catalogue.entry(name) and is_rejected(name, target):
                yield _option(context, module, call, option, fate(name, target))


def _option(context: Context, module: Module, call: ast.Call, option: str, opening: str) -> Report:
    value = context.analysis.constant(Expr(module, call.args[1]))
    arguments, statement = tables.options().get(option, {}).get(str(value)), module.parent(call)
    builder, settings = context.builder(), context.settings
    if arguments:
        new = "jax.config." + arguments.split('"')[1]
        if all(catalogue.exists(new, release) for release in (settings.minimum, settings.target)):
            text = templates.fill(builder, module, call, arguments, settings.target)
            builder.replace_span(module, module.start(call.args[0]), module.span(call.args[1])[1], text)
            return Report(call, f"{opening} The fix sets {new}.", builder.build(), has_successor=True)
    elif arguments == "" and isinstance(statement, ast.Expr):
        builder.remove_statement(module, statement)
        is_needed = settings.minimum < settings.target and catalogue.exists(
            f"jax.config.{option}", settings.minimum
        )
        doubt = " The minimum release has the option, and may need it set." if is_needed else ""
        message = f"{opening} JAX now always behaves so, and the fix deletes the call.{doubt}"
        return Report(call, message, builder.build("unsafe" if is_needed else "safe"))
    return Report(
        call, f"{opening} Setting it raises AttributeError: remove the call, and check what relied on it."
    )
