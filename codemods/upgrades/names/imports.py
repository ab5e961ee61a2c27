"""Imports that fail or warn, and the uses of what they bind."""

from __future__ import annotations

import ast
import builtins
import os
import re
from collections.abc import Callable, Iterator

from jaxfix.codemods import catalogue
from jaxfix.codemods.analysis.module import Module
from jaxfix.codemods.analysis.patches import patches_of
from jaxfix.codemods.analysis.reaching import reaching, uses_of
from jaxfix.codemods.analysis.references import binding_of, references
from jaxfix.codemods.analysis.scopes import Binding, bindings_of
from jaxfix.codemods.analysis.values import Expr
from jaxfix.codemods.catalogue.libraries import library_of
from jaxfix.codemods.checking.context import Context
from jaxfix.codemods.checking.targets import importable, target_for
from jaxfix.codemods.editing.fix import Declined
from jaxfix.codemods.editing.import_removal import is_exported
from jaxfix.codemods.upgrades.constructs.drop_ins import add_drop_in
from jaxfix.codemods.upgrades.names import options, sites, strings
from jaxfix.codemods.upgrades.names.rejection import is_left_to_others, rejected_part
from jaxfix.codemods.upgrades.names.reports import Report, report, rule_of
from jaxfix.codemods.upgrades.names.rewriting import Rewriter
from jaxfix.codemods.upgrades.names.sites import Use
from jaxfix.codemods.upgrades.names.successors import Successor, successor
from jaxfix.codemods.upgrades.recipes.writing import Risk


def report_use(context: Context, module: Module, use: Use, imported_at: ast.alias | None = None) -> Report:
    def edit(rewriter: Rewriter) -> None:
        if not sites.is_read(use.node) and not sites.is_mocked(context, module, use):
            raise Declined("it is assigned to or deleted here", "assigned")
        rewriter.rewrite(use.node)
        if imported_at and rewriter.successor.to and not sites.is_plain_import(module, imported_at):
            _move_patches(rewriter, imported_at)

    if not successor(use.name, context.settings) and (
        patched := strings.report_owner(context, module, use.node)
    ):
        return patched
    if use.name.startswith(options.FLAGS):
        return options.report_flag(context, module, use)
    return report(context, module, use.node, use.name, edit)._replace(imported_at=imported_at)


def _move_patches(rewriter: Rewriter, alias: ast.alias) -> None:
    """`patch("app.xla_bridge.get_backend")` goes through an import that the fix leaves unused."""
    project, binding = rewriter.context.project, binding_of(rewriter.module, alias)
    for patch in patches_of(project, binding) if binding else ():
        is_member = binding and patch.member and binding.imported + patch.member == rewriter.old
        if (
            is_member
            and (test := project.module(patch.path))
            and re.fullmatch(rb"[\w.]+", test.code[slice(*patch.span)])
        ):
            rewriter.builder.replace_span(test, *patch.span, rewriter.successor.to)


