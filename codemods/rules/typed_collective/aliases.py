"""Private names that only carry a low-level one: a re-exported `parallel`, or a variable for a primitive.

Their uses are rewritten where they stand, and they go together with the last of those.
"""

from __future__ import annotations

import ast
from typing import NamedTuple

from jaxfix.codemods.analysis.core import Analysis
from jaxfix.codemods.analysis.layout import is_jax
from jaxfix.codemods.analysis.reaching import uses_of
from jaxfix.codemods.analysis.references import outside_uses, references
from jaxfix.codemods.analysis.scopes import Binding, bindings_of, top_scope
from jaxfix.codemods.analysis.values import Expr
from jaxfix.codemods.editing.builder import FixBuilder
from jaxfix.codemods.editing.import_removal import is_exported
from jaxfix.codemods.rules.typed_collective.uses import Use, imports_behind, use_at


class Alias(NamedTuple):
    binding: Binding
    uses: tuple[Use, ...]  # all that it has, in the whole project

    def remove(self, builder: FixBuilder) -> None:
        module, node = self.binding.module, self.binding.node
        if isinstance(node, ast.alias):
            builder.drop_import(module, node)
        else:
            builder.remove_statement(module, module.statement(node))


def aliases_of(analysis: Analysis, uses: list[Use]) -> list[Alias]:
    """The aliases behind some uses that serve nothing but low-level names."""
    aliases = []
    for binding in filter(None, dict.fromkeys(_binding_behind(analysis, use.callee) for use in uses)):
        found = [_use_through(analysis, reference) for reference in references(analysis, binding)]
        if all(found) and _is_removable(analysis, binding):
            aliases.append(Alias(binding, tuple(filter(None, found))))
    return aliases + _star_import(analysis, uses)


def _star_import(analysis: Analysis, uses: list[Use]) -> list[Alias]:
    """`from jax._src.lax.parallel import *`, if nothing else is taken from it, here or by importers."""
    starred = tuple(use for use in uses if not imports_behind(analysis, use.callee))
    module = starred[0].callee.module if starred else None
    stars = top_scope(module).table.get("*", []) if module else []
    if not module or [star.imported for star in stars] != [f"{starred[0].spelling.home}.*"]:
        return []
    names = (n for n in ast.walk(module.tree) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Load))
    unbound = (Expr(module, name) for name in names if not bindings_of(module, name.id, name))
    taken = [name for name in unbound if not analysis.name(name).startswith("builtins.")]
    is_spent = len(taken) == len(starred) and not analysis.project.importers(module.path)
    return [Alias(stars[0], starred)] if is_spent else []


def _binding_behind(analysis: Analysis, callee: Expr) -> Binding | None:
    node = callee.node
    while isinstance(node, ast.Attribute):
        node = node.value
        found = analysis.bindings(callee.at(node))
        passed = []
        while (
            len(found) == 1
            and found[0].kind == "import"
            and found not in passed
            and not is_jax(found[0].imported)
        ):
            passed.append(found)
            found = analysis.imported_bindings(found[0])
        if len(found) == 1 and analysis.name(callee.at(node)).startswith("jax._src."):
            return found[0] if found[0].kind == "assign" or found[0].module is not callee.module else None
    return None


def _use_through(analysis: Analysis, reference: Expr) -> Use | None:
    parent = reference.module.parent(reference.node)
    outer = use_at(analysis, reference.at(parent)) if isinstance(parent, ast.Attribute) else None
    return use_at(analysis, reference) or outer


def _is_removable(analysis: Analysis, binding: Binding) -> bool:
    """Each import of it must go with its own uses, or it would be left to fail."""
    statement = binding.statement
    is_plain = binding.kind == "import" or (isinstance(statement, ast.Assign) and len(statement.targets) == 1)
    if not is_plain or binding.path or isinstance(binding.scope.node, ast.ClassDef):
        return False
    if any(isinstance(node, ast.Constant) for node in binding.module.occurrences(binding.name)):
        return False  # listed in `__all__`
    imports = outside_uses(analysis, binding)[1]
    return all(uses_of(imported) and not is_exported(analysis, imported) for imported in imports)
