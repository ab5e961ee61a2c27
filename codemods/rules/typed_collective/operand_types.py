"""The type of an expression, from the values that the analysis finds for it."""

from __future__ import annotations

import ast
from collections.abc import Iterable

from jaxfix.codemods.analysis.calls import Layer, layer_of
from jaxfix.codemods.analysis.core import Analysis
from jaxfix.codemods.analysis.frames import frame_for, merged, redirected
from jaxfix.codemods.analysis.model import Trait
from jaxfix.codemods.analysis.recursion import recursive
from jaxfix.codemods.analysis.scopes import bound_at, scope_of
from jaxfix.codemods.analysis.values import (
    Attribute,
    Call,
    Carried,
    Const,
    Entries,
    Expr,
    External,
    Instance,
    Item,
    Items,
    Lazy,
    OneOf,
    Operation,
    SomeEntries,
    SomeItems,
    Unknown,
    Value,
    contents,
    one_of,
)
from jaxfix.codemods.models.jax import TREE_MAPS
from jaxfix.codemods.rules.typed_collective import specs
from jaxfix.codemods.rules.typed_collective.axis_types import (
    LITERAL,
    UNKNOWN,
    VARYING,
    AxisTypes,
    Leaves,
    TypedArray,
    agreed,
    combined,
)
from jaxfix.codemods.rules.typed_collective.collectives import axes_of, collective_of

_MOST_LEAVES = 16  # distinct types in one pytree; of more, only what they agree on is kept


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_LIBRARIES = ("jax.numpy.", "jax.lax.", "jax.nn.", "jax.scipy.", "jax.random.", "optax.tree")
_PLACERS = ("jax.device_put", "jax.reshard", "jax.sharding.reshard", "jax.lax.with_sharding_constraint")
_STATIC = _words("shape ndim size dtype itemsize result_type finfo iinfo axis_size")
_EXTREMES = {
    **dict.fromkeys(("max", "amax", "nanmax", "reduce_max", "tree_max", "any"), "max"),
    **dict.fromkeys(("min", "amin", "nanmin", "reduce_min", "tree_min", "all"), "min"),
}
REARRANGING = _words(
    "array asarray astype atleast_1d broadcast_to convert_element_type copy expand_dims flatten float32 "
    "moveaxis ravel reshape squeeze stop_gradient swapaxes transpose"
)
_METHODS = _words("add clip cumsum dot get mean prod repeat round set std sum take var")
_MONOTONE = _words("ceil clip exp exp2 floor log log1p log2 nan_to_num round sqrt")
_SCALING = (ast.Add, ast.Sub, ast.Mult, ast.Div)


