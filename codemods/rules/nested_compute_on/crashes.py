"""What a crash log adds: which regions failed, and nesting that the source alone does not show."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from functools import cached_property

from jaxfix.codemods.analysis.flow import calls_in
from jaxfix.codemods.analysis.module import blocks_of
from jaxfix.codemods.analysis.values import Expr
from jaxfix.codemods.rules.nested_compute_on.call_graph import CallGraph, Edge
from jaxfix.codemods.rules.nested_compute_on.nestings import Nesting, bodies_of
from jaxfix.codemods.rules.nested_compute_on.regions import Region


class Evidence:
    """The old form raises on entry, so its frames run through the nested call.

    The new form raises at lowering, so its frames end at the call of the outer function, or above that.
    """

    def __init__(self, graph: CallGraph) -> None:
        assert graph.context.crash is not None
        self.graph, self.context, self.crash = graph, graph.context, graph.context.crash

    def shown(self, region: Region, nestings: list[Nesting]) -> list[Nesting]:
        if region.placement.is_new == ("not supported" in self.crash.message):
            return []
        return (
            self._shown_at_lowering(region, nestings)
            if region.placement.is_new
            else self._shown_on_entry(region, nestings)
        )

    def accuses(self, region: Region) -> bool:
        """Whether the log points at a region in which no call explains it."""
        if region.placement.is_new == ("not supported" in self.crash.message):
            return False
        if region.placement.is_new:
            last = next(filter(None, self._reached[::-1]), [])
            is_only = {p.call.site for edge in last for p in edge.placements} == {region.placement.call.site}
            return is_only and not self._suspects
        return any(
            self.context.is_logged(body.module, statement)
            for body in bodies_of(self.graph, region)
            if not isinstance(body.node, ast.Lambda)
            for statement in ast.walk(body.node)
            if isinstance(statement, ast.stmt) and statement is not body.node
        )

    def _shown_on_entry(self, region: Region, nestings: list[Nesting]) -> list[Nesting]:
        logged = [
            n for n in nestings if self._is_logged(n.edge.site) or (not n.body and self._is_entered(region))
        ]
        if not logged:
            return [n for n in self._opaque(region) if self._is_logged(n.edge.site)][:1]
        clashing = [n.inner.call for n in logged]
        return [n for n in nestings if n.inner.call in clashing or (region.placement.kind and n.inner.kind)]

    def _shown_at_lowering(self, region: Region, nestings: list[Nesting]) -> list[Nesting]:
        if self._suspects:
            is_suspect = any(body.node in self._suspects for body in bodies_of(self.graph, region))
            return nestings if is_suspect or (None in self._suspects and self._is_entered(region)) else []
        if not any(self._reached):  # the logged lines say nothing of what they run
            return nestings
        return (nestings or list(self._opaque(region))) if self._is_entered(region) else []

    def _is_logged(self, site: Expr) -> bool:
        return self.context.is_logged(site.module, site.node)

    def _is_entered(self, region: Region) -> bool:
        return any(
            region.placement.call.site == p.call.site
            for edges in self._reached
            for e in edges
            for p in e.placements
        )

    def _opaque(self, region: Region) -> Iterator[Nesting]:
        """The calls whose callee is not known; failing that, those of the helpers that hold such calls."""
        inner = region.placement._replace(kind=None)
        for body in bodies_of(self.graph, region):
            sites = [*self.graph.explore(body).unresolved]
            for edge in body.edges:
                sites += [edge.site] * bool(
                    edge.callee and any(b.unresolved for b in self.graph.reachable(edge.callee))
                )
            yield from (Nesting(region, [Edge(site, ())], inner, body, is_from_log=True) for site in sites)

    @cached_property
    def _reached(self) -> list[list[Edge]]:
        """For each frame, the edges into regions that its statement leads to."""
        found = []
        for frame in self.crash.frames:
            module = self.context.project.module(frame.path)
            statement = module.statement_at(frame.line) if module else None
            if module and statement and not isinstance(statement, ast.FunctionDef | ast.ClassDef):
                own = [
                    c
                    for c in ast.iter_child_nodes(statement)
                    if not any(c in b for b in blocks_of(statement))
                ]
                sites = [Expr(module, call) for call in calls_in(*own)]
                edges = [
                    e for site in sites for e in self.graph.edges_of(self.graph.analysis.call(site), site)
                ]
                bodies = {body for edge in edges if edge.callee for body in self.graph.reachable(edge.callee)}
                found.append(
                    [e for e in (*edges, *(e for body in bodies for e in body.edges)) if e.placements]
                )
        return found

    @cached_property
    def _suspects(self) -> set[ast.AST | None]:
        """The placed functions with nesting that the most telling frame leads to."""
        per_frame: list[set[ast.AST | None]] = [
            {e.callee.node if e.callee else None for e in edges if self._holds_nesting(e)}
            for edges in self._reached
        ]
        return min(filter(None, per_frame), key=len, default=set())

    def _holds_nesting(self, edge: Edge) -> bool:
        search = self.graph.search(edge.placements[0], differentiated=True)
        return len(edge.placements) > 1 or bool(edge.callee and search.witness(edge.callee))
