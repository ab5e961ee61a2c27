"""Finding each way in which some collectives are reached, and the type of their operand on that way.

The search climbs from the collectives to the code that leads to them, then walks that code from the top.
"""

from __future__ import annotations

import ast
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from jaxfix.codemods.analysis.calls import Layer, layer_of, targets, wrapped_functions
from jaxfix.codemods.analysis.core import Analysis
from jaxfix.codemods.analysis.flow import body_of, evaluated
from jaxfix.codemods.analysis.folding import truth
from jaxfix.codemods.analysis.frames import merged, redirected
from jaxfix.codemods.analysis.module import Module, blocks_of
from jaxfix.codemods.analysis.references import binding_of, references
from jaxfix.codemods.analysis.scopes import FunctionNode, function_of
from jaxfix.codemods.analysis.values import (
    Call,
    Expr,
    Frame,
    Function,
    Item,
    Lazy,
    OneOf,
    Operation,
    Unknown,
    possibilities,
)
from jaxfix.codemods.rules.typed_collective import specs
from jaxfix.codemods.rules.typed_collective.axis_types import Leaves
from jaxfix.codemods.rules.typed_collective.collectives import Collective, collective_of, observed_collectives
from jaxfix.codemods.rules.typed_collective.operand_types import OperandTypes, passed_on
from jaxfix.codemods.rules.typed_collective.specs import ShardMap

_MOST_VISITS = 64  # of one function, with different arguments
_MOST_LAYERS = 24
_READS_TYPES = re.compile(r"\b(typeof|get_aval|aval|vma)\b")
# Where each loop takes its function, and what it passes to it.
_LOOPS: dict[str, list[tuple[int | None, str]]] = {
    "jax.lax.scan": [(0, "f"), (1, "init"), (2, "xs")],
    "jax.lax.map": [(0, "f"), (1, "xs")],
    "jax.lax.fori_loop": [(2, "body_fun"), (None, ""), (3, "init_val")],
}

Place = tuple[Module, ast.AST]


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
    return _Walk(analysis, _climb(analysis, seeds), explores).run()


def unit_of(module: Module, node: ast.AST) -> ast.AST:
    """The function, or the statement outside any function, that a node runs with."""
    return function_of(module, node) or module.statement(node)


def _climb(analysis: Analysis, seeds: Iterable[Place]) -> dict[ast.AST, Module]:
    units = {unit_of(module, node): module for module, node in seeds}
    pending = list(units.items())
    for unit, module in pending:
        for other, node in _leading_to(analysis, module, unit):
            if node not in units:
                units[node] = other
                pending.append((node, other))
    return units


def _leading_to(analysis: Analysis, module: Module, unit: ast.AST) -> Iterator[Place]:
    named: list[ast.AST] = [unit] if isinstance(unit, ast.FunctionDef | ast.AsyncFunctionDef) else []
    if isinstance(unit, ast.Assign | ast.AnnAssign):
        stored = unit.targets if isinstance(unit, ast.Assign) else [unit.target]
        named += [node for target in stored for node in ast.walk(target) if isinstance(node, ast.Name)]
    if isinstance(unit, ast.ImportFrom):
        named += unit.names
    owner = module.parent(unit)
    if isinstance(owner, ast.ClassDef) and getattr(unit, "name", "__").startswith(("__", "setup")):
        named.append(owner)  # calling the class or an instance runs it, and what it stores is for the methods
        yield from ((module, member) for member in owner.body if isinstance(member, ast.FunctionDef))
    if isinstance(unit, ast.Lambda) or function_of(module, unit):
        yield module, unit_of(module, unit)
    for binding in filter(None, (binding_of(module, node) for node in named)):
        yield from ((use.module, unit_of(use.module, use.node)) for use in references(analysis, binding))


def _loop_body(analysis: Analysis, call: Call) -> Call | None:
    """The call that one of JAX's loops makes. A carry keeps its type, and a row has that of its array."""
    places = _LOOPS.get(call.name, ())
    given = [call.argument(*place) or Unknown() for place in places]
    return merged(Call(analysis.value(given[0]), given[1:], site=call.site)) if given else None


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
                    self._follow(call, visit.body, is_certain and bool(taken))
                    self._map_uncalled(layer_of(self.analysis, call), visit.body)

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

    def _follow(self, call: Call, body: ShardMap | None, is_certain: bool, depth: int = _MOST_LAYERS) -> None:
        analysis, layer = self.analysis, layer_of(self.analysis, call.func)
        if not depth:
            return
        if isinstance(call.func, OneOf):
            for option in call.func.values:
                self._follow(merged(redirected(call, option)), body, False, depth - 1)
        elif layer and specs.binds_axes(layer):
            self._follow(self._mapped(layer, call, body), specs.body_under(analysis, layer), True, depth - 1)
        elif inner := passed_on(analysis, call, layer) or (body and _loop_body(analysis, call)):
            self._follow(inner, body, is_certain, depth - 1)
        elif collective := collective_of(analysis, call):
            self._apply(collective, body, is_certain)
        elif isinstance(call.func, Function):
            if body or self.explores or self._leads_on(call):
                self._enter(call, body)
        else:
            for target in targets(analysis, call):
                is_mapped = any(map(specs.binds_axes, target.through))
                if target.call.func != call.func and not is_mapped:
                    self._follow(target.call, body, is_certain and not target.through, depth - 1)
            for collective in observed_collectives(analysis, call):
                self._apply(collective, body, True, is_observed=True)

    def _apply(
        self, collective: Collective, body: ShardMap | None, is_certain: bool, is_observed: bool = False
    ) -> None:
        first = self.operands.first_round(collective.operand) if is_certain else ()
        leaves = first + self.operands.leaves(collective.operand)
        self.applications.append(Application(collective, leaves, body, is_certain, is_observed))

    def _leads_on(self, call: Call) -> bool:
        """Whether it calls, or hands on, one of the functions that lead to the seeds."""
        closure = call.func.closure if isinstance(call.func, Function) else None
        captured = closure.arguments.values() if closure else ()  # what a decorator's wrapper wraps
        values = map(self.analysis.value, (call.func, *call.args, *call.keywords.values(), *captured))
        return any(f.node in self.units for value in values for f in wrapped_functions(self.analysis, value))

    def _enter(self, call: Call, body: ShardMap | None) -> None:
        function = call.func
        if not isinstance(function, Function) or self._visits[function.node] >= _MOST_VISITS:
            return
        frame = self.analysis.frame(function, call)
        key = function, body, tuple((name, self._essence(given)) for name, given in frame.arguments.items())
        if key not in self._seen:
            self._seen.add(key)
            self._visits[function.node] += 1
            self._pending.append(_Visit(function.module, body_of(function.node), frame, body))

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
