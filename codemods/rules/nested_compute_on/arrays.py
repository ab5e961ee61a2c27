"""Which values are certainly arrays inside a region."""

from __future__ import annotations

import ast

from jaxfix.codemods.analysis.arguments import defaults_of
from jaxfix.codemods.analysis.arrays.operations import METHODS
from jaxfix.codemods.analysis.calls import invocations, targets
from jaxfix.codemods.analysis.flow import is_mutated, returns_of, written_value
from jaxfix.codemods.analysis.module import Module
from jaxfix.codemods.analysis.reaching import uses_of
from jaxfix.codemods.analysis.scopes import Binding, FunctionNode, scope_for
from jaxfix.codemods.analysis.values import Call, Expr, Frame, Items, Lazy, Unknown
from jaxfix.codemods.rules.nested_compute_on.call_graph import CallGraph
from jaxfix.codemods.rules.nested_compute_on.dead_code import is_evaluated_early
from jaxfix.codemods.rules.nested_compute_on.movable import ARRAY_ATTRIBUTES
from jaxfix.codemods.rules.nested_compute_on.placements import layer_placement

_OPERATIONS = ("jax.numpy.", "jax.lax.", "jax.nn.", "jax.random.", "jax.scipy.", "jax.image.", "jax.ops.")
_NOT_ARRAYS = frozenset(
    """shape ndim size dtype finfo iinfo result_type promote_types issubdtype isdtype isscalar iterable
    can_cast iscomplexobj isrealobj broadcast_shapes einsum_path vectorize frompyfunc array_repr array_str
    axis_size padtype_to_pads conv_dimension_numbers key_impl stop_gradient""".split()  # noqa: SIM905
)
_USUAL_NAMES = ("jnp.", "lax.", "jax.numpy.", "jax.nn.", "jax.lax.")
_ARRAY_METHODS = METHODS | {"get", "sort"}


