"""What is known of an array inside `shard_map`: its state on each mesh axis."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from jaxfix.codemods.analysis.values import Const, Unknown, Value

KINDS = ("max", "min", "sum")  # the states of an unreduced value; the others are below
VARYING, INVARYING, REDUCED = "varying", "invarying", "reduced"

Axis = Value  # a constant, or a symbol such as a parameter, which may turn out to be any axis


class AxisTypes(NamedTuple):
    axes: frozenset[tuple[Axis, str]] = frozenset()  # "" where the state is not known
    is_complete: bool = False  # it is invarying on every axis that is not listed
    extreme: str = ""  # "max" or "min" if it is a device's own maximum or minimum
    origins: frozenset[ast.AST] = frozenset()  # the last collectives that it went through
    is_public_result: bool = False  # one of those is spelled with its `jax.lax` name

    def on(self, axis: Axis) -> str:
        listed = dict(self.axes)
        if axis in listed:
            return listed[axis]
        return INVARYING if self.is_complete and not any(may_be(axis, other) for other in listed) else ""

    @property
    def kind(self) -> str:
        states = {state for _, state in self.axes}
        return next((kind for kind in KINDS if kind in states), "")

    @property
    def pending(self) -> set[Axis]:
        return {axis for axis, state in self.axes if state in KINDS}

    def with_state(self, axes: Sequence[Axis], state: str) -> AxisTypes:
        kept = {old: "" if any(may_be(old, axis) for axis in axes) else was for old, was in self.axes}
        return self._replace(axes=frozenset((kept | dict.fromkeys(axes, state)).items()))


UNKNOWN = AxisTypes()
LITERAL = AxisTypes(is_complete=True)

Leaves = tuple[AxisTypes, ...]  # a pytree: the distinct types among its arrays


class TypedArray(Unknown):
    """An array of a known type, standing in for an argument or a result of `shard_map`."""

    def __init__(self, typed: AxisTypes) -> None:
        super().__init__()
        self.typed = typed

    def _key(self) -> tuple[object, ...]:
        return TypedArray, self.typed


def may_be(one: Axis, other: Axis) -> bool:
    return one == other or not (isinstance(one, Const) and isinstance(other, Const))


def agreed(options: Sequence[AxisTypes]) -> AxisTypes:
    """What holds whichever of some types a value has."""
    if len(options) == 1:
        return options[0]
    # A running maximum starts as a constant.
    extreme = _only(option.extreme for option in options if option != LITERAL)
    return _merged(options, {axis: _only(states) for axis, states in _columns(options)}, extreme)


def combined(operands: Sequence[AxisTypes], extreme: str = "") -> AxisTypes:
    """The result of an ordinary operation, if JAX accepts it."""
    return _merged(operands, {axis: _dominant(states) for axis, states in _columns(operands)}, extreme)


def _merged(parts: Sequence[AxisTypes], axes: dict[Axis, str], extreme: str) -> AxisTypes:
    origins = frozenset(origin for part in parts for origin in part.origins)
    is_complete, is_public = all(p.is_complete for p in parts), any(p.is_public_result for p in parts)
    return AxisTypes(frozenset(axes.items()), is_complete, extreme, origins, is_public)


def _columns(parts: Sequence[AxisTypes]) -> Iterable[tuple[Axis, set[str]]]:
    axes = {axis for part in parts for axis, _ in part.axes}
    return ((axis, {part.on(axis) for part in parts}) for axis in axes)


def _only(states: Iterable[str]) -> str:
    distinct = set(states)
    return distinct.pop() if len(distinct) == 1 else ""


def _dominant(states: set[str]) -> str:
    if pending := states.intersection(KINDS):
        return _only(pending)
    return VARYING if VARYING in states else _only(states)


def describe(state: str) -> str:
    return f"a pending {state}" if state in KINDS else state


def axis_names(axes: Iterable[Axis], unknown: str = "its axis") -> str:
    """For a message."""
    names = sorted(repr(axis.value) if isinstance(axis, Const) else "" for axis in axes)
    return " and ".join(names) if names and all(names) else unknown
