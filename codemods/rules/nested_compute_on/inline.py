"""Inlining: every name by which a region reaches an inner one is made to mean an unplaced twin.

Code that only the region runs is changed where it stands. Anything that others can reach is left as it is,
and the region gets the split-off body or a copy.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator

from jaxfix.codemods.analysis.calls import invocations, targets
from jaxfix.codemods.analysis.flow import returns_of
from jaxfix.codemods.analysis.frames import frame_for
from jaxfix.codemods.analysis.reaching import uses_of
from jaxfix.codemods.analysis.references import callers
from jaxfix.codemods.analysis.scopes import Binding, function_of
from jaxfix.codemods.analysis.values import Call, Entries, Expr, Function, Instance, Items, possibilities
from jaxfix.codemods.editing.fix import Declined
from jaxfix.codemods.rules.nested_compute_on import naming, twins
from jaxfix.codemods.rules.nested_compute_on.arrays import Arrays
from jaxfix.codemods.rules.nested_compute_on.bare_calls import BareCalls
from jaxfix.codemods.rules.nested_compute_on.callees import held_by, instance_of
from jaxfix.codemods.rules.nested_compute_on.drafts import Draft, contains, decorator_lines
from jaxfix.codemods.rules.nested_compute_on.graph import Body, Edge
from jaxfix.codemods.rules.nested_compute_on.nestings import Nesting, block_of
from jaxfix.codemods.rules.nested_compute_on.placements import (
    Placement,
    application,
    conflicts,
    decorations,
)
from jaxfix.codemods.rules.nested_compute_on.redirects import Redirects
from jaxfix.codemods.rules.nested_compute_on.territory import Territory, is_within

_DEEPEST = 60


def inline(arrays: Arrays, nestings: list[Nesting], draft: Draft) -> None:
    """Inline some calls in one body of a region."""
    nesting = nestings[0]
    region, site = nesting.region, nesting.edge.site
    if nesting.is_from_log:
        raise Declined("the source does not show which function is called")
    if nesting.entry:
        _Inliner(arrays, nestings, draft).follow(nesting.entry, [nesting.entry.site])
    elif nesting.body:
        _Inliner(arrays, nestings, draft).enter(nesting.body)
    elif isinstance(region.node, ast.With):
        twins.unwrap_block(draft, site.module, region.node, site.node)
    else:
        draft.replace(site.module, decorator_lines(site.module, site.node), "")


class _Inliner:
    def __init__(self, arrays: Arrays, nestings: list[Nesting], draft: Draft) -> None:
        graph, nesting = arrays.graph, nestings[0]
        self.asked = [n.edge.site.node if n.edge.target else block_of(n.edge) for n in nestings]
        self.context, self.analysis, self.draft = graph.context, graph.analysis, draft
        self.graph, self.nesting, self.outer = graph, nesting, nesting.region.placement
        self.search = graph.search(self.outer, differentiated=True)
        self.bare_calls = BareCalls(arrays, nesting.region, draft)
        self.territory = Territory(self.analysis, (nesting.region.module, nesting.region.node))
        self.redirects = Redirects(nesting.region, self.territory, draft)
        self.removed: set[Call] = set()
        self.done: set[object] = set()
        self.depth = 0

    def _is_first(self, *key: object) -> bool:
        is_first = key not in self.done
        self.done.add(key)
        return is_first

    def enter(self, body: Body | None) -> None:
        if body is None or not self._is_first(body):
            return
        for edge in self.search.nesting_edges(body):
            if body is self.nesting.body and not self._is_asked_for(edge):
                continue
            site = edge.site
            if edge.target is None:
                if self._is_first(site.node):
                    twins.unwrap_block(self.draft, site.module, block_of(edge), site.node)
            elif edge.is_rule:
                self._follow_rule(edge)
            elif isinstance(site.node, ast.Call):
                is_callee = self._carries(site.at(site.node.func), edge)
                self.follow(edge, [site.at(site.node.func)] if is_callee else self._carriers(site, edge))
            elif instance_of(self.analysis.value(site)):
                raise Declined("it is reached through a property that gives an object")
            else:  # the read of a property
                self.follow(edge, [site])

    def _is_asked_for(self, edge: Edge) -> bool:
        node, module = edge.site.node, edge.site.module
        return any(
            node is asked or (isinstance(asked, ast.With) and contains(module, asked, node))
            for asked in self.asked
        )

    def follow(self, edge: Edge, carriers: list[Expr]) -> None:
        self.depth += 1
        if self.depth > _DEEPEST:
            raise Declined("the path to it runs through too many functions")
        for carrier in carriers:
            self._unplace(carrier, edge)
        if not carriers or any(clash.call not in self.removed for clash in self.search.clashes(edge)):
            raise Declined("there is no call site to redirect")
        self.depth -= 1

    def _follow_rule(self, edge: Edge) -> None:
        module, rule = edge.site.module, edge.site.module.parent(edge.site.node)
        if not self.territory.is_editable(edge.site):
            raise Declined("it is reached through a derivative rule that other code shares")
        if isinstance(rule, ast.FunctionDef):
            self.enter(edge.callee)
        else:
            self.follow(edge, [Expr(module, edge.site.node, edge.site.frame)])

    def _carries(self, expr: Expr, edge: Edge, depth: int = 4) -> bool:
        """Whether an expression's value is, wraps or holds the function that an edge leads to."""
        for value in possibilities(self.analysis.value(expr)):
            if depth and any(self._carries(item, edge, depth - 1) for item in held_by(value)):
                return True
            found = targets(self.analysis, Call(value, open=True))
            if edge.target and any(target.call.func == edge.target.call.func for target in found):
                return True
        return False

    def _carriers(self, expr: Expr, edge: Edge) -> list[Expr]:
        children = (
            c.value if isinstance(c, ast.keyword | ast.Starred) else c
            for c in ast.iter_child_nodes(expr.node)
        )
        parts = (expr.at(child) for child in children if isinstance(child, ast.expr))
        return [part for part in parts if self._carries(part, edge)]

    def _unplace(self, expr: Expr, edge: Edge) -> None:
        node = expr.node
        if not self.territory.is_editable(expr):
            raise Declined("the function is handed to the region from outside, where other code may share it")
        if not self._is_first(expr, edge.site, edge.callee, edge.placements):
            return
        if isinstance(node, ast.Lambda):
            self.enter(edge.callee)
        elif isinstance(node, ast.Name | ast.Attribute) or instance_of(self.analysis.value(expr)):
            self._unplace_reference(expr, edge)
        elif (applied := application(self.context, expr)) and conflicts(self.context, self.outer, applied[0]):
            self._unplace(expr.at(applied[1]), edge)
            self._keep_only(expr, applied[1])
            self._note_removal(expr, edge, applied[0])
        elif carriers := self._carriers(expr, edge):
            for carrier in carriers:
                self._unplace(carrier, edge)
        elif isinstance(node, ast.Call):
            self._unplace_factory(expr, edge)
        else:
            raise Declined("there is no call site to redirect")

    def _keep_only(self, call: Expr, argument: ast.expr) -> None:
        if self._is_first(call.node):
            module, parent = call.module, call.module.parent(call.node)
            (start, end), (first, last) = module.span(call.node), module.span(argument)
            is_called = isinstance(parent, ast.Call) and parent.func is call.node
            is_bare = not is_called or isinstance(argument, ast.Name | ast.Attribute | ast.Call)
            self.draft.replace(module, (start, first), "" if is_bare else "(")
            self.draft.replace(module, (last, end), "" if is_bare else ")")

    def _note_removal(self, expr: Expr, edge: Edge, placement: Placement, *, is_jitted: bool = False) -> None:
        self.removed.add(placement.call)
        if edge is not self.nesting.entry:  # the outer placement does the same to arguments and results
            self.bare_calls.adapt(expr, edge, placement, is_jitted=is_jitted)

    def _unplace_factory(self, call: Expr, edge: Edge) -> None:
        """The call makes the function, so what its callee returns is followed."""
        runs = invocations(self.analysis, call)
        if len(runs) != 1 or not isinstance(call.node, ast.Call) or runs[0].through:
            raise Declined("there is no call site to redirect")
        use, function = call.at(call.node.func), runs[0].function
        binding = self._single(naming.definitions(self.context, use, function), use)
        self.redirects.claim(use, binding)
        for node in returns_of(function.node) or ():
            if self._carries(returned := Expr(function.module, node, runs[0].frame), edge):
                self._unplace(returned, edge)
        self.redirects.use_copy(use, binding)

    def _unplace_reference(self, use: Expr, edge: Edge) -> None:
        function = edge.target.call.func if edge.target else None
        if given := self._given_to_the_constructor(use):
            self._unplace(given, edge)
            return
        found = naming.definitions(self.context, use, function)
        if not found and not isinstance(function, Function):
            return  # someone else's function, such as `jnp.sin`
        if len(found) > 1:
            self.territory.own_together(found[0])
        is_local = bool(found) and all(map(self.territory.is_editable, found))
        if is_local and len(found) > 1:
            found = [b for b in found if b.kind != "assign" or self._carries(self._assigned(b, use), edge)]
        for binding in found if is_local else [self._single(found, use)]:
            if naming.is_member(binding):
                naming.check_member(self.context, use, binding)
                naming.check_receivers(self.context, self._in_every_call(use), binding)
            if binding.kind == "parameter":
                self._unplace_argument(use, binding, edge)
            elif isinstance(binding.node, ast.FunctionDef):
                self._unplace_definition(use, binding, binding.node, edge)
            elif binding.value and binding.kind in ("assign", "loop"):
                self._unplace_variable(use, binding, self._assigned(binding, use), edge)
            else:
                raise Declined(f"{use.text} cannot be redirected")

    def _given_to_the_constructor(self, use: Expr) -> Expr | None:
        """The `f` of `Block(f)`, where that becomes the attribute used and the object is the region's own."""
        owner = self.analysis.value(use.at(use.node.value)) if isinstance(use.node, ast.Attribute) else None
        made = owner.call if isinstance(owner, Instance) else None
        arguments = (*made.args, *made.keywords.values()) if made else ()
        same = [
            a for a in arguments if isinstance(a, Expr) and self.analysis.value(a) == self.analysis.value(use)
        ]
        return same[0] if len(same) == 1 and self.territory.is_editable(same[0]) else None

    def _assigned(self, binding: Binding, use: Expr) -> Expr:
        assert binding.value
        return Expr(binding.module, binding.value, frame_for(binding, use.frame))

    def _in_every_call(self, use: Expr) -> list[Expr]:
        """A reference in each call that will see it changed. A copy is run by the calls that nest only."""
        function = function_of(use.module, use.node)
        if function is None or is_within(use, self.territory.copied):
            return [use]
        if not self.nesting.is_general and contains(use.module, function, self.nesting.edge.site.node):
            frames = [run.frame for run in callers(self.analysis, use.module, function).invocations]
        else:
            bodies = self.graph.reachable(self.nesting.body) if self.nesting.body else []
            frames = [body.frame for body in bodies if body.node is function and body.frame]
        return [use, *(use._replace(frame=frame) for frame in frames)]

    def _single(self, found: list[Binding], use: Expr) -> Binding:
        if len(found) != 1:
            raise Declined(f"{use.text} has no single definition to redirect")
        return found[0]

    def _unplace_argument(self, use: Expr, parameter: Binding, edge: Edge) -> None:
        frame = frame_for(parameter, use.frame)
        given = frame.arguments.get(parameter.name) if frame else None
        held = given.items if isinstance(given, Items) else [given]
        arguments = [item for item in held if isinstance(item, Expr) and self._carries(item, edge)]
        if not arguments:
            raise Declined(f"{parameter.name} is handed in by callers that cannot be redirected")
        is_confined = all(
            self.territory.is_editable(Expr(parameter.module, read)) for read in uses_of(parameter)
        )
        for argument in arguments:
            if is_confined and not self.territory.is_editable(argument) and not self.nesting.is_general:
                self.territory.owned.append((argument.module, argument.node))
            self._unplace(argument, edge)

    def _unplace_definition(self, use: Expr, binding: Binding, node: ast.FunctionDef, edge: Edge) -> None:
        module = binding.module
        layers = list(decorations(self.context, module, node, frame_for(binding, use.frame)))
        placing = [d for d in layers if d.placement and conflicts(self.context, self.outer, d.placement)]
        bodies = list(self._bodies_of(node, edge, is_placed=bool(placing)))
        nests = any(self.search.witness(body) for body in bodies)
        is_shared = binding.scope.parent is None or naming.is_member(binding) or len(uses_of(binding)) > 1
        stand_in = self.bare_calls.stand_in(use, binding, layers, placing[-1]) if placing else ""
        is_splittable = placing and not stand_in and twins.can_split(self.analysis, module, node, layers)
        if is_splittable and is_shared and not nests:
            self.redirects.use_twin(use, binding, self.redirects.split(use, binding, node, placing[0]))
        elif placing or nests:
            self.redirects.claim(use, binding, must_copy=bool(placing) and is_shared)
            for decoration in placing if self._is_first(node, "unplaced") else ():
                lines = stand_in * (decoration is placing[-1])
                self.draft.replace(module, decorator_lines(module, decoration.decorator), lines)
            for body in bodies:
                self.enter(body)
            self.redirects.use_copy(use, binding)
        for decoration in placing[::-1]:
            assert decoration.placement
            self._note_removal(use, edge, decoration.placement, is_jitted=bool(stand_in))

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
                    raise Declined(f"it is entered by a decorator of {node.name}")

    def _unplace_variable(self, use: Expr, binding: Binding, value: Expr, edge: Edge) -> None:
        applied = application(self.context, value)
        applied = applied if applied and conflicts(self.context, self.outer, applied[0]) else None
        is_confined = self.territory.is_confined(binding) and not (applied and binding.scope.parent is None)
        if is_confined:
            self.redirects.claim(use, binding)
            held = held_by(self.analysis.bound_value(binding, use.frame))
            added = [item for item in held if item not in held_by(self.analysis.value(value))]
            for part in [part for part in (value, *added) if added and self._carries(part, edge)] or [value]:
                self._unplace(part, edge)
            return
        statement = binding.statement
        if (
            binding.path
            or not isinstance(statement, ast.Assign | ast.AnnAssign)
            or len(getattr(statement, "targets", "x")) > 1
        ):
            raise Declined(f"{binding.name} is bound in a way that cannot be copied")
        if applied and self._is_bare(value.at(applied[1]), edge):
            self.redirects.use_twin(use, binding, self.redirects.named(use, binding, statement, applied[1]))
            self._note_removal(use, edge, applied[0])
            return
        is_table = isinstance(self.analysis.value(value), Items | Entries)
        if is_table and not (isinstance(value.node, ast.Tuple) and self.territory.has_no_other_user(binding)):
            raise Declined(
                f"it is reached through {binding.name}, a table of functions that other code can use"
            )
        if not twins.is_repeatable(self.analysis, value):
            raise Declined(f"making a second {binding.name} would run its set-up code again")
        self.redirects.claim(use, binding)
        self._unplace(value, edge)
        self.redirects.use_copy(use, binding)

    def _is_bare(self, function: Expr, edge: Edge) -> bool:
        inside = self.graph.edges_of(Call(self.analysis.value(function), open=True), function)
        return not any(map(self.search.clashes, inside)) and not (
            edge.callee and self.search.witness(edge.callee)
        )
