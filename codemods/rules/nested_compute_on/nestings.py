"""The places where a region enters another."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import NamedTuple

from jaxfix.codemods.analysis.arguments import defaults_of
from jaxfix.codemods.analysis.contexts import contexts
from jaxfix.codemods.analysis.managers import block_entered
from jaxfix.codemods.analysis.model import Trait
from jaxfix.codemods.analysis.module import contains
from jaxfix.codemods.analysis.paths import exclusive
from jaxfix.codemods.analysis.scopes import function_of
from jaxfix.codemods.analysis.users import leading_to
from jaxfix.codemods.analysis.values import Call, Expr, Frame, Function, Lazy
from jaxfix.codemods.rules.nested_compute_on.call_graph import (
    Body,
    CallGraph,
    Edge,
    Search,
    differentiates,
)
from jaxfix.codemods.rules.nested_compute_on.flags import flag_asked_at, flags_set_at
from jaxfix.codemods.rules.nested_compute_on.placements import (
    Placement,
    block_placement,
    conflicts,
    decorations,
)
from jaxfix.codemods.rules.nested_compute_on.regions import Region, region_at


class Nesting(NamedTuple):
    region: Region
    path: list[Edge]  # from a call or block in the region to the one that enters the inner region
    inner: Placement
    body: Body | None  # the region's own code; None if the two placements are stacked on one function
    entry: Edge | None = None  # how a placing call leads to that code
    is_general: bool = True  # False if only some of the region's callers make it nest
    is_guess: bool = False  # a log blames the region, and the source does not show what this calls

    @property
    def edge(self) -> Edge:
        return self.path[0]

    @property
    def is_observed(self) -> bool:
        return any(edge.is_observed for edge in self.path)

    @property
    def is_possible(self) -> bool:
        return self.region.placement.is_optional or any(edge.is_possible for edge in self.path)


def nestings_in(graph: CallGraph, region: Region, *, has_failed: bool) -> list[Nesting]:
    found = list(_nestings(graph, region))
    if _depends_on_callers(graph, region):
        found += (nesting._replace(is_general=False) for nesting in _in_calls(graph, region))
    if has_failed and not found:  # nothing else explains the error, so the region was differentiated
        search = graph.search(region.placement, differentiated=True)
        entries = _entries(graph, region)
        found = [each for body, entry in entries if body for each in _in_body(search, region, body, entry)]
    first: dict[ast.AST, Nesting] = {}
    for nesting in sorted(found, key=lambda nesting: nesting.is_possible):
        if not graph.is_spared(nesting.edge.site):
            first.setdefault(nesting.edge.site.node, nesting)
    return list(first.values())


def bodies_of(graph: CallGraph, region: Region) -> list[Body]:
    return [body for body, _ in _entries(graph, region) if body]


def _nestings(graph: CallGraph, region: Region, call: Frame | None = None) -> Iterator[Nesting]:
    search = graph.search(region.placement, differentiated=False)
    for stacked in _stacked(graph, region):
        yield Nesting(region, [stacked], stacked.placements[0], None)
    for body, entry in _entries(graph, region, call):
        if entry and (clashes := search.clashes(entry)):
            yield Nesting(region, [entry], clashes[0], None, entry)
        elif body:
            is_rule_wanted = _needs_rules(graph, region, body, entry)
            yield from _in_body(
                graph.search(region.placement, differentiated=is_rule_wanted), region, body, entry
            )


def _in_body(search: Search, region: Region, body: Body, entry: Edge | None) -> Iterator[Nesting]:
    edges = _own_edges(search, body, entry)
    if isinstance(region.node, ast.With):  # a stack may enter the region in the middle of its block
        edges = [edge for edge in edges if edge.site.node.lineno >= region.marker.node.lineno]
    blocks = [block_of(edge) for edge in edges if edge.target is None]
    for edge in edges:
        others = (block for block in blocks if edge.target or block is not block_of(edge))
        is_inside = any(contains(body.module, block, edge.site.node) for block in others)
        if not is_inside and not _is_switched_off(search, region, edge):
            path = search.path(edge)
            yield Nesting(region, path, search.clashes(path[-1])[0], body, entry)


def _is_switched_off(search: Search, region: Region, edge: Edge) -> bool:
    """Whether each inner region that a call leads to is ruled out, by a flag or by the branches taken."""
    analysis = search.graph.analysis
    flags = flags_set_at(analysis, edge.site)
    sites = [last.site for last in search.last_edges(edge)]  # none if only a derivative rule leads there
    return bool(sites) and all(
        flag_asked_at(analysis, site) in flags or exclusive(analysis, region.marker, edge.site, site)
        for site in sites
    )


def _own_edges(search: Search, body: Body, entry: Edge | None) -> list[Edge]:
    """The rules of a `custom_vjp` that wraps the placed function run outside its region."""
    has_rules_inside = entry is not None and any(
        layer.name.startswith("jax.custom_") for layer in entry.through
    )
    return [edge for edge in search.nesting_edges(body) if has_rules_inside or not edge.is_rule]


def block_of(edge: Edge) -> ast.With:
    block = block_entered(edge.site.module, edge.site.node)
    assert block
    return block


def _stacked(graph: CallGraph, region: Region) -> Iterator[Edge]:
    """The placements beneath the region's decorator, or after its item in one `with`."""
    context, marker = graph.context, region.marker
    inside: list[tuple[ast.expr, Placement | None]] = []
    if isinstance(region.node, ast.FunctionDef):
        beneath = decorations(context, region.module, region.node, marker.frame)
        inside = [(d.decorator, d.placement) for d in beneath if d.decorator.lineno > marker.node.lineno]
    elif isinstance(region.node, ast.With):
        items = (item.context_expr for item in region.node.items)
        later = (item for item in items if region.module.start(item) > region.module.start(marker.node))
        inside = [(item, block_placement(context, marker.at(item))) for item in later]
    for node, placement in inside:
        if placement and conflicts(context, region.placement, placement):
            yield Edge(marker.at(node), (placement,))


