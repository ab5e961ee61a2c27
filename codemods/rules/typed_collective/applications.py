"""Finding each way in which some collectives are reached, and the type of their operand on that way.

The search climbs from the collectives to the code that leads to them, then walks that code from the top.
"""

from __future__ import annotations

import ast
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from jaxfix.codemods.analysis.callees import handed_over, observed_callees
from jaxfix.codemods.analysis.calls import Layer, Target, layer_of, steps, targets, wrapped_functions
from jaxfix.codemods.analysis.core import Analysis
from jaxfix.codemods.analysis.flow import body_of, evaluated
from jaxfix.codemods.analysis.folding import truth
from jaxfix.codemods.analysis.frames import is_running, merged, redirected
from jaxfix.codemods.analysis.fuel import EXACT_CALLS
from jaxfix.codemods.analysis.loops import executions
from jaxfix.codemods.analysis.module import Module, blocks_of
from jaxfix.codemods.analysis.references import binding_of
from jaxfix.codemods.analysis.scopes import FunctionNode, function_of
from jaxfix.codemods.analysis.users import Place, leading_to, unit_of
from jaxfix.codemods.analysis.values import (
    Call,
    Expr,
    External,
    Frame,
    Function,
    Item,
    Lazy,
    OneOf,
    Operation,
    Partial,
    Unknown,
    possibilities,
)
from jaxfix.codemods.rules.typed_collective import specs
from jaxfix.codemods.rules.typed_collective.axis_types import Leaves
from jaxfix.codemods.rules.typed_collective.collectives import Collective, collective_of, observed_collectives
from jaxfix.codemods.rules.typed_collective.operand_types import OperandTypes, passed_on
from jaxfix.codemods.rules.typed_collective.specs import ShardMap

_COLLECTIVE = re.compile(r"psum|pmean|pmax|pmin|all_gather|pcast|reduced|pvary|shard_map")
_READS_TYPES = re.compile(r"\b(typeof|get_aval|aval|vma)\b")


class Application(NamedTuple):
    """One way in which a collective is reached."""

    collective: Collective
    leaves: Leaves  # of its operand
    body: ShardMap | None
    is_certain: bool  # no undecided branch of its function leads past it
    is_observed: bool = False  # only a run shows which collective it is

    @property
    def site(self) -> Expr:
        return self.collective.site

    @property
    def place(self) -> Place:
        return self.site.module, self.site.node

    @property
    def asks_for_types(self) -> bool:
        """Whether its function looks at types, as in `if axis not in jax.typeof(x).vma`."""
        function = function_of(self.site.module, self.site.node)
        return function is not None and bool(_READS_TYPES.search(self.site.module.text(function)))


class _Visit(NamedTuple):
    module: Module
    code: Sequence[ast.AST]
    frame: Frame | None
    body: ShardMap | None


def applications_near(
    analysis: Analysis, seeds: Iterable[Place], *, explores: bool = False
) -> list[Application]:
    """Those in the code that leads to some places. `explores` follows all that this code calls, too."""
    units = {unit_of(*place): place[0] for place in leading_to(analysis, seeds).values()}
    return _Walk(analysis, units, explores).run()


