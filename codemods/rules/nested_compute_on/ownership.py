"""The code that inlining may change: what only the region runs, and what is being copied for it."""

from __future__ import annotations

import ast

from jaxfix.codemods.analysis.contexts import call_sites
from jaxfix.codemods.analysis.core import Analysis
from jaxfix.codemods.analysis.module import contains, last_word
from jaxfix.codemods.analysis.references import references
from jaxfix.codemods.analysis.scopes import Binding, FunctionNode
from jaxfix.codemods.analysis.users import Place
from jaxfix.codemods.analysis.values import Expr
from jaxfix.codemods.rules.nested_compute_on.call_graph import Body
from jaxfix.codemods.rules.nested_compute_on.derivative_rules import rule_registrations
from jaxfix.codemods.rules.nested_compute_on.members import is_member


class Ownership:
    def __init__(self, analysis: Analysis, region: Place) -> None:
        self.analysis = analysis
        self.owned: list[Place] = [region]
        self.copied: list[Place] = []

    def is_editable(self, expr: Expr | Binding) -> bool:
        return is_within(expr, self.owned + self.copied)

    def has_no_other_user(self, binding: Binding) -> bool:
        own = [(binding.module, statement) for statement in self.defining(binding)]
        return all(is_within(use, self.owned + own) for use in references(self.analysis, binding))

    def is_confined(self, binding: Binding) -> bool:
        """Whether nothing but the region can get at a binding."""
        if is_member(binding):
            return False
        if any(node in binding.module.ancestors(binding.statement) for _, node in self.copied):
            return True
        is_hidden = binding.scope.parent is not None or binding.name.startswith("_")
        return is_hidden and self.has_no_other_user(binding)

    def defining(self, binding: Binding) -> list[ast.AST]:
        """A definition with the statements that register its derivative rules."""
        statements = [binding.module.statement(rule) for rule in rule_registrations(binding)]
        return [binding.value if binding.kind == "loop" and binding.value else binding.statement, *statements]

    def own_together(self, binding: Binding) -> None:
        """Take every definition of a local name, as in `f = jax.remat(f)`, if only the region uses it."""
        family = binding.scope.table.get(binding.name, [])
        if not isinstance(binding.scope.node, FunctionNode) or {b.kind for b in family} - {"def", "assign"}:
            return
        places = [(b.module, statement) for b in family for statement in self.defining(b)]
        if all(is_within(use, self.owned + places) for b in family for use in references(self.analysis, b)):
            self.owned += places


def other_user(analysis: Analysis, region: Place, bodies: list[Body]) -> Expr | None:
    """A call of one of some functions from outside them and the region. An `init` only makes weights."""
    places = [region, *((body.module, body.node) for body in bodies)]
    functions = ((module, node) for module, node in places[1:] if isinstance(node, FunctionNode))
    sites = (site for found in functions for site in call_sites(analysis, *found, handed=True))
    others = (site for site in sites if not is_within(site, places))
    return next((s for s in others if not last_word(getattr(s.node, "func", s.node)).endswith("init")), None)


def is_private(region: Place, body: Body) -> bool:
    """Whether other projects cannot get at a function by name."""
    top = next(node for node in body.module.tree.body if contains(body.module, node, body.node))
    return getattr(top, "name", "").startswith("_") or (
        body.module is region[0]
        and contains(body.module, top, region[1])
        and not isinstance(top, ast.ClassDef)
    )


def is_within(expr: Expr | Binding, places: list[Place]) -> bool:
    above = {expr.node, *expr.module.ancestors(expr.node)}
    return any(node in above for _, node in places)
