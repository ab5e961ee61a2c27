"""What a region traces: the calls in it, and in the functions that those run."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from jaxfix.codemods.analysis.callees import handed_over, is_unresolved, methods_by_name
from jaxfix.codemods.analysis.calls import Layer, Target, layer_of, targets
from jaxfix.codemods.analysis.flow import body_of, evaluated
from jaxfix.codemods.analysis.fuel import EXACT_CALLS
from jaxfix.codemods.analysis.guards import Guards
from jaxfix.codemods.analysis.managers import block_entered, entered_by
from jaxfix.codemods.analysis.model import Trait
from jaxfix.codemods.analysis.module import Module, last_word
from jaxfix.codemods.analysis.paths import is_meant_to_fail, is_mocked, may_run
from jaxfix.codemods.analysis.reaching import uses_of
from jaxfix.codemods.analysis.references import variable_of
from jaxfix.codemods.analysis.scopes import FunctionNode
from jaxfix.codemods.analysis.values import (
    Call,
    Const,
    Entries,
    Expr,
    Frame,
    Function,
    Instance,
    Items,
    OneOf,
    Partial,
    Unknown,
    Value,
    possibilities,
)
from jaxfix.codemods.catalogue import exists
from jaxfix.codemods.checking.context import Context
from jaxfix.codemods.rules.nested_compute_on.dead_code import (
    ANYWHERE,
    Path,
    exits,
    is_dropped,
    is_effect,
    is_used,
    seen_through,
)
from jaxfix.codemods.rules.nested_compute_on.derivative_rules import rules_of
from jaxfix.codemods.rules.nested_compute_on.members import operator_call, property_call
from jaxfix.codemods.rules.nested_compute_on.observed import observed_calls
from jaxfix.codemods.rules.nested_compute_on.placements import (
    NEW_FORM_ADDED,
    REAL_NAME,
    Placement,
    block_placement,
    conflicts,
    layer_placement,
    refusals,
)

_OUTSIDE = ("callback", "defvjp", "defjvp")  # these run what they are handed outside the region, if at all


class Body:
    """A function in one kind of call, or the statements of a `with` block."""

    def __init__(self, module: Module, node: FunctionNode | ast.With, frame: Frame | None) -> None:
        self.module, self.node, self.frame = module, node, frame
        self.edges: list[Edge] = []
        self.has_effects = False
        self.unresolved: list[Expr] = []  # the calls whose callee the source does not show
        self.is_explored = False

    @property
    def code(self) -> list[ast.stmt] | list[ast.expr]:
        return self.node.body if isinstance(self.node, ast.With) else body_of(self.node)


class Edge(NamedTuple):
    site: Expr  # a call, an operator, the read of a property, a context manager, or a derivative rule
    placements: tuple[Placement, ...]  # those entered on the way, outermost first
    target: Target | None = None  # None for a `with` item
    callee: Body | None = None
    is_rule: bool = False  # it is traced only under differentiation
    is_observed: bool = False  # the source does not show it, but a stack does
    is_possible: bool = False  # a library that no model knows is handed the callee

    @property
    def is_operator(self) -> bool:
        return isinstance(self.site.node, ast.Subscript | ast.BinOp)

    @property
    def through(self) -> tuple[Layer, ...]:
        return self.target.through if self.target else ()


def differentiates(layers: Sequence[Layer]) -> bool:
    return any(Trait.DIFFERENTIATES in layer.traits for layer in layers)


class CallGraph:
    def __init__(self, context: Context, module: Module) -> None:
        self.context, self.analysis, self.module = context, context.analysis, module
        self.traced: set[ast.AST] = set()  # the functions whose arguments the new form turns into arrays
        self.merged: dict[Frame, list[Frame]] = {}  # the calls that a body's frame stands for
        self._bodies: dict[ast.AST, dict[object, Body]] = {}
        self._reachable: dict[Body, list[Body]] = {}
        self._searches: dict[object, Search] = {}
        target = context.settings.target  # nesting raises no TypeError, so catching one spares nothing
        caught = frozenset({"ImportError", "ModuleNotFoundError"})
        self._guards = Guards(self.analysis, target, lambda name: exists(name, target), caught)

    def is_spared(self, site: Expr) -> bool:
        """Whether a call is for other releases, is meant to fail, or falls back on something if it nests."""
        module, node = site.module, site.node
        return (
            (self.context.settings.target < NEW_FORM_ADDED and _is_caught(site))
            or self._guards.spares(module, node)
            or is_meant_to_fail(module, node)
            or is_mocked(self.analysis, module, node, REAL_NAME)
        )

    def search(self, outer: Placement, *, differentiated: bool) -> Search:
        key = outer.is_new, outer.is_invented, outer.is_new or outer.kind or outer.call, differentiated
        if key not in self._searches:
            self._searches[key] = Search(self, outer, differentiated)
        return self._searches[key]

    def edges_of(self, call: Call, site: Expr, *, is_rule: bool = False) -> list[Edge]:
        """Where a call may lead, as far as that is a region or a function of the project."""
        edges = (
            self._edge(site, target)._replace(is_rule=is_rule) for target in targets(self.analysis, call)
        )
        return [edge for edge in edges if edge.placements or edge.callee]

    def _edge(self, site: Expr, target: Target) -> Edge:
        placements = filter(None, (layer_placement(self.context, layer) for layer in target.through))
        function = target.call.func
        callee = (
            self.body(self.analysis.frame(function, target.call)) if isinstance(function, Function) else None
        )
        return Edge(site, tuple(placements), target, callee)

    def body(self, frame: Frame) -> Body:
        function, call = frame.function, frame
        variants = self._bodies.setdefault(function.node, {})
        key: object = function, *((name, self._steering(value)) for name, value in frame.arguments.items())
        if key not in variants and len(variants) >= EXACT_CALLS:
            key, frame = None, Frame(Function(function.module, function.node), {})
        if key not in variants:
            variants[key] = Body(function.module, function.node, frame)
        self.merged.setdefault(variants[key].frame or frame, []).append(call)
        return variants[key]

    def block(self, module: Module, node: ast.With, frame: Frame | None) -> Body:
        return self._bodies.setdefault(node, {}).setdefault(frame, Body(module, node, frame))

    def _steering(self, argument: Expr | Value) -> object:
        """The argument, if it can decide what gets called or be no array."""
        value = self.analysis.value(argument)
        if isinstance(value, Const):
            return value
        is_callable = isinstance(value, Function | Partial | Instance | Items | Entries | OneOf)
        return argument if is_callable or layer_of(self.analysis, value) else None

    def explore(self, body: Body) -> Body:
        if not body.is_explored and self.analysis.fuel.spend(body.module, body.node):
            body.is_explored = True
            for node in evaluated(*body.code):
                self._visit(body, node)
            if refusals(self.analysis.facts):
                body.edges += self._observed_edges(body)
            if isinstance(body.node, ast.FunctionDef):
                closure = body.frame.function.closure if body.frame else None
                for site, rule in rules_of(self.analysis, Function(body.module, body.node, closure)):
                    body.edges += self.edges_of(Call(rule, open=True), site, is_rule=True)
        return body

    def _visit(self, body: Body, node: ast.AST) -> None:
        body.has_effects = body.has_effects or is_effect(self.analysis, body.module, node)
        manager = node.context_expr if isinstance(node, ast.withitem) else entered_by(node)
        if manager and block_entered(body.module, manager):
            site = Expr(body.module, manager, body.frame)
            placement = block_placement(self.context, site)
            if placement and self._may_run(site, body):
                body.edges.append(Edge(site, (placement,)))
        elif isinstance(node, ast.Call):
            site = Expr(body.module, node, body.frame)
            edges = [edge for edge in self._call_edges(body, site) if edge.placements or edge.callee]
            body.edges += edges if edges and self._may_run(site, body) else []
        elif isinstance(node, ast.Attribute | ast.Subscript | ast.BinOp):
            site = Expr(body.module, node, body.frame)
            call = property_call(self.analysis, site) or operator_call(self.analysis, site)
            if call and self._may_run(site, body):
                body.edges += self.edges_of(call, site)

    def _call_edges(self, body: Body, site: Expr) -> Iterator[Edge]:
        analysis = self.analysis
        call = analysis.call(site)  # a function that is handed in is looked at in each call
        guesses = not isinstance(call.func, Unknown) or _may_be_an_object(analysis.stand_in(call.func))
        for target in targets(analysis, call, guesses):
            yield (edge := self._edge(site, target))
            body.unresolved += [site] * is_unresolved(target.call.func)
            if not edge.callee and not any(word in target.call.name for word in _OUTSIDE):
                guessed = methods_by_name(analysis, self.module, target)
                for frame, through, _ in (*handed_over(analysis, target), *guessed):
                    handed = Target(Call(frame.function, site=site, open=True), through, False)
                    yield self._edge(site, handed)._replace(is_possible=True)

    def _may_run(self, site: Expr, body: Body) -> bool:
        return may_run(self.analysis, site) and not _is_consumed_later(site, body.node)

    def _observed_edges(self, body: Body) -> list[Edge]:
        found = {(edge.site.node, edge.callee and edge.callee.node): edge for edge in body.edges}
        for site, call in observed_calls(self.analysis, body.module, body.code, body.frame):
            for edge in self.edges_of(call, site):
                found.setdefault(
                    (site.node, edge.callee and edge.callee.node), edge._replace(is_observed=True)
                )
        return [edge for edge in found.values() if edge.is_observed]

    def reachable(self, body: Body) -> list[Body]:
        if body in self._reachable:
            return self._reachable[body]
        found, seen = [body], {body}
        self._reachable[body] = found
        for current in found:
            for edge in self.explore(current).edges:
                if edge.callee and edge.callee not in seen:
                    seen.add(edge.callee)
                    found.append(edge.callee)
        return found


def _may_be_an_object(value: Value) -> bool:
    return any(isinstance(option, Instance) for option in possibilities(value))


def _is_caught(site: Expr) -> bool:
    """Whether a `try` in its function carries on after the old form has refused to nest."""
    child: ast.AST = site.node
    for node in site.module.ancestors(site.node):
        if isinstance(node, FunctionNode):
            break
        for handler in node.handlers if isinstance(node, ast.Try) and child in node.body else ():
            if handler.type and "NotImplementedError" in map(last_word, ast.walk(handler.type)):
                return not isinstance(handler.body[-1], ast.Raise)
        child = node
    return False


def _is_consumed_later(site: Expr, owner: ast.AST) -> bool:
    """A generator that a `with` block only stores or returns runs once the block is closed."""
    module, node = site.module, site.module.enclosing(site.node, ast.GeneratorExp)
    if node is None or not isinstance(owner, ast.With) or site.node in ast.walk(node.generators[0].iter):
        return False
    if binding := variable_of(module, node):
        return not any(owner in module.ancestors(use) for use in uses_of(binding))
    return isinstance(module.parent(node), ast.Return)


class Search:
    """Which edges lead to a region that may not be entered within a given kind of region."""

    def __init__(self, graph: CallGraph, outer: Placement, differentiated: bool) -> None:
        self.graph, self.outer, self.differentiated = graph, outer, differentiated
        self._witness: dict[Body, Edge | None] = {}
        self._nesting: dict[Body, list[Edge]] = {}

    def clashes(self, edge: Edge) -> list[Placement]:
        return [inner for inner in edge.placements if conflicts(self.graph.context, self.outer, inner)]

    def nests(self, edge: Edge) -> bool:
        leads_on = edge.callee is not None and self._below(edge).witness(edge.callee) is not None
        return bool(self.clashes(edge) or leads_on) and self._counts(edge)

    def nesting_edges(self, body: Body) -> list[Edge]:
        if body not in self._nesting:
            self._nesting[body] = [edge for edge in self.graph.explore(body).edges if self.nests(edge)]
        return self._nesting[body]

    def bodies_below(self, edge: Edge) -> list[Body]:
        """The functions between an edge and the inner regions that it leads to."""
        bodies = [edge.callee] if edge.callee and not self.clashes(edge) else []
        for body in bodies:
            below = dict.fromkeys(e.callee for e in self.nesting_edges(body) if not self.clashes(e))
            bodies += [callee for callee in below if callee and callee not in bodies]
        return bodies

    def last_edges(self, edge: Edge) -> list[Edge]:
        """Those that enter an inner region, on all the ways from an edge."""
        below = (each for body in self.bodies_below(edge) for each in self.nesting_edges(body))
        return [each for each in (edge, *below) if self.clashes(each)]

    def path(self, edge: Edge) -> list[Edge]:
        """The edges from one that nests to the inner region."""
        found, search = [edge], self
        while not self.clashes(edge) and edge.callee:
            search = search._below(edge)
            following = search.witness(edge.callee)
            if following is None:
                break
            found.append(edge := following)
        return found

    def witness(self, body: Body) -> Edge | None:
        """The first edge on a way from a body to an inner region."""
        if body not in self._witness:
            self._solve(body)
        return self._witness[body]

    def _below(self, edge: Edge) -> Search:
        return self.graph.search(self.outer, differentiated=True) if differentiates(edge.through) else self

    def _solve(self, root: Body) -> None:
        """Explore what is new below a body, then spread the answer upwards, in linear time."""
        bodies, found = [root], []
        callers: dict[Body, list[tuple[Body, Edge]]] = {root: []}
        for body in bodies:
            for edge in self.graph.explore(body).edges:
                callee = edge.callee
                is_open = callee is not None and callee not in self._witness and self._below(edge) is self
                if callee is not None and is_open:
                    bodies += [] if callee in callers else [callee]
                    callers.setdefault(callee, []).append((body, edge))
                if self.clashes(edge) or (callee and not is_open and self._below(edge).witness(callee)):
                    found.append((body, edge))
        self._witness.update(dict.fromkeys(bodies))
        for body, edge in found:
            if self._witness[body] is None and self._counts(edge):
                self._witness[body] = edge
                found += callers[body]

    def _counts(self, edge: Edge) -> bool:
        if self.graph.is_spared(edge.site):
            return False
        if edge.is_rule:
            return self.differentiated
        if not self.outer.is_new or edge.target is None:
            return True

        def has_effects() -> bool:
            return edge.callee is not None and any(b.has_effects for b in self.graph.reachable(edge.callee))

        analysis = self.graph.analysis
        if is_dropped(analysis, edge.site, edge.through, has_effects):
            return False
        if edge.callee is None or is_used(analysis, edge.site, (None,)) or has_effects():
            return True  # no part has the key None, so the result is not only taken apart
        return any(is_used(analysis, edge.site, path) for path in self._placed_parts(edge, ()))

    def _placed_parts(self, edge: Edge, above: tuple[Body, ...]) -> set[Path]:
        """The parts of a call's result that depend on a region."""
        fuel = self.graph.analysis.fuel
        if edge.placements or not edge.callee or edge.callee in above or not fuel.spend(*edge.site[:2]):
            return {ANYWHERE}
        found: set[Path] = set()
        for inner in self.graph.explore(edge.callee).edges:
            bodies = self.graph.reachable(inner.callee) if inner.callee and not inner.placements else []
            if inner.placements or any(e.placements for body in bodies for e in body.edges):
                if inner.is_rule or inner.target is None:
                    return {ANYWHERE}
                for path in self._placed_parts(inner, (*above, edge.callee)):
                    found |= exits(self.graph.analysis, inner.site, path)
        return {seen_through(edge.through, path) for path in found}
