"""The unplaced twins that one inlining makes, each once, and the references that it points at them."""

from __future__ import annotations

import ast

from jaxfix.codemods.analysis.scopes import Binding
from jaxfix.codemods.analysis.values import Expr
from jaxfix.codemods.editing.fix import Declined
from jaxfix.codemods.rules.nested_compute_on import naming, twins
from jaxfix.codemods.rules.nested_compute_on.drafts import Draft
from jaxfix.codemods.rules.nested_compute_on.placements import Decoration
from jaxfix.codemods.rules.nested_compute_on.regions import Region
from jaxfix.codemods.rules.nested_compute_on.territory import Territory, is_within


class Redirects:
    def __init__(self, region: Region, territory: Territory, draft: Draft) -> None:
        self.outer, self.marker, self.territory, self.draft = (
            region.placement,
            region.marker,
            territory,
            draft,
        )
        self.names: dict[ast.AST, str] = {}  # of each definition's twin
        self.claimed: set[ast.AST] = set()
        self.copied: set[ast.AST] = set()
        self.redirected: dict[ast.AST, str] = {}

    def split(self, use: Expr, binding: Binding, node: ast.FunctionDef, placing: Decoration) -> str:
        if node not in self.names:
            existing = (
                twins.forwarded_to(binding.module, node)
                if placing.decorator is node.decorator_list[-1]
                else None
            )
            self.names[node] = existing or naming.twin_name(self.draft, use, binding, "body")
            if not existing:
                twins.split_function(self.draft, binding.module, node, placing.decorator, self.names[node])
        return self.names[node]

    def named(self, use: Expr, binding: Binding, statement: ast.stmt, function: ast.expr) -> str:
        """The name of `f` in `g = compute_on(f, ...)`, which is given one if it has none beside `g`."""
        module, target = binding.module, binding.node
        receiver = f"{module.text(target.value)}." if isinstance(target, ast.Attribute) else ""
        name = module.text(function).removeprefix(receiver)
        is_beside = (
            module.text(function).startswith(receiver)
            if receiver
            else len(binding.scope.table.get(name, ())) == 1
        )
        if name.isidentifier() and name != binding.name and is_beside:
            if not self.outer.is_new:  # `f` may hold a region of our type, which hoisting would dissolve
                self.draft.builder.claim(module, statement)
            return name
        if target not in self.names:
            self.names[target] = naming.twin_name(self.draft, use, binding, "body")
            twins.split_assignment(self.draft, module, statement, function, receiver + self.names[target])
        return self.names[target]

    def claim(self, use: Expr, binding: Binding, *, must_copy: bool = False) -> None:
        """From here on, changes within a binding's statements go to them or to their copy."""
        if binding.node in self.claimed:
            return
        self.claimed.add(binding.node)
        places = [(binding.module, statement) for statement in self.territory.statements_of(binding)]
        if self.territory.is_confined(binding) and not must_copy:
            self.territory.owned += [] if is_within(use, self.territory.copied) else places
            return
        if is_within(self.marker, places):
            raise Declined("the region calls the function that it is in")
        suffix = "unplaced" if self.outer.is_new else f"on_{(self.outer.kind or 'region').rpartition('_')[2]}"
        self.names[binding.node] = naming.twin_name(self.draft, use, binding, suffix.replace(":", "_"))
        self.territory.copied += places

    def use_copy(self, use: Expr, binding: Binding) -> None:
        """Point a reference at the copy of a definition, unless nothing in that has changed."""
        module, name = binding.module, self.names.get(binding.node)
        statements = [s for s in self.territory.statements_of(binding) if isinstance(s, ast.stmt)]
        is_recursive = is_within(use, [(module, statement) for statement in statements])
        if name and (
            is_recursive or any(self.draft.touches(module, module.lines_span(s)) for s in statements)
        ):
            self.use_twin(use, binding, name)
            if binding.node not in self.copied:
                self.copied.add(binding.node)
                twins.copy_binding(self.draft, binding, statements, name)

    def use_twin(self, use: Expr, binding: Binding, name: str) -> None:
        if use.node not in self.redirected:
            self.redirected[use.node] = name
            naming.redirect(self.draft, use, binding, name)
        elif self.redirected[use.node] != name:
            raise Declined(f"{use.text} means different functions in different calls")
