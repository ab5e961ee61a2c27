"""The regions that a run or a log shows JAX to have refused."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from functools import cached_property

from jaxfix.codemods.analysis.facts import Site
from jaxfix.codemods.analysis.values import Expr
from jaxfix.codemods.rules.nested_compute_on.call_graph import Body, CallGraph, Edge
from jaxfix.codemods.rules.nested_compute_on.placements import NEW_FORM_ADDED, refusals


class Failures:
    """The old form raises on entry, so its stack runs through the nested call.

    The new form raises at lowering, so its stack ends at the call of the outer function, or above that.
    """

    def __init__(self, graph: CallGraph) -> None:
        self.graph, self.facts = graph, graph.analysis.facts

    def blames(self, body: Body) -> bool:
        if isinstance(body.node, ast.With) or not self._suspects:
            return any(self.is_on_the_stack(body, statement) for statement in body.code)
        return body.node in self._suspects

    def is_on_the_stack(self, body: Body, node: ast.stmt | ast.expr) -> bool:
        return any(fact in refusals(self.facts) for fact, _ in self.facts.within(body.module, node))

    @property
    def is_vague(self) -> bool:
        """Whether the lines on the stack say nothing of the regions that they run."""
        return self.graph.context.settings.target >= NEW_FORM_ADDED and not self._suspects

    @property
    def has_one_suspect(self) -> bool:
        return len(self._suspects) <= 1

    def unresolved(self, body: Body) -> Iterator[Expr]:
        """The calls whose callee is not known, and those of the helpers that hold such calls."""
        yield from self.graph.explore(body).unresolved
        for edge in body.edges:
            if edge.callee and any(below.unresolved for below in self.graph.reachable(edge.callee)):
                yield edge.site

    @cached_property
    def _suspects(self) -> set[ast.AST]:
        """In the new form, the placed functions that the most telling frame of each stack leads to."""
        found: set[ast.AST] = set()
        for fact in refusals(self.facts) if self.graph.context.settings.target >= NEW_FORM_ADDED else ():
            entered = [[edge for edge in self._reached(site) if edge.placements] for site in fact.stack]
            nesting = [[edge for edge in edges if self._holds_nesting(edge)] for edges in entered]
            edges = min(filter(None, nesting), key=len, default=next(filter(None, entered[::-1]), []))
            found.update(edge.callee.node for edge in edges if edge.callee)
        return found

    def _reached(self, site: Site) -> list[Edge]:
        graph, module = self.graph, self.graph.context.project.module(site.path)
        calls = [Expr(module, n) for n in site.nodes(module) if isinstance(n, ast.Call)] if module else []
        edges = [edge for call in calls for edge in graph.edges_of(graph.analysis.call(call), call)]
        bodies = dict.fromkeys(body for edge in edges if edge.callee for body in graph.reachable(edge.callee))
        return [*edges, *(edge for body in bodies for edge in body.edges)]

    def _holds_nesting(self, edge: Edge) -> bool:
        search = self.graph.search(edge.placements[0], differentiated=True)
        return len(edge.placements) > 1 or bool(edge.callee and search.witness(edge.callee))