def _entries(
    graph: CallGraph, region: Region, call: Frame | None = None
) -> Iterator[tuple[Body | None, Edge | None]]:
    module, node, frame = region.module, region.node, region.marker.frame
    if isinstance(node, ast.With):
        yield graph.block(module, node, frame), None
    elif isinstance(node, ast.FunctionDef):
        yield _entered(graph, region, call or Frame(Function(module, node, frame), {})), None
    elif isinstance(region.function, Expr):
        for entry in graph.edges_of(Call(graph.analysis.value(region.function), open=True), region.function):
            body = (
                _entered(graph, region, entry.callee.frame) if entry.callee and entry.callee.frame else None
            )
            yield body, entry._replace(callee=body)


def _entered(graph: CallGraph, region: Region, frame: Frame) -> Body:
    """The new form traces what it is passed, so only a default other than None can steer it."""
    function = frame.function
    if not region.placement.is_new:
        return graph.body(frame)
    graph.traced.add(function.node)
    defaults: dict[str, Lazy] = {
        name: Expr(function.module, default, function.closure)
        for name, default in defaults_of(function.node.args).items()
        if not (isinstance(default, ast.Constant) and default.value is None)
    }
    return graph.body(Frame(function, {**defaults, **frame.arguments}))


def _needs_rules(graph: CallGraph, region: Region, body: Body, entry: Edge | None) -> bool:
    """Whether derivative rules hold further nestings, and the region is differentiated."""
    plain, full = (graph.search(region.placement, differentiated=mode) for mode in (False, True))
    if len(_own_edges(full, body, entry)) == len(plain.nesting_edges(body)):
        return False
    analysis = graph.analysis
    for module, node in leading_to(
        analysis, [region.marker[:2], *(edge.site[:2] for edge in body.edges[:1])]
    ).values():
        uses = [node, *getattr(function_of(module, node), "decorator_list", ())]
        if any(_is_handed_to_grad(graph, Expr(module, use)) for use in uses if isinstance(use, ast.expr)):
            return True
    return bool(entry and differentiates(entry.through))


def _is_handed_to_grad(graph: CallGraph, use: Expr) -> bool:
    """`jax.grad(f)` counts even where nobody is seen to call it."""
    wrappers = [node.func for node in use.module.ancestors(use.node) if isinstance(node, ast.Call)]
    rows = (
        graph.analysis.models.transforms.get(graph.analysis.name(use.at(n))) for n in (use.node, *wrappers)
    )
    return any(row and Trait.DIFFERENTIATES in row.traits for row in rows)


def _depends_on_callers(graph: CallGraph, region: Region) -> bool:
    """Whether the function round the region is handed what the region calls, or its compute type."""
    bodies = [body for root in bodies_of(graph, region) for body in graph.reachable(root)]
    placements = [region.placement, *(p for body in bodies for edge in body.edges for p in edge.placements)]
    return any(not p.is_new and p.kind is None for p in placements) or any(body.unresolved for body in bodies)


def _in_calls(graph: CallGraph, region: Region) -> Iterator[Nesting]:
    """The nestings in each call of the function round the region, and of an old-form region itself."""
    module, analysis = region.module, graph.analysis
    for context in contexts(analysis, module, region.marker.node, depth=1):
        if context.frame and (
            called := region_at(graph.context, region.marker._replace(frame=context.frame))
        ):
            yield from _nestings(graph, called)
    if isinstance(region.node, ast.FunctionDef) and not region.placement.is_new:
        for context in contexts(analysis, module, region.node.body[-1], depth=1):
            yield from _nestings(graph, region, context.frame)
