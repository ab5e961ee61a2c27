"""Where a size can be edited without changing anything else.

A variable may be given another value only if every use of it in the project is one of the places that are
meant to change. Otherwise the edit is made nearer to those places.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Mapping, Sequence

from jaxfix.codemods.analysis.module import last_word
from jaxfix.codemods.analysis.references import references
from jaxfix.codemods.analysis.values import Expr, External, ProjectModule
from jaxfix.codemods.editing.fix import Declined
from jaxfix.codemods.rules.block_shape.traced import Step, Traced
from jaxfix.codemods.rules.block_shape.tracing import Tracer


class Ownership:
    def __init__(self, tracer: Tracer) -> None:
        self.tracer, self.evaluator = tracer, tracer.evaluator
        self._uses: dict[object, list[Expr]] = {}

    def uses(self, step: Step) -> list[Expr]:
        """Everything that reads what a step reads."""
        key = step.binding or last_word(step.use.node)
        if key not in self._uses:
            self._uses[key] = (
                self._attributes(key) if isinstance(key, str) else references(self.evaluator, key)
            )
            if step.binding and isinstance(step.binding.scope.node, ast.ClassDef):
                self._uses[key] += self._attributes(step.binding.name)
        return self._uses[key]

    def _attributes(self, name: str) -> list[Expr]:
        """Any object may be of the class in question, so each `.name` counts unless it is a module's."""
        project, found = self.evaluator.project, []
        modules = (project.module(path) for path in project.files if name.encode() in project.code(path))
        for module in filter(None, modules):
            for node in module.occurrences(name):
                if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Load):
                    owner = self.evaluator.value(Expr(module, node.value))
                    found += [] if isinstance(owner, External | ProjectModule) else [Expr(module, node)]
                elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
                    bindings = self.evaluator.bindings(Expr(module, node))
                    found += [Expr(module, node)] * any(
                        isinstance(b.scope.node, ast.ClassDef) for b in bindings
                    )
        return found

    def points(
        self,
        sites: Sequence[Traced],
        is_free: Callable[[Traced], bool],
        holders: Mapping[Traced, Traced] | None = None,
    ) -> dict[Traced, Traced]:
        """For each site, the expression furthest along its trail that can be replaced, or else its holder."""
        holders = holders or {}
        trails = {site: [*filter(None, [holders.get(site)]), *self.tracer.trail(site)] for site in sites}
        origins = {site: trail[-1].node for site, trail in trails.items()}
        is_settled = False
        while not is_settled:
            is_settled = True
            ours = {
                (s.use.node, origins[site]) for site in trails for point in trails[site] for s in point.route
            }
            for site, trail in trails.items():
                point = trail[-1]
                is_owned = all(
                    self._is_ours(use, origins[site], ours) for s in point.route for use in self.uses(s)
                )
                if (point.path and point != holders.get(site)) or not is_free(point) or not is_owned:
                    trail.pop()
                    is_settled = False
                if not trail:
                    raise Declined(f"`{site.expr.text}` also serves code that must keep its size")
        return {site: trail[-1] for site, trail in trails.items()}

    def _is_ours(self, use: Expr, origin: ast.expr, ours: set[tuple[ast.expr, ast.expr]]) -> bool:
        if (use.node, origin) in ours:
            return True
        parent = use.module.parent(use.node)
        if isinstance(parent, ast.Attribute):
            return parent.attr in ("dtype", "ndim", "append", "extend")
        if isinstance(parent, ast.AugAssign) and parent.target is use.node:
            return isinstance(parent.value, ast.List | ast.Tuple)
        if not isinstance(parent, ast.Subscript) or parent.value is not use.node:
            return False
        # Another member of the same tuple or dict.
        member = self.tracer.origin(Traced(use.at(parent)))
        return not member.path and member.node is not parent and origin not in ast.walk(member.node)
