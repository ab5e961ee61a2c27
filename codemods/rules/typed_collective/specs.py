"""The types that partition specs give to the arguments and results of `shard_map`."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from jaxfix.codemods.analysis.calls import Layer, targets
from jaxfix.codemods.analysis.core import Analysis
from jaxfix.codemods.analysis.recursion import recursive
from jaxfix.codemods.analysis.values import (
    Attribute,
    Call,
    Const,
    Entries,
    External,
    Function,
    Instance,
    Item,
    Items,
    Lazy,
    OneOf,
    Unknown,
    Value,
)
from jaxfix.codemods.models.pytest import is_test_file
from jaxfix.codemods.rules.typed_collective.axis_types import (
    INVARYING,
    KINDS,
    REDUCED,
    VARYING,
    AxisTypes,
    TypedArray,
    agreed,
)
from jaxfix.codemods.rules.typed_collective.collectives import axes_of

_OLD_SHARD_MAP = "jax.experimental.shard_map.shard_map"
SHARD_MAPS = ("jax.shard_map", _OLD_SHARD_MAP, "flax.nnx.shard_map")
_PMAPS = ("jax.pmap", "flax.nnx.pmap", "equinox.filter_pmap")
_SPECS = ("jax.P", "jax.sharding.PartitionSpec", "jax._src.partition_spec.PartitionSpec")
_SHARDINGS = ("jax.NamedSharding", "jax.sharding.NamedSharding")


class ShardMap(NamedTuple):
    """The `shard_map` that some code runs in."""

    is_checked: bool | None  # `check_vma`, if it is known
    setting: str = "check_vma=False"  # what switches the check off, for a message
    is_in_a_test: bool = False


def binds_axes(layer: Layer) -> bool:
    return layer.name in SHARD_MAPS + _PMAPS


def body_under(analysis: Analysis, layer: Layer) -> ShardMap:
    site = layer.call.site
    is_in_a_test = site is not None and is_test_file(site.module.path)
    if layer.name in _PMAPS:
        return ShardMap(False, "pmap, which checks no types", is_in_a_test)
    given = layer.call.argument(4 if layer.name == _OLD_SHARD_MAP else None, "check_vma", "check_rep")
    if given is None:
        return ShardMap(None if layer.call.open else True)
    flag = analysis.constant(given)
    return ShardMap(None if flag is None else bool(flag), is_in_a_test=is_in_a_test)


def entering(analysis: Analysis, layer: Layer, call: Call | None, is_nested: bool) -> list[Lazy]:
    """The arguments as the body sees them. Where the spec is not known, an argument keeps its own type."""
    if layer.name in _PMAPS:
        return list(call.args) if call else [Unknown() for _ in range(_parameter_count(analysis, layer))]
    given = layer.call.argument(2 if layer.name == _OLD_SHARD_MAP else None, "in_specs")
    specs = analysis.value(given or Unknown())
    manual = layer.call.argument(None, "axis_names", "auto")
    arguments = list(call.args) if call else []
    if isinstance(specs, Items) and not specs.open:
        each = list(specs.items)
    else:
        is_counted = call is not None and not call.open
        each = [specs] * (len(arguments) if is_counted else _parameter_count(analysis, layer))

    def within(typed: AxisTypes) -> AxisTypes:
        if manual is None and not is_nested:
            return typed
        # The state on the axes of another shard_map is not in the spec.
        named = axes_of(analysis, layer.call.argument(None, "axis_names") or Const(None))
        plain = {(axis, INVARYING) for axis in named if typed.on(axis) == INVARYING}
        return AxisTypes(typed.axes | plain)

    arguments += [Unknown() for _ in each[len(arguments) :]]
    return [
        _held(analysis, spec, within) or argument for spec, argument in zip(each, arguments, strict=False)
    ]


def leaving(analysis: Analysis, layer: Layer) -> Value:
    given = layer.call.argument(3 if layer.name == _OLD_SHARD_MAP else None, "out_specs")
    return placed_by(analysis, given or Unknown())


def placed_by(analysis: Analysis, sharding: Lazy) -> Value:
    """An array outside `shard_map`. Operations there move its split, so only what it owes is kept."""
    return _held(analysis, sharding, _owed) or Unknown()


def _owed(typed: AxisTypes) -> AxisTypes:
    return AxisTypes(frozenset(pair for pair in typed.axes if pair[1] in (*KINDS, REDUCED)))


def is_spec(call: Call) -> bool:
    return call.name in _SPECS + _SHARDINGS


def kind_of(analysis: Analysis, given: Lazy) -> str:
    """The kind that an `unreduced_kind=` gives, or "" if that is not known."""
    match analysis.value(given):
        case Const(None):
            return "sum"
        case Const(str(kind)):  # JAX takes no string, but write-ups do
            pass
        case Item(External(enum), Const(str(kind))) if enum.endswith(".UnreducedKind"):
            pass
        case other:
            kind = analysis.name(other).rpartition(".UnreducedKind.")[2]
    return kind if kind in KINDS else ""


def _parameter_count(analysis: Analysis, layer: Layer) -> int:
    call = next(targets(analysis, Call(analysis.value(layer.function)))).call
    if not isinstance(call.func, Function):
        return 1
    signature = call.func.node.args
    positional = signature.posonlyargs + signature.args
    required = positional[len(call.args) : len(positional) - len(signature.defaults)]
    return sum(parameter.arg not in call.keywords for parameter in required)


@recursive(otherwise=None)
def _held(analysis: Analysis, given: Lazy, adjusted: Callable[[AxisTypes], AxisTypes]) -> Value | None:
    """A pytree of specs as a pytree of arrays."""

    def part(spec: Lazy) -> Value:
        return _held(analysis, spec, adjusted) or Unknown()

    match specs := analysis.value(given):
        case Items(items, kind, False):
            return Items(map(part, items), kind)
        case Entries(pairs, False):
            return Entries({key: part(spec) for key, spec in pairs})
        case Instance(cls, Call(func, args, pairs)):
            return Instance(cls, Call(func, map(part, args), {key: part(spec) for key, spec in pairs}))
        case OneOf(options):
            known = [held.typed for held in map(part, options) if isinstance(held, TypedArray)]
            return TypedArray(agreed(known)) if len(known) == len(options) else None
    spec = _spec(analysis, specs)
    typed = _typed(analysis, spec) if spec else None
    return None if typed is None else TypedArray(adjusted(typed))


def _spec(analysis: Analysis, value: Value) -> Call | None:
    """The `PartitionSpec(...)` that a value amounts to."""
    match value:
        case Call() if value.name in _SPECS:
            return value
        case Call() if value.name in _SHARDINGS:
            return _spec(analysis, analysis.value(value.argument(1, "spec") or Unknown()))
        case Attribute(base, "spec"):
            return _spec(analysis, base)
        case Call(Attribute(base, "update"), ()) if not value.open and (old := _spec(analysis, base)):
            changes = dict(value.keywords)
            parts = [changes.pop("partitions")] if "partitions" in changes else old.args
            return Call(old.func, parts, {**old.keywords, **changes}, old.site, old.open)
    return None


def _typed(analysis: Analysis, spec: Call) -> AxisTypes | None:
    def axes(keyword: str) -> tuple[Value, ...]:
        return axes_of(analysis, spec.argument(None, keyword) or Const(None))

    given = analysis.value(spec.argument(None, "unreduced_kind") or Const(None))
    has_hidden_keywords = spec.site and any(k.arg is None for k in getattr(spec.site.node, "keywords", ()))
    if spec.open and has_hidden_keywords:
        return None
    kind = kind_of(analysis, given)
    states = {axis: VARYING for part in spec.args for axis in axes_of(analysis, part)}
    states |= dict.fromkeys(axes("reduced"), REDUCED)
    states |= dict.fromkeys(axes("unreduced"), kind)
    return AxisTypes(frozenset(states.items()), is_complete=not spec.open)
