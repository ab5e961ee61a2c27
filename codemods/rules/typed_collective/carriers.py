"""Private names that only carry a low-level one: a re-exported `parallel`, or a variable for a primitive.

Their uses are rewritten where they stand, and they go together with the last of those.
"""

from __future__ import annotations

import ast
from typing import NamedTuple

from jaxfix.codemods.analysis.evaluator import Evaluator
from jaxfix.codemods.analysis.project import is_jax
from jaxfix.codemods.analysis.references import outside_uses, references
from jaxfix.codemods.analysis.scopes import Binding, uses_of
from jaxfix.codemods.analysis.values import Expr
from jaxfix.codemods.editing.builder import FixBuilder
from jaxfix.codemods.editing.import_removal import is_exported
from jaxfix.codemods.rules.typed_collective.uses import Use, use_at

_LONGEST_RE_EXPORT = 8


class Carrier(NamedTuple):
    binding: Binding
    uses: tuple[Use, ...]  # all that it has, in the whole project

    def remove(self, builder: FixBuilder) -> None:
        module, node = self.binding.module, self.binding.node
        if isinstance(node, ast.alias):
            builder.drop_import(module, node)
        else:
            builder.remove_statement(module, module.statement(node))


def carriers_of(evaluator: Evaluator, uses: list[Use]) -> list[Carrier]:
    """The carriers behind some uses that serve nothing but low-level names."""
    carriers = []
    for binding in filter(None, dict.fromkeys(_binding_behind(evaluator, use.callee) for use in uses)):
        found = [_use_through(evaluator, reference) for reference in references(evaluator, binding)]
        if all(found) and _is_removable(evaluator, binding):
            carriers.append(Carrier(binding, tuple(filter(None, found))))
    return carriers


def _binding_behind(evaluator: Evaluator, callee: Expr) -> Binding | None:
    node = callee.node
    while isinstance(node, ast.Attribute):
        node = node.value
        found = evaluator.bindings(callee.at(node))
        for _ in range(_LONGEST_RE_EXPORT):
            if len(found) == 1 and found[0].kind == "import" and not is_jax(found[0].imported):
                found = evaluator.imported_bindings(found[0])
        if len(found) == 1 and evaluator.name(callee.at(node)).startswith("jax._src."):
            return found[0] if found[0].kind == "assign" or found[0].module is not callee.module else None
    return None


def _use_through(evaluator: Evaluator, reference: Expr) -> Use | None:
    parent = reference.module.parent(reference.node)
    outer = use_at(evaluator, reference.at(parent)) if isinstance(parent, ast.Attribute) else None
    return use_at(evaluator, reference) or outer


def _is_removable(evaluator: Evaluator, binding: Binding) -> bool:
    """Each import of it must go with its own uses, or it would be left to fail."""
    statement = binding.statement
    is_plain = binding.kind == "import" or (isinstance(statement, ast.Assign) and len(statement.targets) == 1)
    if not is_plain or binding.path or isinstance(binding.scope.node, ast.ClassDef):
        return False
    if any(isinstance(node, ast.Constant) for node in binding.module.occurrences(binding.name)):
        return False  # listed in `__all__`
    imports = outside_uses(evaluator, binding)[1]
    return all(uses_of(imported) and not is_exported(evaluator, imported) for imported in imports)
