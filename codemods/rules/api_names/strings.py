"""Names of JAX written as strings: patch targets, `getattr`, `import_module` and configuration options."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from jaxfix.codemods.analysis.module import Module, last_word
from jaxfix.codemods.analysis.references import uses_of_names
from jaxfix.codemods.analysis.skim import CONVENTIONAL
from jaxfix.codemods.analysis.values import Expr
from jaxfix.codemods.editing.fix import Declined
from jaxfix.codemods.rules import catalogue
from jaxfix.codemods.rules.api_names import sites, tables, templates
from jaxfix.codemods.rules.api_names.filters import OPTION_SETTERS
from jaxfix.codemods.rules.api_names.reports import Report, report
from jaxfix.codemods.rules.api_names.scope import fate, is_left_to_others, is_rejected, rejected_part
from jaxfix.codemods.rules.api_names.successors import spelled
from jaxfix.codemods.rules.api_names.templates import Rewriter
from jaxfix.codemods.rules.context import Context

_TAKES_PATH = re.compile(r"(^|\.)(patch|import_module)$|monkeypatch\.(setattr|delattr)$")
_TAKES_OWNER = re.compile(
    r"(^|\.)patch\.object$|monkeypatch\.(setattr|delattr)$|mocker\.spy$|^builtins\.getattr$"
)


def report_string(context: Context, module: Module, string: ast.Constant) -> Iterator[Report]:
    holder = module.parent(string)
    call = module.parent(holder) if isinstance(holder, ast.keyword) else holder
    if not isinstance(call, ast.Call) or not isinstance(string.value, str):
        return
    if any(keyword.arg in ("create", "raising") for keyword in call.keywords):
        return  # its author knows that the name may be missing
    function = context.evaluator.name(Expr(module, call.func)) or ast.unparse(call.func)
    keyword = getattr(holder, "arg", None)
    if _TAKES_PATH.search(function) and (call.args[:1] == [string] or keyword == "target"):
        yield from _path(context, module, string, string.value)
    elif _TAKES_OWNER.search(function) and (call.args[1:2] == [string] or keyword == "attribute"):
        has_default = last_word(call.func) == "getattr" and len(call.args) > 2
        for owner in () if has_default else call.args[:1]:
            yield from _attribute(context, module, owner, string)


def _plain_successor(rewriter: Rewriter) -> str:
    if not rewriter.replacement.to or rewriter.replacement.add:
        raise Declined("the successor is not a plain name")
    return rewriter.replacement.to[0]


def _path(context: Context, module: Module, string: ast.Constant, path: str) -> Iterator[Report]:
    """`"jax.tree_map"`, or `"package.module.jnp.product"`, which reaches JAX through a module's import."""
    words = path.split(".")
    start = (
        0 if words[0] == "jaxlib" else next((i for i, word in enumerate(words) if word in CONVENTIONAL), None)
    )
    if start is None or (start == 0 and words[0] not in ("jax", "jaxlib")):
        return
    root = CONVENTIONAL.get(words[start], words[start])
    full = ".".join([root, *words[start + 1 :]])
    name = rejected_part(full, context.settings.target)
    while name and name != full and sites.has_member(name, word := full[len(name) + 1 :].partition(".")[0]):
        name = f"{name}.{word}"

    def edit(rewriter: Rewriter) -> None:
        new = _plain_successor(rewriter) + full[len(name) :]
        if start and new.startswith(f"{root}."):
            new = ".".join(words[: start + 1]) + new[len(root) :]
        _replace_text(rewriter, string, path, new)

    if name and not is_left_to_others(name):
        yield report(context, module, string, name, edit)


def _attribute(context: Context, module: Module, owner: ast.expr, string: ast.Constant) -> Iterator[Report]:
    attribute, holder = str(string.value), context.evaluator.name(Expr(module, owner))
    name = f"{holder}.{attribute}"

    def edit(rewriter: Rewriter) -> None:
        new_holder, _, new = _plain_successor(rewriter).rpartition(".")
        if new_holder != holder:
            rewriter.builder.rename(module, owner, spelled(new_holder, context.settings.target))
        _replace_text(rewriter, string, attribute, new)

    if holder and rejected_part(name, context.settings.target) == name and not is_left_to_others(name):
        yield report(context, module, string, name, edit)


def _replace_text(rewriter: Rewriter, string: ast.Constant, old: str, new: str) -> None:
    module, text = rewriter.module, rewriter.module.text(string)
    written = text.replace(old, new) if old in text else rewriter.builder.string(module, string, new)
    rewriter.builder.replace(module, string, written)


def report_options(context: Context, module: Module) -> Iterator[Report]:
    """`jax.config.update("option", value)` raises for an option that has gone."""
    target = context.settings.target
    for use in uses_of_names(context.evaluator, module, OPTION_SETTERS):
        call = module.parent(use.node)
        if isinstance(call, ast.Call) and call.func is use.node and len(call.args) == 2:
            option = context.evaluator.constant(use.at(call.args[0]))
            name = f"jax.config.{option}"
            if catalogue.entry(name) and is_rejected(name, target):
                yield _option(context, module, call, option, fate(name, target))


def _option(context: Context, module: Module, call: ast.Call, option: str, opening: str) -> Report:
    value = context.evaluator.constant(Expr(module, call.args[1]))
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
