"""Inlining where a library or a table calls the functions on the way, so that no call can be redirected.

Those functions are changed where they stand. If other code runs them too, they ask a flag that the region
sets. The flag is a `jax.make_user_context`, since `jit` must not reuse a trace made for the other answer.
"""

from __future__ import annotations

import ast
from functools import partial

from jaxfix.codemods.analysis.contexts import call_sites
from jaxfix.codemods.analysis.module import Module, contains, last_word
from jaxfix.codemods.analysis.values import Expr
from jaxfix.codemods.editing.builder import FixBuilder
from jaxfix.codemods.editing.fix import Declined
from jaxfix.codemods.editing.slices import start_with_comments
from jaxfix.codemods.editing.transformers import WrapInWith
from jaxfix.codemods.rules.nested_compute_on.arrays import Arrays
from jaxfix.codemods.rules.nested_compute_on.call_graph import Body
from jaxfix.codemods.rules.nested_compute_on.flags import flag_asked_at, flags_set_at
from jaxfix.codemods.rules.nested_compute_on.inline import NO_CALL_SITE, Inliner
from jaxfix.codemods.rules.nested_compute_on.nestings import Nesting

_FLAG = "# Set while an outer compute_on region is traced: regions do not nest.\n{} = {}(False)\n\n\n"


class InPlace(Inliner):
    def __init__(self, arrays: Arrays, builder: FixBuilder, nesting: Nesting) -> None:
        super().__init__(arrays, builder, [nesting])
        if nesting.edge.placements or nesting.body is None or nesting.edge.callee is None:
            raise Declined(*NO_CALL_SITE)
        self.in_place = self.search.bodies_below(nesting.edge)
        self.ownership.owned += [(body.module, body.node) for body in self.in_place]

    def other_user(self) -> Expr | None:
        """A call from outside the region. An `init` only makes weights."""
        functions = ((b.module, b.node) for b in self.in_place if not isinstance(b.node, ast.With))
        sites = (site for found in functions for site in call_sites(self.analysis, *found, handed=True))
        others = (site for site in sites if not self.ownership.is_editable(site))
        return next(
            (s for s in others if not last_word(getattr(s.node, "func", s.node)).endswith("init")), None
        )

    def for_all(self) -> None:
        self.enter(self.nesting.body)
        self.variants.write()

    def under_a_flag(self) -> None:
        site, builder, body = self.nesting.edge.site, self.builder, self.nesting.body
        edges = [edge for below in self.in_place for edge in self.search.nesting_edges(below)]
        is_deferred = any(edge.is_rule for edge in (self.nesting.edge, *edges))  # past the end of the block
        if not self.outer.is_new or is_deferred or body is None or isinstance(body.node, ast.Lambda):
            raise Declined(*NO_CALL_SITE)
        self.ownership.is_shared = True
        self.for_all()
        flags = {flag for edge in edges if (flag := flag_asked_at(self.analysis, edge.site))}
        if uses := [
            use for below in dict.fromkeys(b.node for b in self.in_place) for use in self._changed(below)
        ]:
            flags.add(flag := self._new_flag(self.nesting.path[-1].callee or self.in_place[-1]))
            for module, use in dict.fromkeys(uses):
                test = f"{self._spelled(module, use, *flag)}.value"
                builder.rewrite(module, module.span(use), partial(_either, test, module.text(use)))
        unset = sorted(flags - flags_set_at(self.analysis, site))
        managers = [f"{self._spelled(site.module, site.node, *flag)}(True)" for flag in unset]
        builder.transform(site.module, [site.module.statement(site.node)], WrapInWith(*managers))

    def _changed(self, function: ast.AST) -> list[tuple[Module, ast.expr]]:
        module = next(body.module for body in self.in_place if body.node is function)
        uses = [use for use in self.variants.redirected if contains(module, function, use)]
        if not self.variants.changes_only(module, function, uses):
            raise Declined(*NO_CALL_SITE)
        return [(module, use) for use in uses]

    def _new_flag(self, inner: Body) -> tuple[str, str]:
        """It stands above the inner function, whose module all the others load already."""
        module, outer = inner.module, self.nesting.region.module
        if outer is not module and module.path in self.context.project.importers(outer.path):
            raise Declined("the two modules would import each other", reason="cannot-import")
        statement = next(
            node for node in (inner.node, *module.ancestors(inner.node)) if node in module.tree.body
        )
        assert isinstance(statement, ast.stmt)
        name = self.builder.fresh_name(module, "in_outer_region")
        make = self.builder.spell(module, statement, "jax.make_user_context")
        self.builder.insert(module, start_with_comments(module, statement), _FLAG.format(name, make))
        return module.path, name

    def _spelled(self, module: Module, at: ast.AST, path: str, name: str) -> str:
        if module.path == path:
            return name
        if (source := self.context.project.module_name(path, module.path)) is None:
            raise Declined("the inner function's module cannot be imported", reason="cannot-import")
        return self.builder.spell(module, at, f"{source}:{name}")


def _either(test: str, placed: str, unplaced: str) -> str:
    unplaced = f"({unplaced})" if unplaced.startswith("lambda") else unplaced
    return f"({unplaced} if {test} else {placed})"
