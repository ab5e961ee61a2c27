"""Names of JAX written as strings: patch targets, `getattr` and `import_module`."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from itertools import islice

from jaxfix.codemods import catalogue
from jaxfix.codemods.analysis.module import Module
from jaxfix.codemods.analysis.skim import CONVENTIONAL
from jaxfix.codemods.analysis.values import Expr
from jaxfix.codemods.catalogue.libraries import library_of
from jaxfix.codemods.checking.context import Context
from jaxfix.codemods.checking.targets import spelled
from jaxfix.codemods.editing.fix import Declined
from jaxfix.codemods.upgrades.constructs import arguments
from jaxfix.codemods.upgrades.constructs.namings import namings, owner_of
from jaxfix.codemods.upgrades.names import sites
from jaxfix.codemods.upgrades.names.rejection import is_left_to_others, rejected_part
from jaxfix.codemods.upgrades.names.reports import Report, report
from jaxfix.codemods.upgrades.names.rewriting import Rewriter
from jaxfix.codemods.upgrades.names.successors import successor


def report_string(context: Context, module: Module, string: ast.Constant | ast.keyword) -> Iterator[Report]:
    if isinstance(string, ast.keyword):
        yield from _keyword(context, module, string)
        return
    yield from islice(_reports(context, module, string), 1)


def report_owner(context: Context, module: Module, owner: ast.expr) -> Report | None:
    """The report on `"name"` in `patch.object(owner, "name")`, if that name has a successor."""
    match module.parent(owner):
        case ast.Call(_, [first, ast.Constant(str(word)) as string, *_]) if first is owner:
            if successor(f"{context.analysis.name(Expr(module, owner))}.{word}", context.settings):
                return next(_reports(context, module, string, of_lost_owner=True), None)
    return None


def _reports(
    context: Context, module: Module, string: ast.Constant, *, of_lost_owner: bool = False
) -> Iterator[Report]:
    for name, owner, _ in namings(context, module, string):
        if owner is None:
            yield from _path(context, module, string, name)
        elif of_lost_owner or rejected_part(name, context.settings) == name:
            yield from _attribute(context, module, owner, string)


def _keyword(context: Context, module: Module, keyword: ast.keyword) -> Iterator[Report]:
    """`patch.multiple(jax, host_id=...)`."""
    call = module.parent(keyword)
    if not isinstance(call, ast.Call) or not ast.unparse(call.func).endswith("patch.multiple"):
        return
    owner = Expr(module, owner_of(call))
    holder = context.analysis.name(owner) or context.analysis.constant(owner, "")
    name = f"{holder}.{keyword.arg}"

    def edit(rewriter: Rewriter) -> None:
        new_holder, _, new = _plain_successor(rewriter).rpartition(".")
        if new_holder != holder or arguments.keyword_of(call, new):
            raise Declined("it needs a patch of its own, or has one already", "patch-needs-rework")
        rewriter.builder.rename_keyword(module, keyword, new)

    if rejected_part(name, context.settings) == name and not is_left_to_others(name):
        yield report(context, module, keyword, name, edit)


def _plain_successor(rewriter: Rewriter) -> str:
    if not rewriter.successor.to:
        raise Declined("the successor is not a plain name", "not-a-plain-name")
    return rewriter.successor.to


def _path(context: Context, module: Module, string: ast.Constant, path: str) -> Iterator[Report]:
    """`"jax.tree_map"`, or `"package.module.jnp.product"`, which reaches JAX through a module's import."""
    words = path.split(".")
    start = 0 if library_of(path) else next((i for i, word in enumerate(words) if word in CONVENTIONAL), None)
    if start is None or (start == 0 and not library_of(path)):
        return
    root = CONVENTIONAL.get(words[start], words[start])
    full = ".".join([root, *words[start + 1 :]])
    name = rejected_part(full, context.settings)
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
    attribute, holder = str(string.value), context.analysis.name(Expr(module, owner))
    name = f"{holder}.{attribute}"

    def edit(rewriter: Rewriter) -> None:
        new_holder, _, new = _plain_successor(rewriter).rpartition(".")
        if new_holder != holder:
            rewriter.builder.rename(module, owner, spelled(new_holder, context.settings))
        _replace_text(rewriter, string, attribute, new)

    if holder and not is_left_to_others(name):
        yield report(context, module, string, name, edit)


def _replace_text(rewriter: Rewriter, string: ast.Constant, old: str, new: str) -> None:
    module, text = rewriter.module, rewriter.module.text(string)
    call, word = module.enclosing(string, ast.Call), new.rpartition(".")[2]
    if call and word not in old and re.search(rf"\b{word}\(", module.text(call)):
        raise Declined("the stand-in calls the successor, and would then call itself", "patch-needs-rework")
    written = text.replace(old, new) if old in text else rewriter.builder.string(module, string, new)
    rewriter.builder.replace(module, string, written)
