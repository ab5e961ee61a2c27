"""Inlining: every name by which a region reaches an inner one is made to mean an unplaced variant.

Code that only the region runs is changed where it stands. Anything that others can reach is left as it is,
and the region gets the split-off body or a copy.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator

from jaxfix.codemods.analysis.arguments import defaults_of
from jaxfix.codemods.analysis.calls import layer_of, targets
from jaxfix.codemods.analysis.core import Analysis
from jaxfix.codemods.analysis.flow import calls_in, returns_of, statements_of
from jaxfix.codemods.analysis.frames import frame_for
from jaxfix.codemods.analysis.module import contains
from jaxfix.codemods.analysis.reaching import uses_of
from jaxfix.codemods.analysis.recursion import recursive
from jaxfix.codemods.analysis.references import callers, variable_of
from jaxfix.codemods.analysis.scopes import Binding, function_of
from jaxfix.codemods.analysis.values import (
    Call,
    Entries,
    Expr,
    Function,
    Items,
    Value,
    contents,
    possibilities,
)
from jaxfix.codemods.editing.builder import FixBuilder
from jaxfix.codemods.editing.fix import Declined
from jaxfix.codemods.editing.transformers import Unwrap
from jaxfix.codemods.rules.nested_compute_on import members
from jaxfix.codemods.rules.nested_compute_on.arrays import Arrays
from jaxfix.codemods.rules.nested_compute_on.boundary import Boundary
from jaxfix.codemods.rules.nested_compute_on.call_graph import Body, Edge
from jaxfix.codemods.rules.nested_compute_on.effects import is_repeatable
from jaxfix.codemods.rules.nested_compute_on.movable import parts_of
from jaxfix.codemods.rules.nested_compute_on.nestings import Nesting, block_of
from jaxfix.codemods.rules.nested_compute_on.ownership import Ownership, is_within
from jaxfix.codemods.rules.nested_compute_on.placements import (
    Decoration,
    Placement,
    application,
    conflicts,
    decorations,
)
from jaxfix.codemods.rules.nested_compute_on.variants import Variants

NO_CALL_SITE = "there is no call site to redirect", "no-call-site"


def inline(arrays: Arrays, builder: FixBuilder, nestings: list[Nesting]) -> None:
    """Inline some calls in one body of a region."""
    nesting, inliner = nestings[0], _Inliner(arrays, builder, nestings)
    if nesting.is_guess:
        raise Declined("the source does not show which function is called", reason="unresolved-call")
    if nesting.entry:
        inliner.follow(nesting.entry, [nesting.entry.site])
    elif nesting.body:
        inliner.enter(nesting.body)
    elif isinstance(nesting.region.node, ast.With):
        inliner.unwrap(nesting.edge)
    else:
        builder.remove_decorator(nesting.region.module, nesting.edge.site.node)
    inliner.variants.write()


def inline_in_place(arrays: Arrays, builder: FixBuilder, nesting: Nesting) -> list[Body]:
    """Change the functions on the way where they stand, for all who call them. Returns those functions."""
    inliner = _Inliner(arrays, builder, [nesting])
    inliner.in_place = inliner.search.bodies_below(nesting.edge)
    if nesting.body is None or not inliner.in_place:
        raise Declined(*NO_CALL_SITE)
    inliner.ownership.owned += [(body.module, body.node) for body in inliner.in_place]
    inliner.enter(nesting.body)
    inliner.variants.write()
    return inliner.in_place


class _Inliner:
    def __init__(self, arrays: Arrays, builder: FixBuilder, nestings: list[Nesting]) -> None:
        graph, nesting = arrays.graph, nestings[0]
        self.nestings, self.nesting, self.outer = nestings, nesting, nesting.region.placement
        self.graph, self.context, self.analysis, self.builder = graph, graph.context, graph.analysis, builder
        self.search = graph.search(self.outer, differentiated=True)
        self.boundary = Boundary(arrays, builder, nesting.region)
        self.ownership = Ownership(self.analysis, (nesting.region.module, nesting.region.node))
        self.variants = Variants(self.context, builder, nesting.region, self.ownership)
        self.removed: set[Call] = set()
        self.done: set[object] = set()
        self.in_place: list[Body] = []  # the functions that are entered without redirecting their calls

    def unwrap(self, edge: Edge) -> None:
        module, node, block = edge.site.module, edge.site.node, block_of(edge)
        if not self._is_first(node):
            return
        match module.parent(node), module.statement(node):
            case ast.withitem(_, None) as item, _:
                earlier = block.items[: block.items.index(item)]
                index = sum((other.context_expr,) not in self.done for other in earlier)
                self.builder.transform(module, [block], Unwrap(item=index))
            case ast.Call(), ast.Expr() as statement:  # it is handed to a stack
                match module.parent(statement):
                    case ast.If(test, [_], []) as branch if branch in block.body and not calls_in(test):
                        self.builder.remove_statement(module, branch)
                    case _:
                        self.builder.remove_statement(module, statement)
            case _:
                raise Declined("the inner block is bound to a name", reason="other-block")

    def _is_first(self, *key: object) -> bool:
        is_first = key not in self.done
        self.done.add(key)
        return is_first

    def enter(self, body: Body | None) -> None:
        if body is None or not self._is_first(body):
            return
        with self.analysis.fuel.deeper(body.module, body.node) as may_go_on:
            if not may_go_on:
                raise Declined("the path to it runs through too many functions", reason="too-deep")
            self._follow_edges(body)

    def _follow_edges(self, body: Body) -> None:
        for edge in self.search.nesting_edges(body):
            if body is self.nesting.body and not self._is_asked_for(edge):
                continue
            site = edge.site
            if edge.target is None:
                self.unwrap(edge)
            elif edge.callee in self.in_place:
                self.enter(edge.callee)
            elif edge.is_observed or edge.is_operator:
                raise Declined(*NO_CALL_SITE)
            elif edge.is_rule:
                self._follow_rule(edge)
            elif isinstance(site.node, ast.Call):
                is_callee = self._carries(site.at(site.node.func), edge)
                self.follow(edge, [site.at(site.node.func)] if is_callee else self._carriers(site, edge))
            elif members.instance_of(self.analysis, site):
                raise Declined("it is reached through a property that gives an object", reason="no-call-site")
            else:  # the read of a property
                self.follow(edge, [site])

    def _is_asked_for(self, edge: Edge) -> bool:
        node, module = edge.site.node, edge.site.module
        return any(
            node is asked.edge.site.node
            if asked.edge.target
            else contains(module, block_of(asked.edge), node)
            for asked in self.nestings
        )

    def follow(self, edge: Edge, carriers: list[Expr]) -> None:
        for carrier in carriers:
            self._unplace(carrier, edge)
        if not carriers or any(clash.call not in self.removed for clash in self.search.clashes(edge)):
            raise Declined(*NO_CALL_SITE)

    def _follow_rule(self, edge: Edge) -> None:
        module, rule = edge.site.module, edge.site.module.parent(edge.site.node)
        if not self.ownership.is_editable(edge.site):
            raise Declined(
                "it is reached through a derivative rule that other code shares", reason="shared-function"
            )
        if isinstance(rule, ast.FunctionDef):
            self.enter(edge.callee)
        else:
            self.follow(edge, [Expr(module, edge.site.node, edge.site.frame)])

    def _carries(self, expr: Expr, edge: Edge) -> bool:
        return edge.target is not None and _leads_to(self.analysis, expr, edge.target.call.func)

    def _carriers(self, expr: Expr, edge: Edge) -> list[Expr]:
        return [part for part in map(expr.at, parts_of(expr.node)) if self._carries(part, edge)]

    def _unplace(self, expr: Expr, edge: Edge) -> None:
        node = expr.node
        if not self.ownership.is_editable(expr):
            raise Declined(
                "the function is handed to the region from outside, where other code may share it",
                reason="shared-function",
            )
        if not self._is_first(expr, edge.site, edge.callee, edge.placements):
            return
        if isinstance(node, ast.Lambda):
            self.enter(edge.callee)
        elif isinstance(node, ast.Name | ast.Attribute) or members.instance_of(self.analysis, expr):
            self._unplace_reference(expr, edge)
        elif (applied := application(self.context, expr)) and conflicts(self.context, self.outer, applied[0]):
            self._unplace(expr.at(applied[1]), edge)
            if self._is_first(node):
                self.builder.unwrap(expr.module, node, applied[1])
            self._note_removal(expr, edge, applied[0])
        elif carriers := self._carriers(expr, edge):
            for carrier in carriers:
                self._unplace(carrier, edge)
        else:
            raise Declined(*NO_CALL_SITE)

    def _note_removal(self, expr: Expr, edge: Edge, placement: Placement, *, is_jitted: bool = False) -> None:
        self.removed.add(placement.call)
        if edge is not self.nesting.entry:  # the outer placement does the same to arguments and results
            self.boundary.adapt(
                expr, edge, placement, is_jitted=is_jitted, is_value=self.variants.is_passed_in(expr)
            )

    def _unplace_reference(self, use: Expr, edge: Edge) -> None:
        function = edge.target.call.func if edge.target else None
        found = members.definitions(self.context, use, function)
        if not found and not isinstance(function, Function):
            return  # someone else's function, such as `jnp.sin`
        if len(found) > 1:
            self.ownership.own_together(found[0])
        is_local = bool(found) and all(map(self.ownership.is_editable, found))
        if is_local and len(found) > 1:
            found = [b for b in found if b.kind != "assign" or self._carries(self._assigned(b, use), edge)]
        for binding in found if is_local else [self._single(found, use)]:
            if members.is_member(binding):
                members.check_member(self.context, self._in_every_call(use), binding)
            if binding.kind == "parameter":
                self._unplace_argument(use, binding, edge)
            elif isinstance(binding.node, ast.FunctionDef):
                self._unplace_definition(use, binding, binding.node, edge)
            elif binding.value and binding.kind in ("assign", "loop"):
                self._unplace_variable(use, binding, self._assigned(binding, use), edge)
            else:
                raise Declined(f"{use.text} cannot be redirected", reason="no-call-site")

    def _assigned(self, binding: Binding, use: Expr) -> Expr:
        assert binding.value
        return Expr(binding.module, binding.value, frame_for(binding, use.frame))

    def _in_every_call(self, use: Expr) -> list[Expr]:
        """A reference in each call that will see it changed. A copy is run by the calls that nest only."""
        function = function_of(use.module, use.node)
        if function is None or is_within(use, self.ownership.copied):
            return [use]
        if not self.nesting.is_general and contains(use.module, function, self.nesting.edge.site.node):
            frames = [run.frame for run in callers(self.analysis, use.module, function).invocations]
        else:
            bodies = self.graph.reachable(self.nesting.body) if self.nesting.body else []
            frames = [body.frame for body in bodies if body.node is function and body.frame]
        return [use, *(use._replace(frame=frame) for frame in frames)]

    def _single(self, found: list[Binding], use: Expr) -> Binding:
        if len(found) != 1:
            raise Declined(f"{use.text} has no single definition to redirect", reason="no-call-site")
        return found[0]

    def _unplace_argument(self, use: Expr, parameter: Binding, edge: Edge) -> None:
        frame = frame_for(parameter, use.frame)
        given = frame.arguments.get(parameter.name) if frame else None
        held = given.items if isinstance(given, Items) else [given]
        arguments = [item for item in held if isinstance(item, Expr) and self._carries(item, edge)]
        if not arguments:
            raise Declined(
                f"{parameter.name} is handed in by callers that cannot be redirected", reason="no-call-site"
            )
        is_confined = all(
            self.ownership.is_editable(Expr(parameter.module, read)) for read in uses_of(parameter)
        )
        for argument in arguments:
            if is_confined and not self.ownership.is_editable(argument) and not self.nesting.is_general:
                self.ownership.owned.append((argument.module, argument.node))
            self._unplace(argument, edge)

    def _unplace_definition(self, use: Expr, binding: Binding, node: ast.FunctionDef, edge: Edge) -> None:
        module = binding.module
        layers = list(decorations(self.context, module, node, frame_for(binding, use.frame)))
        placing = [d for d in layers if d.placement and conflicts(self.context, self.outer, d.placement)]
        bodies = list(self._bodies_of(node, edge, is_placed=bool(placing)))
        nests = any(self.search.witness(body) for body in bodies)
        is_shared = binding.scope.parent is None or members.is_member(binding) or len(uses_of(binding)) > 1
        needs_jit = bool(placing) and self.boundary.needs_jit(use, binding, layers, placing[-1])
        if placing and is_shared and not (nests or needs_jit) and self._can_split(binding, node, layers):
            self.variants.use_body(use, binding, node, layers.index(placing[0]))
        elif placing or nests:
            self.variants.claim(use, binding, must_copy=bool(placing) and is_shared)
            for decorator in (d.decorator for d in placing if self._is_first(d.decorator)):
                if needs_jit and decorator is placing[-1].decorator:
                    self.builder.replace(module, decorator, self.builder.spell(module, decorator, "jax.jit"))
                else:
                    self.builder.remove_decorator(module, decorator)
            for body in bodies:
                self.enter(body)
            self.variants.use_copy(use, binding)
        for placement in filter(None, (decoration.placement for decoration in placing[::-1])):
            self._note_removal(use, edge, placement, is_jitted=needs_jit)

    def _can_split(self, binding: Binding, node: ast.FunctionDef, layers: list[Decoration]) -> bool:
        """Whether the placed name can hand its arguments on, and the region can do without what is above."""
        index = next(index for index, layer in enumerate(layers) if layer.placement)
        above = [self.analysis.name(Expr(binding.module, layer.decorator)) for layer in layers[index + 1 :]]
        beneath = [layer_of(self.analysis, layer.beneath) for layer in layers[1 : index + 1]]
        return (
            above in ([], ["jax.jit"] * self.outer.is_new)
            and all(
                layer and layer.name.startswith("jax.") and "custom" not in layer.name for layer in beneath
            )
            and not (beneath and (defaults_of(node.args) or node.args.kwonlyargs))
            and bool(statements_of(node))
            and returns_of(node) is not None
        )

    def _bodies_of(self, node: ast.FunctionDef, edge: Edge, *, is_placed: bool) -> Iterator[Body]:
        """The definition's own body, which may lie behind the wrappers of the project's decorators."""
        pending = [edge.callee] if edge.callee else []
        for body in pending:
            if body.node is node:
                yield body
                continue
            for inner in self.graph.explore(body).edges:
                leads_there = inner.callee and any(b.node is node for b in self.graph.reachable(inner.callee))
                if inner.callee and leads_there:
                    pending += [] if inner.callee in pending else [inner.callee]
                elif self.search.nests(inner) and not (is_placed and inner.target is None):
                    raise Declined(f"it is entered by a decorator of {node.name}", reason="no-call-site")

    def _unplace_variable(self, use: Expr, binding: Binding, value: Expr, edge: Edge) -> None:
        applied = application(self.context, value)
        applied = applied if applied and conflicts(self.context, self.outer, applied[0]) else None
        is_confined = self.ownership.is_confined(binding) and not (applied and binding.scope.parent is None)
        if is_confined:
            self.variants.claim(use, binding)
            held = _held_by(self.analysis.value(use))
            added = [item for item in held if item not in _held_by(self.analysis.value(value))]
            for part in [part for part in (value, *added) if added and self._carries(part, edge)] or [value]:
                self._unplace(part, edge)
            return
        statement = binding.module.statement(binding.node)
        if members.is_member(binding):
            raise Declined("the function is stored on a class", reason="no-call-site")
        if variable_of(binding.module, value.node) != binding:
            raise Declined(f"{binding.name} is bound in a way that cannot be copied", reason="cannot-copy")
        if applied and self._is_bare(value.at(applied[1]), edge):
            self.variants.use_argument(use, binding, statement, applied[1])
            self._note_removal(use, edge, applied[0])
            return
        is_table = isinstance(self.analysis.value(value), Items | Entries)
        if is_table and not (isinstance(value.node, ast.Tuple) and self.ownership.has_no_other_user(binding)):
            raise Declined(
                f"it is reached through {binding.name}, a table of functions that other code can use",
                reason="shared-function",
            )
        if not is_repeatable(self.analysis, value):
            raise Declined(
                f"making a second {binding.name} would run its set-up code again", reason="cannot-copy"
            )
        self.variants.claim(use, binding)
        self._unplace(value, edge)
        self.variants.use_copy(use, binding)

    def _is_bare(self, function: Expr, edge: Edge) -> bool:
        inside = self.graph.edges_of(Call(self.analysis.value(function), open=True), function)
        return not any(map(self.search.clashes, inside)) and not (
            edge.callee and self.search.witness(edge.callee)
        )


@recursive(otherwise=False)
def _leads_to(analysis: Analysis, expr: Expr, function: Value) -> bool:
    """Whether an expression's value is, wraps or holds a function."""
    return any(
        any(_leads_to(analysis, item, function) for item in _held_by(value))
        or any(target.call.func == function for target in targets(analysis, Call(value, open=True)))
        for value in possibilities(analysis.value(expr))
    )


def _held_by(table: Value) -> list[Expr]:
    return [item for item in contents(table) if isinstance(item, Expr)]
