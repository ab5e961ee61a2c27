"""The places where a region enters another."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import NamedTuple

from jaxfix.codemods.analysis.calls import Invocation, invocations
from jaxfix.codemods.analysis.module import Module, contains
from jaxfix.codemods.analysis.paths import exclusive
from jaxfix.codemods.analysis.reaching import uses_of
from jaxfix.codemods.analysis.references import binding_of, callers, references
from jaxfix.codemods.analysis.scopes import FunctionNode, function_of
from jaxfix.codemods.analysis.values import Call, Expr, Frame, Function, Lazy
from jaxfix.codemods.rules.nested_compute_on.call_graph import (
    Body,
    CallGraph,
    Edge,
    Search,
    differentiates,
    is_differentiation,
)
from jaxfix.codemods.rules.nested_compute_on.placements import (
    Placement,
    block_placement,
    conflicts,
    decorations,
    defaulted,
)
from jaxfix.codemods.rules.nested_compute_on.regions import Region, is_private, under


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


def nestings_in(graph: CallGraph, region: Region, *, has_failed: bool) -> list[Nesting]:
    found = list(_nestings(graph, region))
    if _depends_on_callers(graph, region):
        for run in _calls_round(graph, region):
            found += (nesting._replace(is_general=False) for nesting in _in_call(graph, region, run.frame))
    if has_failed and not found:  # nothing else explains the error, so the region was differentiated
        search = graph.search(region.placement, differentiated=True)
        found = [
            n
            for body, entry in _entries(graph, region)
            if body
            for n in _in_body(search, region, body, entry)
        ]
    first: dict[ast.AST, Nesting] = {}
    for nesting in found:
        sites = [edge.site for edge in nesting.path]
        if not graph.is_spared(sites[0]) and not exclusive(graph.analysis, region.marker, *sites):
            first.setdefault(sites[0].node, nesting)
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
    blocks = [block_of(edge) for edge in edges if edge.target is None]
    for edge in edges:
        others = (block for block in blocks if edge.target or block is not block_of(edge))
        if not any(contains(body.module, block, edge.site.node) for block in others):
            path = search.path(edge)
            yield Nesting(region, path, search.clashes(path[-1])[0], body, entry)


def _own_edges(search: Search, body: Body, entry: Edge | None) -> list[Edge]:
    """The rules of a `custom_vjp` that wraps the placed function run outside its region."""
    has_rules_inside = entry is not None and any(
        layer.name.startswith("jax.custom_") for layer in entry.through
    )
    return [edge for edge in search.nesting_edges(body) if has_rules_inside or not edge.is_rule]


def block_of(edge: Edge) -> ast.With:
    block = edge.site.module.statement(edge.site.node)
    assert isinstance(block, ast.With)
    return block


def _stacked(graph: CallGraph, region: Region) -> Iterator[Edge]:
    """The placements beneath the region's decorator, or after its item in one `with`."""
    context, marker = graph.context, region.marker
    inside: list[tuple[ast.expr, Placement | None]] = []
    if isinstance(region.node, ast.FunctionDef):
        beneath = decorations(context, region.module, region.node, marker.frame)
        inside = [(d.decorator, d.placement) for d in beneath if d.decorator.lineno > marker.node.lineno]
    elif isinstance(region.node, ast.With):
        items = [item.context_expr for item in region.node.items]
        inside = [
            (item, block_placement(context, marker.at(item)))
            for item in items[items.index(marker.node) + 1 :]
        ]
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
        for name, default in defaulted(function.node).items()
        if not (isinstance(default, ast.Constant) and default.value is None)
    }
    return graph.body(Frame(function, {**defaults, **frame.arguments}))


def _needs_rules(graph: CallGraph, region: Region, body: Body, entry: Edge | None) -> bool:
    """Whether derivative rules hold further nestings, and the region is differentiated."""
    plain, full = (graph.search(region.placement, differentiated=mode) for mode in (False, True))
    if len(_own_edges(full, body, entry)) == len(plain.nesting_edges(body)):
        return False
    if entry and differentiates(entry.through):
        return True
    function = function_of(body.module, body.node) if isinstance(body.node, ast.With) else body.node
    return function is not None and _is_differentiated(graph, body.module, function)


def _is_differentiated(graph: CallGraph, module: Module, function: FunctionNode) -> bool:
    pending = [(module, function)]
    for module, function in pending:
        runs = callers(graph.analysis, module, function).invocations
        if any(differentiates(run.through) for run in runs) or _is_handed_to_grad(graph, module, function):
            return True
        for site in filter(None, (run.frame.site for run in runs)):
            caller = function_of(site.module, site.node)
            if (
                caller
                and (site.module, caller) not in pending
                and graph.analysis.fuel.spend(module, function)
            ):
                pending.append((site.module, caller))
    return False


def _is_handed_to_grad(graph: CallGraph, module: Module, function: FunctionNode) -> bool:
    """`jax.grad(f)` counts even where nobody is seen to call it."""
    if isinstance(function, ast.Lambda):
        uses = [Expr(module, function)]
    else:
        binding = binding_of(module, function)
        uses = references(graph.analysis, binding) if binding else []
        uses += [Expr(module, decorator) for decorator in function.decorator_list]
    for use in uses:
        wrappers = [node.func for node in use.module.ancestors(use.node) if isinstance(node, ast.Call)]
        if any(is_differentiation(graph.analysis.name(use.at(node))) for node in (use.node, *wrappers)):
            return True
    return False


def _depends_on_callers(graph: CallGraph, region: Region) -> bool:
    """Whether the function round the region is handed what the region calls, or its compute type."""
    if not region.placement.is_new and region.placement.kind is None:
        return True
    bodies = [body for root in bodies_of(graph, region) for body in graph.reachable(root)]
    is_untyped = any(not p.is_new and p.kind is None for b in bodies for e in b.edges for p in e.placements)
    return is_untyped or any(body.unresolved for body in bodies)


def _calls_round(graph: CallGraph, region: Region) -> list[Invocation]:
    functions = [function_of(region.module, region.marker.node)]
    if isinstance(region.node, ast.FunctionDef) and not region.placement.is_new:
        functions.append(region.node)
    return [run for f in functions if f for run in _calls_of(graph, region.module, f)]


def _calls_of(graph: CallGraph, module: Module, function: FunctionNode) -> list[Invocation]:
    binding = binding_of(module, function)
    if binding is None or not is_private(binding):
        return callers(graph.analysis, module, function).invocations
    calls = (node for use in uses_of(binding) for node in module.ancestors(use) if isinstance(node, ast.Call))
    runs = (run for call in calls for run in invocations(graph.analysis, Expr(module, call)))
    return [run for run in runs if run.function.node is function]


def _in_call(graph: CallGraph, region: Region, frame: Frame) -> Iterator[Nesting]:
    if frame.function.node is region.node:
        yield from _nestings(graph, region, frame)
    elif called := under(graph.context, region, frame):
        yield from _nestings(graph, called)