class Arrays:
    """Shows that a value holds nothing but traced arrays, in whatever containers."""

    def __init__(self, graph: CallGraph) -> None:
        self.context, self.analysis, self.graph = graph.context, graph.analysis, graph
        self._known: dict[Expr, bool] = {}
        self._assumed: dict[Expr, bool] = {}

    def holds(self, lazy: Lazy) -> bool:
        if isinstance(lazy, Items):
            return not lazy.open and all(map(self.holds, lazy.items))
        if not isinstance(lazy, Expr):
            return isinstance(lazy, Unknown) and not lazy.expr and not lazy.parameter  # a loop's operand
        if lazy in self._known:
            return self._known[lazy]
        if lazy in self._assumed:
            return True  # a loop is as good as the values that enter it
        is_outermost, earlier = not self._assumed, len(self._assumed)
        self._assumed[lazy] = True
        holds = self.analysis.fuel.spend(*lazy[:2]) and self._holds(lazy)
        if not holds:
            self._known[lazy] = False
            while len(self._assumed) > earlier:  # these may rest on it
                self._assumed.popitem()
        if is_outermost:
            self._known |= self._assumed
            self._assumed = {}
        return holds

    def _holds(self, expr: Expr) -> bool:
        match expr.node:
            case ast.Name():
                bindings = self.analysis.bindings(expr)
                return bool(bindings) and all(self.binds(binding, expr.frame) for binding in bindings)
            case ast.BinOp(left, _, right) | ast.Compare(
                left, [ast.Lt() | ast.LtE() | ast.Gt() | ast.GtE()], [right]
            ):
                sides = [expr.at(side) for side in (left, right)]
                values = map(self.analysis.value, sides)
                is_sequence = any(
                    isinstance(value, Items) or isinstance(self.analysis.constant(value), str)
                    for value in values
                )
                return (all if is_sequence else any)(map(self.holds, sides))
            case (
                ast.UnaryOp(ast.USub() | ast.UAdd() | ast.Invert(), part)
                | ast.Subscript(part)
                | ast.Starred(part)
            ):
                return self.holds(expr.at(part))
            case ast.Compare(left, [ast.Eq() | ast.NotEq()], [ast.Constant(int() | float())]):
                return self.holds(expr.at(left))
            case ast.Attribute(base, name):
                return name in ARRAY_ATTRIBUTES and self.holds(expr.at(base))
            case ast.Tuple(parts) | ast.List(parts) | ast.Dict(_, parts):
                return all(self.holds(expr.at(part)) for part in parts)
            case ast.IfExp(_, body, orelse):
                return self.holds(expr.at(body)) and self.holds(expr.at(orelse))
            case ast.Call(ast.Attribute(ast.Subscript(ast.Attribute(base, "at")))):
                return self.holds(expr.at(base))  # without its method, `x.at[i]` is no array
            case ast.Call(ast.Attribute(base, name)) if name in _ARRAY_METHODS and self.holds(expr.at(base)):
                return not (name == "get" and expr.node.args)  # a dict's default may be anything
            case ast.Call():
                return self._returns_arrays(expr)
        return False

    def binds(self, binding: Binding, frame: Frame | None) -> bool:
        if binding.kind == "parameter":
            while frame and frame.function.node is not binding.statement:
                frame = frame.function.closure
            is_traced = binding.statement in self.graph.traced and not (
                frame and binding.name in frame.arguments
            )
            if is_traced and isinstance(binding.statement, FunctionNode):
                return binding.name not in defaults_of(binding.statement.args)
            calls = self.graph.merged.get(frame, [frame]) if frame else []
            given = [call.arguments.get(binding.name) for call in calls]
            return bool(given) and all(argument is not None and self.holds(argument) for argument in given)
        if binding.value is None or binding.kind not in ("assign", "augment", "loop"):
            return False
        if isinstance(binding.value, ast.List | ast.Dict) and is_mutated(binding):
            return False
        value = Expr(binding.module, binding.value, frame)
        if is_evaluated_early(self.analysis, value) or _may_be_a_key(binding):
            return False
        if (
            binding.kind == "augment"
            and isinstance(binding.node, ast.Name)
            and self.holds(value.at(binding.node))
        ):
            return True
        part = written_value(binding) if binding.kind == "assign" else None
        return self.holds(value.at(part) if part else value)

    def _returns_arrays(self, expr: Expr) -> bool:
        call = self.analysis.call(expr)
        if call.name.startswith(_OPERATIONS):
            counts_devices = call.name == "jax.lax.psum" and not all(map(self.holds, call.args[:1]))
            word = call.name.rpartition(".")[2]
            is_array = word.islower() and word not in _NOT_ARRAYS and ".initializers." not in call.name
            return (is_array and not counts_devices) or (
                call.name.endswith("gradient") and any(map(self.holds, call.args))
            )
        if call.name == "jax.device_put":
            return True
        if isinstance(call.func, Call) and call.func.name in ("jax.jit", "jax.vmap", "jax.grad"):
            return True
        found = list(targets(self.analysis, call))
        if all(any(layer_placement(self.context, layer) for layer in target.through) for target in found):
            return True
        runs = invocations(self.analysis, expr)
        returned = [(run.frame, returns_of(run.function.node)) for run in runs]
        return len(runs) == len(found) and all(
            nodes and all(self.holds(Expr(frame.function.module, node, frame)) for node in nodes)
            for frame, nodes in returned
        )


def _may_be_a_key(binding: Binding) -> bool:
    """Looping over a dict of arrays, or unpacking one, gives its keys."""
    if not isinstance(binding.value, ast.Name) or not (binding.path or binding.kind == "loop"):
        return False
    parents = ((use, binding.module.parent(use)) for use in uses_of(binding))
    return any(isinstance(parent, ast.Subscript) and parent.slice is use for use, parent in parents)


def is_only_an_operand(module: Module, function: FunctionNode, name: str) -> bool:
    """Whether a parameter is only used in arithmetic, where a number serves as well as an array."""
    bindings = scope_for(module, function).table.get(name, [])
    for use in uses_of(bindings[0]) if bindings else ():
        node: ast.AST = use
        while isinstance(parent := module.parent(node), ast.BinOp) and not isinstance(parent.op, ast.MatMult):
            node = parent
        is_argument = (
            isinstance(parent, ast.Call)
            and node in parent.args[:1]
            and ast.unparse(parent.func).startswith(_USUAL_NAMES)
        )
        if not (is_argument or (node is not use and isinstance(parent, ast.Return | ast.Lambda))):
            return False
    return True