class _Walk:
    def __init__(self, analysis: Analysis, units: dict[ast.AST, Module], explores: bool) -> None:
        self.analysis, self.units, self.explores = analysis, units, explores
        self.operands = OperandTypes(analysis)
        self.applications: list[Application] = []
        self._pending: list[_Visit] = []
        self._seen: set[object] = set()
        self._visits: Counter[ast.AST] = Counter()

    def run(self) -> list[Application]:
        for unit, module in reversed(self.units.items()):
            if not self._visits[unit]:
                self._start(module, unit)
            while self._pending:
                visit = self._pending.pop()
                self._walk(visit, visit.code, True)
        return self.applications

    def _start(self, module: Module, unit: ast.AST) -> None:
        """Code that nothing visible calls runs with unknown arguments, and with its defaults."""
        if not isinstance(unit, FunctionNode):
            self._pending.append(_Visit(module, [unit], None, None))
        elif not self._define(_Visit(module, (), None, None), unit):
            self._pending.append(_Visit(module, body_of(unit), None, None))
            if unit.args.defaults or any(unit.args.kw_defaults):
                self._enter(Call(Function(module, unit)), None)

    def _walk(self, visit: _Visit, code: Sequence[ast.AST], is_certain: bool) -> bool | None:
        """Whether the code ends its function; None if it may."""
        may_end = False
        for node in code:
            ends = self._walk_statement(visit, node, is_certain and not may_end)
            if ends:
                return True
            may_end = may_end or ends is None
        return None if may_end else False

    def _walk_statement(self, visit: _Visit, node: ast.AST, is_certain: bool) -> bool | None:
        blocks = [] if isinstance(node, FunctionNode | ast.ClassDef) else blocks_of(node)
        if not blocks:
            self._evaluate(visit, [node], is_certain)
            return isinstance(node, ast.Return)
        heads = (ast.expr, ast.withitem)
        self._evaluate(visit, [n for n in ast.iter_child_nodes(node) if isinstance(n, heads)], is_certain)
        if isinstance(node, ast.If):
            holds = truth(self.analysis.value(Expr(visit.module, node.test, visit.frame)))
            if holds is not None:
                return self._walk(visit, node.body if holds else node.orelse, is_certain)
        if isinstance(node, ast.With):
            return self._walk(visit, node.body, is_certain)
        is_choice = isinstance(node, ast.If | ast.Match)
        endings = [self._walk(visit, block, is_certain and not is_choice) for block in blocks]
        return False if all(ending is False for ending in endings) else None

    def _evaluate(self, visit: _Visit, roots: list[ast.AST], is_certain: bool) -> None:
        module, nodes = visit.module, list(evaluated(*roots))
        has_choice = any(isinstance(node, ast.IfExp) for node in nodes)
        for node in nodes:
            if isinstance(node, ast.FunctionDef):
                self._define(visit, node)
            elif isinstance(node, ast.Call):
                taken = self.analysis.is_taken(module, node, visit.frame) if has_choice else True
                if taken is not False:
                    call = self.analysis.call(Expr(module, node, visit.frame))
                    for each, is_sure in self._in_each_pass(call):
                        self._follow(each, visit.body, is_certain and bool(taken) and is_sure)
                    self._map_uncalled(layer_of(self.analysis, call), visit.body)

    def _in_each_pass(self, call: Call) -> list[tuple[Call, bool]]:
        """A loop over a table of reductions calls each of them, with an operand of its own."""
        if not isinstance(call.func, OneOf) or not (site := call.site):
            return [(call, True)]
        times = executions(self.analysis, *site)
        return [(self.analysis.call(site._replace(frame=frame)), is_sure) for frame, is_sure in times]

    def _define(self, visit: _Visit, function: FunctionNode) -> bool:
        """Whether a decorator makes the function the body of a `shard_map`."""
        binding = binding_of(visit.module, function) if getattr(function, "decorator_list", ()) else None
        value = self.analysis.bound_value(binding, visit.frame) if binding else Unknown()
        while layer := layer_of(self.analysis, value):
            if self._map_uncalled(layer, visit.body):
                return True
            value = self.analysis.value(layer.function)
        if isinstance(value, Function) and value.node is not function and function in self.units:
            self._enter(Call(value, open=True), visit.body)  # the wrapper of a project's own decorator
        return False

    def _map_uncalled(self, layer: Layer | None, body: ShardMap | None) -> bool:
        """The specs tell what a body gets even if the call is out of sight."""
        if layer is None or not specs.binds_axes(layer):
            return False
        self._follow(self._mapped(layer, None, body), specs.body_under(self.analysis, layer), True)
        return True

    def _mapped(self, layer: Layer, call: Call | None, body: ShardMap | None) -> Call:
        arguments = specs.entering(self.analysis, layer, call, is_nested=body is not None)
        return merged(Call(self.analysis.value(layer.function), arguments, site=layer.call.site))

    def _follow(
        self, call: Call, body: ShardMap | None, is_certain: bool, path: tuple[Call, ...] = ()
    ) -> None:
        analysis, call = self.analysis, merged(call)
        if call in path or not call.site or not analysis.fuel.spend(*call.site[:2]):
            return
        layer, path = layer_of(analysis, call.func), (*path, call)
        if layer and specs.binds_axes(layer):
            self._follow(self._mapped(layer, call, body), specs.body_under(analysis, layer), True, path)
        elif collective := collective_of(analysis, call):
            self._apply(collective, body, is_certain)
        elif isinstance(call.func, Function):
            if self._leads_on(call) or ((body or self.explores) and self._may_matter(call, call.func)):
                self._enter(call, body)
        elif inner := passed_on(analysis, call, layer):
            self._follow(inner, body, is_certain, path)
        elif found := list(steps(analysis, call)):
            for inner, _ in found:
                self._follow(inner, body, is_certain and len(found) == 1, path)
        elif body:
            self._follow_unresolved(call, call.site, body, path)
        elif analysis.facts:
            self._follow_observed(call, call.site, None)

    def _follow_unresolved(self, call: Call, site: Expr, body: ShardMap, path: tuple[Call, ...]) -> None:
        """Whatever a body may run is under its `check_vma` too."""
        guessed = (each.call for each in targets(self.analysis, call))
        for inner in guessed:
            if isinstance(inner.func, Function) and inner.func.node in self.units:
                self._follow(inner, body, False, path)
        for handed in handed_over(self.analysis, Target(call)):
            if handed.function.node in self.units:
                self._enter(Call(handed.function, site=site, open=True), body)
        self._follow_observed(call, site, body)

    def _follow_observed(self, call: Call, site: Expr, body: ShardMap | None) -> None:
        for collective in observed_collectives(self.analysis, call):
            self._apply(collective, body, True, is_observed=True)
        for function in observed_callees(self.analysis, site) if not call.name else ():
            through = self.analysis.facts.through(*site[:2])
            is_direct = all(fact.stack[i + 1].is_direct for fact, i in through if i + 1 < len(fact.stack))
            is_plain = is_direct and not isinstance(function.module.parent(function.node), ast.ClassDef)
            self._enter(
                redirected(call, function) if is_plain else Call(function, site=site, open=True), body
            )

    def _apply(
        self, collective: Collective, body: ShardMap | None, is_certain: bool, is_observed: bool = False
    ) -> None:
        first = self.operands.first_round(collective.operand) if is_certain else ()
        leaves = first + self.operands.leaves(collective.operand)
        self.applications.append(Application(collective, leaves, body, is_certain, is_observed))

    def _may_matter(self, call: Call, function: Function) -> bool:
        """Whether it is near a collective, or is given something that still has to be finished."""
        given = (*call.args, *call.keywords.values())
        is_near = isinstance(function.node, ast.Lambda) or _COLLECTIVE.search(
            function.module.text(function.node)
        )
        return bool(is_near) or any(leaf.kind for each in given for leaf in self.operands.leaves(each))

    def _leads_on(self, call: Call) -> bool:
        """Whether it calls, or hands on, one of the functions that lead to the seeds."""
        closure = call.func.closure if isinstance(call.func, Function) else None
        captured = closure.arguments.values() if closure else ()  # what a decorator's wrapper wraps
        values = map(self.analysis.value, (call.func, *call.args, *call.keywords.values(), *captured))
        return any(f.node in self.units for value in values for f in wrapped_functions(self.analysis, value))

    def _enter(self, call: Call, body: ShardMap | None) -> None:
        function = call.func
        if not isinstance(function, Function) or is_running(function, call.site):
            return
        frame = self.analysis.frame(function, call)
        if self._visits[function.node] >= EXACT_CALLS:
            frame = Frame(function, {k: v for k, v in frame.arguments.items() if self._steers(v)}, frame.site)
        key = function, body, tuple((name, self._essence(given)) for name, given in frame.arguments.items())
        if key not in self._seen:
            self._seen.add(key)
            self._visits[function.node] += 1
            self._pending.append(_Visit(function.module, body_of(function.node), frame, body))

    def _steers(self, argument: Lazy) -> bool:
        if isinstance(self.analysis.value(argument), Function | Partial | External):
            return True
        return any(leaf.axes for leaf in self.operands.leaves(argument))

    def _essence(self, argument: Lazy) -> object:
        """What matters of an argument. Two arrays of one type lead to the same applications."""
        value = self.analysis.value(argument)
        is_array = all(
            (isinstance(option, Unknown) and not option.parameter)
            or isinstance(option, Operation | Item)
            or (
                isinstance(option, Call) and not specs.is_spec(option) and not layer_of(self.analysis, option)
            )
            for option in possibilities(value)
        )
        if not is_array:
            return value
        return tuple(leaf._replace(origins=frozenset()) for leaf in self.operands.leaves(argument))
