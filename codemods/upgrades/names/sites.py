"""Where a module spells a name that the target rejects."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from jaxfix.codemods import catalogue
from jaxfix.codemods.analysis.module import Module
from jaxfix.codemods.analysis.references import binding_of
from jaxfix.codemods.analysis.scopes import bindings_of
from jaxfix.codemods.analysis.skim import skim_of
from jaxfix.codemods.analysis.values import Expr, Function
from jaxfix.codemods.catalogue.libraries import JAX, library_of
from jaxfix.codemods.checking.context import Context
from jaxfix.codemods.checking.targets import exists
from jaxfix.codemods.editing.import_adding import source_of
from jaxfix.codemods.upgrades.names import tables
from jaxfix.codemods.upgrades.names.filters import is_lost_module, lost_modules, rejected_names
from jaxfix.codemods.upgrades.names.rejection import is_left_to_others, rejected_part
from jaxfix.codemods.upgrades.names.successors import successor
from jaxfix.codemods.upgrades.recipes import loading


class Use(NamedTuple):
    node: ast.expr
    name: str


class Sites(NamedTuple):
    imports: list[ast.alias]  # those that fail or warn, whatever is done with what they bind
    uses: list[Use]  # expressions that start from something sound and reach a rejected name
    strings: list[ast.Constant | ast.keyword]  # the keywords are for `patch.multiple`


def find(context: Context, module: Module) -> Sites:
    settings, skim = context.settings, skim_of(context.project, module.path)
    parts = {rejected_part(name, settings) for name in rejected_names(skim, settings)} | lost_modules(
        skim, settings
    )
    words = sorted({part.rpartition(".")[2] for part in parts})
    nodes = list(dict.fromkeys(node for word in words for node in module.occurrences(word)))
    aliases = [
        alias for node in nodes for alias in (node.names if isinstance(node, ast.ImportFrom) else [node])
    ]
    imports = [
        a
        for a in dict.fromkeys(aliases)
        if isinstance(a, ast.alias) and _is_rejected_import(context, module, a)
    ]
    uses = [use for node in nodes if isinstance(node, ast.expr) for use in _use_at(context, module, node)]
    # A file that assigns to a name of JAX has put it back for itself.
    written = (use for use in uses if not is_read(use.node) and not use.name.startswith("jax.config."))
    restored = {use.name for use in written if not is_mocked(context, module, use)}
    uses = [
        use
        for use in uses
        if use.name not in restored and not is_expected_to_raise(module, use.node, "AttributeError")
    ]
    return Sites(imports, uses, [node for node in nodes if isinstance(node, ast.Constant | ast.keyword)])


def is_mocked(context: Context, module: Module, use: Use) -> bool:
    """`jax.host_count = lambda: 4` must follow the code under test. A shim would lead to the new name."""
    settings, statement = context.settings, module.parent(use.node)
    found = successor(use.name, settings)
    if not (found and found.to and isinstance(statement, ast.Assign)):
        return False
    value = context.analysis.value(Expr(module, statement.value))
    source = value.module.text(value.node) if isinstance(value, Function) else module.text(statement.value)
    is_shim = context.analysis.name(value) not in ("", use.name) or found.to.rpartition(".")[2] in source
    return bool(exists(use.name, settings)) and not is_shim


def is_read(node: ast.expr) -> bool:
    return isinstance(getattr(node, "ctx", ast.Load()), ast.Load)


def loaded_by(module: Module, alias: ast.alias) -> tuple[str, str]:
    """The module that an import loads, and the dotted name that it reaches."""
    statement = module.statement(alias)
    if not isinstance(statement, ast.ImportFrom):
        return alias.name, alias.name
    source = source_of(statement)
    return source, source if alias.name == "*" else f"{source}.{alias.name}"


def _is_rejected_import(context: Context, module: Module, alias: ast.alias) -> bool:
    settings, (source, name) = context.settings, loaded_by(module, alias)
    return bool(rejected_part(name, settings) or is_lost_module(source, settings)) and not is_left_to_others(
        name
    )


def _use_at(context: Context, module: Module, node: ast.expr) -> Iterator[Use]:
    analysis, settings = context.analysis, context.settings
    if isinstance(node, ast.Attribute) and _may_be_module(module, node.value):
        owner = analysis.name(Expr(module, node.value))
        name = f"{owner}.{node.attr}" if owner and not _is_lost_import(context, module, node.value) else ""
    elif isinstance(node, ast.Name) and is_read(node) and not bindings_of(module, node.id, node):
        name = analysis.name(Expr(module, node))  # through a star import
        name = name if catalogue.entry(name) and name.endswith(f".{node.id}") else ""
    else:
        return
    if name and rejected_part(name, settings) == name:
        use = widen(module, Use(node, name))
        member = getattr(module.parent(use.node), "attr", "")
        if not is_left_to_others(f"{use.name}.{member}" if member else use.name):
            yield use


def _may_be_module(module: Module, node: ast.expr) -> bool:
    """A cheap test that spares evaluating every `x.name`, which may parse other files."""
    while isinstance(node, ast.Attribute):
        node = node.value
    if not isinstance(node, ast.Name):
        return False
    bindings = bindings_of(module, node.id, node)
    return not bindings or any(
        binding.kind == "import" or isinstance(binding.value, ast.Name | ast.Attribute)
        for binding in bindings
    )


def _is_lost_import(context: Context, module: Module, node: ast.expr) -> bool:
    """The uses of such an import are dealt with together with it."""
    aliases = (b.node for b in bindings_of(module, node.id, node)) if isinstance(node, ast.Name) else ()
    return any(
        isinstance(alias, ast.alias)
        and not is_plain_import(module, alias)
        and _is_rejected_import(context, module, alias)
        for alias in aliases
    )


def is_plain_import(module: Module, alias: ast.alias) -> bool:
    """`import a.b`, which binds only `a`."""
    binding = binding_of(module, alias)
    return binding is not None and isinstance(binding.statement, ast.Import) and not alias.asname


def widen(module: Module, use: Use) -> Use:
    """Take in the attributes that follow, as long as they are members of a namespace."""
    while isinstance(parent := module.parent(use.node), ast.Attribute) and has_member(use.name, parent.attr):
        use = Use(parent, f"{use.name}.{parent.attr}")
    return use


@cache
def has_member(name: str, attribute: str) -> bool:
    member, library = f"{name}.{attribute}", library_of(name) or JAX
    table = tables.renames(library).keys() | loading.by_name(library, "successors").keys()
    is_listed = member in table or f"{name}.*" in table or f"{member}.*" in table or catalogue.entry(member)
    return bool(is_listed) or (catalogue.was_module(name) and not attribute.startswith("__"))


def is_expected_to_raise(module: Module, node: ast.expr, errors: str) -> bool:
    """`with pytest.raises(error): old(...)` tests the very failure that a fix would take away."""
    statement = module.statement(node)
    block, value = module.parent(statement), getattr(statement, "value", None)
    if (
        not isinstance(block, ast.With)
        or len(block.body) > 1
        or node not in (value, getattr(value, "func", None))
    ):
        return False
    expected = " ".join(module.text(item.context_expr) for item in block.items)
    return bool(re.search(rf"([rR]aises|[wW]arns)\w*\(\(?({errors}|DeprecationWarning)", expected))
