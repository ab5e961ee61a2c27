"""The code that inlining may change: what only the region runs, and what is being copied for it."""

from __future__ import annotations

import ast

from jaxfix.codemods.analysis.core import Analysis
from jaxfix.codemods.analysis.module import Module
from jaxfix.codemods.analysis.references import references
from jaxfix.codemods.analysis.scopes import Binding, FunctionNode
from jaxfix.codemods.analysis.values import Expr
from jaxfix.codemods.rules.nested_compute_on.derivative_rules import rule_registrations
from jaxfix.codemods.rules.nested_compute_on.members import is_member

Place = tuple[Module, ast.AST]


class Ownership:
    def __init__(self, analysis: Analysis, region: Place) -> None:
        self.analysis = analysis
        self.owned: list[Place] = [region]
        self.copied: list[Place] = []
        self.is_shared = False  # other code runs what is owned too, and must find it as it was

    def is_editable(self, expr: Expr | Binding) -> bool:
        return is_within(expr, self.owned + self.copied)

    def has_no_other_user(self, binding: Binding) -> bool:
        own = [(binding.module, statement) for statement in self.statements_of(binding)]
        return all(is_within(use, self.owned + own) for use in references(self.analysis, binding))

    def is_confined(self, binding: Binding) -> bool:
        """Whether nothing but the region can get at a binding."""
        if is_member(binding):
            return False
        if any(
            module is binding.module and node in module.ancestors(binding.statement)
            for module, node in self.copied
        ):
            return True
        return (
            not self.is_shared
            and (binding.scope.parent is not None or binding.name.startswith("_"))
            and self.has_no_other_user(binding)
        )

    def statements_of(self, binding: Binding) -> list[ast.AST]:
        """A definition with the statements that register its derivative rules."""
        statements = [binding.module.statement(rule) for rule in rule_registrations(binding)]
        return [binding.value if binding.kind == "loop" and binding.value else binding.statement, *statements]

    def own_together(self, binding: Binding) -> None:
        """Take every definition of a local name, as in `f = jax.remat(f)`, if only the region uses it."""
        family = binding.scope.table.get(binding.name, [])
        if not isinstance(binding.scope.node, FunctionNode) or {b.kind for b in family} - {"def", "assign"}:
            return
        places = [(b.module, statement) for b in family for statement in self.statements_of(b)]
        if all(is_within(use, self.owned + places) for b in family for use in references(self.analysis, b)):
            self.owned += places


def is_within(expr: Expr | Binding, places: list[Place]) -> bool:
    above = {expr.node, *expr.module.ancestors(expr.node)}
    return any(node in above for _, node in places)
