"""Which values are certainly arrays inside a region, and which may be in host memory."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from weakref import WeakKeyDictionary

from jaxfix.codemods.analysis.calls import invocations, targets
from jaxfix.codemods.analysis.core import Analysis
from jaxfix.codemods.analysis.flow import is_mutated, returns_of
from jaxfix.codemods.analysis.module import Module
from jaxfix.codemods.analysis.reaching import uses_of
from jaxfix.codemods.analysis.references import callers, uses_of_names
from jaxfix.codemods.analysis.scopes import Binding, FunctionNode, scope_for
from jaxfix.codemods.analysis.values import Call, Entries, Expr, External, Frame, Items, Lazy, Unknown
from jaxfix.codemods.checking.context import Context
from jaxfix.codemods.rules.nested_compute_on.dead_code import ARRAY_METHODS, METADATA, is_evaluated_early
from jaxfix.codemods.rules.nested_compute_on.graph import Graph
from jaxfix.codemods.rules.nested_compute_on.placements import Placement, layer_placement

Spaces = str | tuple["Spaces", ...] | list["Spaces"] | dict[object, "Spaces"] | None  # None is not known

_OPERATIONS = ("jax.numpy.", "jax.lax.", "jax.nn.", "jax.random.", "jax.scipy.", "jax.image.", "jax.ops.")
_NOT_ARRAYS = frozenset(
    """shape ndim size dtype finfo iinfo result_type promote_types issubdtype isdtype isscalar iterable
    can_cast iscomplexobj isrealobj broadcast_shapes einsum_path vectorize frompyfunc array_repr array_str
    axis_size padtype_to_pads conv_dimension_numbers key_impl stop_gradient""".split()  # noqa: SIM905
)
_ARRAY_ATTRIBUTES = frozenset({"T", "mT", "real", "imag"})
_MOST_STEPS = 2_000
_IN_HOST_MEMORY: WeakKeyDictionary[Analysis, dict[Expr, bool]] = WeakKeyDictionary()


class Arrays:
    """Shows that a value holds nothing but traced arrays, in whatever containers."""

    def __init__(self, graph: Graph) -> None:
        self.context, self.analysis, self.graph = graph.context, graph.analysis, graph
        self._known: dict[Expr, bool] = {}
        self._assumed: dict[Expr, bool] = {}
        self._steps = 0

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
        self._steps = 0 if is_outermost else self._steps + 1
        self._assumed[lazy] = True
        holds = self._steps < _MOST_STEPS and self._holds(lazy)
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
                return name in _ARRAY_ATTRIBUTES and self.holds(expr.at(base))
            case ast.Tuple(parts) | ast.List(parts) | ast.Dict(_, parts):
                return all(self.holds(expr.at(part)) for part in parts)
            case ast.IfExp(_, body, orelse):
                return self.holds(expr.at(body)) and self.holds(expr.at(orelse))
            case ast.Call(ast.Attribute(ast.Subscript(ast.Attribute(base, "at")))):
                return self.holds(expr.at(base))  # without its method, `x.at[i]` is no array
            case ast.Call(ast.Attribute(base, name)) if name in ARRAY_METHODS and self.holds(expr.at(base)):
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
                return binding.name not in defaulted(binding.statement)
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
        if isinstance(value.node, ast.Tuple) and len(binding.path) == 1 and binding.kind == "assign":
            value = (
                value.at(value.node.elts[binding.path[0]])
                if binding.path[0] < len(value.node.elts)
                else value
            )
        return self.holds(value)

    def _returns_arrays(self, expr: Expr) -> bool:
        call = self.analysis.call(expr)
        if call.name.startswith(_OPERATIONS):
            counts_devices = call.name == "jax.lax.psum" and not all(map(self.holds, call.args[:1]))
            word = call.name.rpartition(".")[2]
            is_array = word.islower() and word not in _NOT_ARRAYS and ".initializers." not in call.name
            return (is_array and not counts_devices) or (
                call.name.endswith("gradient") and self.holds(call.args[0])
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


def defaulted(function: FunctionNode) -> dict[str, ast.expr]:
    """The parameters that have a default, which the new form does not trace."""
    signature = function.args
    pairs = [
        *zip(reversed(signature.posonlyargs + signature.args), reversed(signature.defaults), strict=False),
        *zip(signature.kwonlyargs, signature.kw_defaults, strict=True),
    ]
    return {parameter.arg: default for parameter, default in pairs if default}


def is_only_an_operand(module: Module, function: FunctionNode, name: str) -> bool:
    """Whether a parameter is only used in arithmetic, where a number serves as well as an array."""
    bindings = scope_for(module, function).table.get(name, [])
    for use in uses_of(bindings[0]) if bindings else ():
        node: ast.AST = use
        while isinstance(parent := module.parent(node), ast.BinOp) and not isinstance(parent.op, ast.MatMult):
            node = parent
        is_argument = isinstance(parent, ast.Call) and node in parent.args[:1] and _is_jnp(parent.func)
        if not (is_argument or (node is not use and isinstance(parent, ast.Return | ast.Lambda))):
            return False
    return True


def _is_jnp(func: ast.expr) -> bool:
    return isinstance(func, ast.Attribute) and ast.unparse(func.value) in (
        "jnp",
        "jax.numpy",
        "jax.nn",
        "lax",
        "jax.lax",
    )


def spaces_of(context: Context, placement: Placement) -> Spaces:
    if placement.spaces is None:
        return None if placement.call.open else "Device"
    return _spaces(context, placement.spaces, 6)


def _spaces(context: Context, lazy: Lazy, depth: int) -> Spaces:
    value = context.analysis.value(lazy)
    if isinstance(value, External) and value.name.endswith(("Space.Host", "Space.Device")):
        return value.name.rpartition(".")[2]
    if not isinstance(value, Items | Entries) or value.open or not depth:
        return None
    held = value.items if isinstance(value, Items) else value.entries.values()
    parts = [_spaces(context, part, depth - 1) for part in held]
    if None in parts:
        return None
    if isinstance(value, Entries):
        return dict(zip(value.entries, parts, strict=True))
    return tuple(parts) if value.kind == "tuple" else parts


def is_all_device(spaces: Spaces) -> bool:
    if isinstance(spaces, str | None):
        return spaces == "Device"
    return all(map(is_all_device, spaces.values() if isinstance(spaces, dict) else spaces))


def mentions_host(module: Module) -> bool:
    return b".Host" in module.code or b"pinned_host" in module.code


def parks_arrays(context: Context, module: Module) -> bool:
    """Whether a module moves arrays to host memory, which its users may then pass back to it."""
    uses = uses_of_names(context.analysis, module, ["jax.device_put"]) if mentions_host(module) else []
    calls = (module.parent(use.node) for use in uses)
    places = [place for call in calls if isinstance(call, ast.Call) for place in call.args[1:]]
    return may_be_in_host_memory(context, *(Expr(module, place) for place in places))


def may_be_in_host_memory(context: Context, *sources: Expr) -> bool:
    """Whether a host array visibly flows into some expressions, through variables, results and callers."""
    known = _IN_HOST_MEMORY.setdefault(context.analysis, {})
    pending = list(sources)
    seen = {source.node for source in sources}
    for expr in pending:
        if len(seen) > _MOST_STEPS:
            known.update(dict.fromkeys(pending, True))
        if known.get(expr) or _is_host_source(context, expr):
            return True
        for earlier in () if expr in known else _inputs(context, expr):
            if earlier.node not in seen:
                seen.add(earlier.node)
                pending.append(earlier)
    known.update(dict.fromkeys(pending, False))
    return False


def _is_host_source(context: Context, expr: Expr) -> bool:
    if isinstance(expr.node, ast.Constant):
        return expr.node.value in ("pinned_host", "unpinned_host")
    if isinstance(expr.node, ast.Call):
        return any(
            not is_all_device(spaces_of(context, placement)) for placement in _placements(context, expr)
        )
    return isinstance(expr.node, ast.Attribute) and context.analysis.name(expr).endswith("Space.Host")


def _placements(context: Context, call: Expr) -> list[Placement]:
    """For each way that a call may go, the region that its result comes out of."""
    found = targets(context.analysis, context.analysis.call(call))
    entered = ([p for layer in t.through if (p := layer_placement(context, layer))] for t in found)
    return [placements[0] for placements in entered if placements]


def _inputs(context: Context, expr: Expr) -> Iterator[Expr]:
    node, analysis = expr.node, context.analysis
    if isinstance(node, ast.Attribute) and node.attr in METADATA:
        return
    if isinstance(node, ast.Call):
        if _placements(context, expr):
            return
        for run in invocations(analysis, expr):
            yield from (Expr(run.function.module, value) for value in returns_of(run.function.node) or ())
    for binding in analysis.bindings(expr):
        for source in analysis.imported_bindings(binding) if binding.kind == "import" else [binding]:
            yield from _sources_of(context, source)
    for child in ast.iter_child_nodes(node):
        part = child.value if isinstance(child, ast.keyword) else child
        part = part.iter if isinstance(part, ast.comprehension) else part
        if isinstance(part, ast.expr):
            yield Expr(expr.module, part)


def _sources_of(context: Context, binding: Binding) -> Iterator[Expr]:
    if binding.value is not None:
        yield Expr(binding.module, binding.value)
    if binding.kind == "parameter" and isinstance(binding.statement, FunctionNode):
        for run in callers(context.analysis, binding.module, binding.statement).invocations:
            given = run.frame.arguments.get(binding.name)
            if isinstance(given, Expr):
                yield given._replace(frame=None)
            elif (site := run.frame.site) and isinstance(
                site.node, ast.Call
            ):  # a loop's operands, or `*args`
                yield from (Expr(site.module, argument) for argument in site.node.args)