class OperandTypes:
    def __init__(self, analysis: Analysis) -> None:
        self.analysis = analysis
        self._known: dict[Lazy, Leaves] = {}

    def leaves(self, lazy: Lazy) -> Leaves:
        fuel = self.analysis.fuel
        if lazy not in self._known:
            if not fuel.descend():
                return (UNKNOWN,)
            self._known[lazy] = (UNKNOWN,)  # what a cycle sees
            found = self._of_expr(lazy) if isinstance(lazy, Expr) else self._of_value(lazy)
            distinct = tuple(dict.fromkeys(found)) or (LITERAL,)
            self._known[lazy] = distinct if len(distinct) <= _MOST_LEAVES else (agreed(distinct),)
            fuel.depth -= 1
        return self._known[lazy]

    def typed(self, lazy: Lazy) -> AxisTypes:
        return agreed(self.leaves(lazy))

    def first_round(self, lazy: Lazy) -> Leaves:
        """What a variable that a loop rebinds, as in `x = ppermute(x, ...)`, holds when the loop starts."""
        if not (isinstance(lazy, Expr) and isinstance(lazy.node, ast.Name)):
            return ()
        module, start = lazy.module, lazy.module.start(lazy.node)
        bindings = self.analysis.bindings(lazy)
        is_local = all(binding.scope is scope_of(module, lazy.node) for binding in bindings)
        earlier = [binding for binding in bindings if bound_at(binding) <= start]
        if not is_local or len(bindings) < 2 or len(earlier) != 1:
            return ()
        return self.leaves(self.analysis.bound_value(earlier[0], lazy.frame))

    def _of_expr(self, expr: Expr) -> Iterable[AxisTypes]:
        bindings = self.analysis.bindings(expr) if isinstance(expr.node, ast.Name) else []
        value = self.analysis.value(expr)
        match bindings:
            case [loop] if loop.kind == "loop" and loop.value and isinstance(value, Unknown | Item):
                source = Expr(loop.module, loop.value, frame_for(loop, expr.frame))
                return self.leaves(source)
        match expr.node:
            case ast.Call(ast.Attribute(table, "values" | "items")):
                return self.leaves(expr.at(table))
        return self.leaves(value)

    def _of_value(self, value: Value) -> Iterable[AxisTypes]:
        match value := _opened(self.analysis, value):
            case _ if value.changes:  # a part of it may have been finished in place
                return [UNKNOWN]
            case TypedArray(typed=typed):
                return [typed]
            case Carried(source=Expr() | Value() as source):
                return self.leaves(source)
            case Const() | External():
                return [LITERAL]
            case Items(open=False) | Entries(open=False) | SomeItems() | SomeEntries():
                return self._of_all(contents(value))
            case Instance(_, Call() as made) if not made.open:
                return self._of_all((*made.args, *made.keywords.values()))
            case OneOf(options):
                return [agreed(self._of_all(options))]
            case Operation(ast.BitOr, operands) if any(isinstance(part, Entries) for part in operands):
                return [UNKNOWN]  # some entries replace others
            case Operation(operator, operands):
                return [self._of_operation(operator, operands)]
            case Attribute(base, name):
                return [LITERAL if name in _STATIC else self.typed(base)]
            case Item(base, key):
                whole = self.typed(base)
                return [combined([whole, self.typed(key)], whole.extreme)]
            case Call():
                return self._of_call(value)
            case Unknown(Expr() as expr):
                return self._of_syntax(expr)
        return [UNKNOWN]

    def _of_all(self, parts: Iterable[Lazy]) -> list[AxisTypes]:
        return [leaf for part in parts for leaf in self.leaves(part)]

    def _of_syntax(self, expr: Expr) -> Iterable[AxisTypes]:
        """The forms that the analysis does not follow."""
        match expr.node:
            case ast.Subscript(base, ast.Slice()):
                return [self.typed(expr.at(base))]
            case ast.Slice():
                return [LITERAL]
            case ast.Name(ctx=ast.Store()) if isinstance(
                update := expr.module.parent(expr.node), ast.AugAssign
            ):
                before = one_of(
                    self.analysis.bound_value(b, expr.frame) for b in self.analysis.bindings(expr)
                )
                return [self._of_operation(type(update.op), (before, expr.at(update.value)))]
        return [UNKNOWN]

    def _of_operation(self, operator: type[ast.AST], operands: Iterable[Lazy]) -> AxisTypes:
        """A maximum that is scaled or shifted is still no subtotal."""
        types = [self.typed(operand) for operand in operands]
        scaled = types if operator in (ast.Add, ast.Mult) else types[: operator in _SCALING]
        extremes = {each.extreme for each in types if each.extreme or VARYING in dict(each.axes).values()}
        return combined(
            types, extremes.pop() if len(extremes) == 1 and any(t.extreme for t in scaled) else ""
        )

    def _of_call(self, call: Call) -> Iterable[AxisTypes]:
        if collective := collective_of(self.analysis, call):
            return map(collective.applied_to, self.leaves(collective.operand))
        arguments = [*call.args, *call.keywords.values()]
        match call.func:
            case Attribute(base, "values" | "items"):
                return self.leaves(base)
            case Attribute(base, name) if name in _METHODS | REARRANGING or name in _EXTREMES:
                return [self._of_function(name, [base, *arguments], call)]
            case External("builtins.dict") if call.args and call.keywords:
                return [UNKNOWN]
            case External("builtins.tuple" | "builtins.list" | "builtins.dict" | "jax.tree.leaves"):
                return self._of_all(arguments)
            case External("jax.tree.reduce" | "jax.tree_util.tree_reduce" | "functools.reduce") if call.args:
                word = self.analysis.name(call.args[0]).rpartition(".")[2].removesuffix("imum")
                return [
                    self.typed(Items(arguments[1:]))._replace(extreme=word) if word in _EXTREMES else UNKNOWN
                ]
            case External("jax.lax.axis_index") if arguments:
                return [LITERAL.with_state(axes_of(self.analysis, arguments[0]), VARYING)]
            case External(name) if name.startswith(_LIBRARIES) and name not in self.analysis.models.drivers:
                return [self._of_function(name.rpartition(".")[2], arguments, call)]
        return [UNKNOWN]

    def _of_function(self, name: str, arguments: list[Lazy], call: Call) -> AxisTypes:
        if name in _STATIC:
            return LITERAL
        if name.endswith("_like"):  # what these keep differs between releases
            return UNKNOWN
        operands = [self.typed(argument) for argument in arguments] + [UNKNOWN] * call.open
        extreme = _EXTREMES.get(name, "")
        if call.name in ("jax.lax.max", "jax.lax.min") or name in ("maximum", "minimum"):
            extreme = name[:3] if any(operand.extreme == name[:3] for operand in operands) else ""
        elif name.endswith("norm") and self.analysis.name(call.argument(1, "ord") or Unknown()).endswith(
            ".inf"
        ):
            extreme = "max"
        elif name in REARRANGING | _MONOTONE and operands:
            extreme = operands[0].extreme
        return combined(operands, extreme)


@recursive(otherwise=Unknown())
def _opened(analysis: Analysis, value: Value) -> Value:
    """Look through transforms and placements, so that a tuple which they return can be unpacked."""
    if isinstance(value, Item | Attribute):
        base = _opened(analysis, value.base)
        if base == value.base or not isinstance(base, Items | Entries | Instance):
            return value
        part = (
            analysis.item(base, value.key)
            if isinstance(value, Item)
            else analysis.attribute(base, value.name)
        )
        return _opened(analysis, part)
    if not isinstance(value, Call):
        return value
    if sharding := value.argument(1 if value.name in _PLACERS else None, "out_sharding", "out_shardings"):
        return specs.placed_by(analysis, sharding)
    layer = layer_of(analysis, value.func)
    if layer and layer.name in specs.SHARD_MAPS:
        return specs.leaving(analysis, layer)
    if layer and "out_shardings" in layer.call.keywords:
        return specs.placed_by(analysis, layer.call.keywords["out_shardings"])
    inner = passed_on(analysis, value, layer) if not layer or _keeps_types(layer) else None
    return _opened(analysis, analysis.result(inner)) if inner else value


def _keeps_types(layer: Layer) -> bool:
    is_other = specs.binds_axes(layer) or layer.traits & (Trait.DIFFERENTIATES | Trait.ONLY_TRACES)
    return layer.is_known and not is_other


def passed_on(analysis: Analysis, call: Call, layer: Layer | None) -> Call | None:
    """The call that a transform makes. The function of a `tree.map` gets whole trees, for their leaves."""
    if layer:
        return merged(redirected(call, analysis.value(layer.function)))
    if call.name in TREE_MAPS and len(call.args) > 1:
        return merged(Call(analysis.value(call.args[0]), call.args[1:], site=call.site, open=call.open))
    return None