class Import:
    def __init__(self, context: Context, module: Module, alias: ast.alias) -> None:
        self.context, self.module, self.alias = context, module, alias
        self.name = sites.loaded_by(module, alias)[1]
        is_sound = not rejected_part(self.name, context.settings)  # only the way it is imported is wrong
        self.whole = Successor(self.name) if is_sound else successor(self.name, context.settings)

    def reports(self) -> Iterator[Report]:
        binding = binding_of(self.module, self.alias)
        if self.alias.name == "*" or binding is None:
            yield self._report(self._move_star)
        elif sites.is_plain_import(self.module, self.alias):
            yield from self._plain()
        else:
            yield from self._bound(binding)

    def _report(self, edit: Callable[[Rewriter], None]) -> Report:
        return report(self.context, self.module, self.alias, self.name, edit, self.whole)

    def _move_star(self, rewriter: Rewriter) -> None:
        new = rewriter.successor.to
        if not importable(new, self.context.settings):
            raise Declined("that is not a module", "not-a-plain-name")
        rewriter.builder.replace(self.module, self.module.statement(self.alias), f"from {new} import *")

    def _plain(self) -> Iterator[Report]:
        """The uses of `import jax.a.b` spell the whole name, and the import goes with the last of them."""
        chain = (
            node
            for node in self.module.occurrences(self.name.rpartition(".")[2])
            if isinstance(node, ast.Attribute)
        )
        is_used = any(ast.unparse(node) == self.name for node in chain)
        if not is_used or not rejected_part(self.name, self.context.settings):
            yield self._unused()

    def _unused(self) -> Report:
        builder = self.context.builder()
        builder.drop_import(self.module, self.alias)
        said = ["The fix removes the import, which is not needed."]
        return Report(self.alias, self.name, rule_of(self.name, self.whole), said, builder.build())

    def _bound(self, binding: Binding) -> Iterator[Report]:
        uses = [sites.widen(self.module, Use(read, self.name)) for read in uses_of(binding)]
        members = [use for use in uses if use.name != self.name and not is_left_to_others(use.name)]
        bare = [use.node for use in uses if use.name == self.name]
        if self.whole and self.whole.helper and self.module.parent(binding.statement) is self.module.tree:
            yield (
                self._report(lambda rewriter: self._define(rewriter, binding))
                if uses or self._is_shared(binding)
                else self._unused()
            )
            return
        if self.whole and not self.whole.to:  # an expression: each use is rewritten on its own
            members, bare = uses, []
        elif not self.whole:  # `patch.object(module, "name")` is a use of the member
            owners = [node for node in bare if strings.report_owner(self.context, self.module, node)]
            members += [Use(node, self.name) for node in owners]
            bare = [node for node in bare if node not in owners]
        apart = [use for use in members if not self._follows(use)]
        for use in apart:
            if not self.context.is_guarded(self.module, use.node, use.name):
                yield report_use(self.context, self.module, use, self.alias)
        if bare or len(apart) < len(members):
            yield self._report(
                lambda rewriter: self._move(rewriter, binding, bare, is_whole=len(bare) == len(uses))
            )
        elif not uses and (self._is_shared(binding) or self._is_among_exports(binding)):
            yield self._report(lambda rewriter: self._rebind(rewriter, binding))
        elif not uses:
            yield self._unused()

    def _define(self, rewriter: Rewriter, binding: Binding) -> None:
        rewriter.builder.drop_import(self.module, self.alias)
        add_drop_in(rewriter.builder, self.module, self.alias, rewriter.successor.helper, binding.name)
        rewriter.recipes.append(recipe := rewriter.successor.recipes[0])
        rewriter.risks += [Risk(recipe.reason or "behaviour-differs", "")] * recipe.unsafe

    def _follows(self, use: Use) -> bool:
        """Whether a member is right once the import has moved."""
        if not (self.whole and self.whole.to):
            return False
        moved, own = self.whole.to + use.name[len(self.name) :], successor(use.name, self.context.settings)
        if not catalogue.was_module(self.name) or self.whole.to == self.name:
            return True  # the next pass sees to the members of a class, or of the configuration object
        if own is None:
            return bool(catalogue.exists(moved, target_for(moved, self.context.settings).minimum))
        return own.to == moved and not own.recipes

    def _move(self, rewriter: Rewriter, binding: Binding, bare: list[ast.expr], *, is_whole: bool) -> None:
        new, alias = rewriter.successor.to, self.alias
        keeps_name = bool(alias.asname) or new == self.name or not is_whole or new.endswith(f".{alias.name}")
        is_plain = bool(new) and not any(rewriter.needs_recipe(Expr(self.module, node)) for node in bare)
        is_alone = all(len(reaching(self.module, binding.name, node)) == 1 for node in bare)
        if not (is_plain and keeps_name) and is_alone and is_whole and not self._is_shared(binding):
            rewriter.builder.drop_import(self.module, alias)
            word = self._import_by_name(rewriter, bare) if is_plain and new != "jax.Array" else ""
        else:
            self._rebind(rewriter, binding)
            word = binding.name
        for node in bare:
            rewriter.rewrite(node, word)

    def _rebind(self, rewriter: Rewriter, binding: Binding) -> None:
        """Bind the same local name to the successor."""
        source, _, name = rewriter.successor.to.rpartition(".")
        if not self._can_import_from(source):
            raise Declined(
                "other code relies on this import, and the successor is no plain name", "import-shared"
            )
        rewriter.builder.move_import(self.module, self.alias, source, name)
        for use in references(self.context.analysis, binding) if rewriter.successor.recipes else ():
            if use.module is not self.module and rewriter.needs_recipe(use):
                where = self.context.where(use.module, use.node)
                rewriter.risks.append(Risk("import-shared", f"At {where} it needs more than another name."))

    def _can_import_from(self, source: str) -> bool:
        return bool(source) and (not library_of(source) or bool(importable(source, self.context.settings)))

    def _import_by_name(self, rewriter: Rewriter, reads: list[ast.expr]) -> str:
        """Import the successor under its own name, as the old one was, if that name is free."""
        new = rewriter.successor.to
        source, _, word = new.rpartition(".")
        taken = [other for read in reads for other in bindings_of(self.module, word, read)]
        spelled = any(isinstance(node, ast.Name) for node in self.module.occurrences(word))
        if taken or spelled or not self._can_import_from(source) or hasattr(builtins, word):
            return ""
        rewriter.builder.add_import(self.module, self.alias, source, word)
        return word

    def _is_among_exports(self, binding: Binding) -> bool:
        """Whether the module only passes on other names of that origin, as it may this one to its users."""
        if binding.scope.parent or not (self.whole and self.whole.to):
            return False
        origin = getattr(binding.statement, "module", None)
        imports = (s for s in self.module.tree.body if isinstance(s, ast.ImportFrom) and s.module == origin)
        others = (binding_of(self.module, alias) for statement in imports for alias in statement.names)
        return any(b and not uses_of(b) and is_exported(self.context.analysis, b) for b in others)

    def _is_shared(self, binding: Binding) -> bool:
        """Whether code elsewhere may reach the import by its name, if only to patch it."""
        if binding.scope.parent:
            return isinstance(binding.scope.node, ast.ClassDef)
        is_package = os.path.basename(self.module.path).startswith("__init__.")
        is_patched = any(patches_of(self.context.project, binding))
        return is_package or is_patched or is_exported(self.context.analysis, binding)
