"""Names of JAX written as strings: patch targets, `getattr` and `import_module`."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from jaxfix.codemods.analysis.module import Module, last_word
from jaxfix.codemods.analysis.skim import CONVENTIONAL
from jaxfix.codemods.analysis.values import Expr
from jaxfix.codemods.editing.fix import Declined
from jaxfix.codemods.rules import catalogue
from jaxfix.codemods.rules.api_names import sites
from jaxfix.codemods.rules.api_names.reports import Report, report
from jaxfix.codemods.rules.api_names.scope import is_left_to_others, rejected_part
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

    # A project may have a subpackage of its own called jax.
    if start and (
        not catalogue.entry(name) or context.project.locate(".".join(words[: start + 1]), module.path)
    ):
        return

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
