"""Python's operators and plain builtins, applied to values."""

from __future__ import annotations

import ast
import math
import operator
from collections.abc import Callable, Iterator
from typing import Any

from jaxfix.codemods.analysis.values import (
    Call,
    Const,
    Entries,
    External,
    Function,
    Item,
    Items,
    Lazy,
    Operation,
    Value,
)

Force = Callable[[Lazy], Value]

_LARGEST = 4096  # items in a sequence, and bits in a number: analysed code must not exhaust memory
_OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Not: operator.not_,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_PURE: dict[str, Callable[..., Any]] = {
    "builtins.abs": abs,
    "builtins.bool": bool,
    "builtins.int": int,
    "builtins.max": max,
    "builtins.min": min,
    "builtins.str": str,
    "builtins.sum": sum,
    "math.ceil": math.ceil,
    "math.floor": math.floor,
    "math.gcd": math.gcd,
    "math.prod": math.prod,
    "jax.experimental.pallas.cdiv": lambda a, b: -(-a // b),
}
_COLLECTIONS = {
    "builtins.tuple": "tuple",
    "builtins.list": "list",
    "builtins.set": "set",
    "builtins.frozenset": "set",
}


class NotConstant(Exception):
    pass


def plain(value: Value, force: Force, depth: int = 8) -> Any:
    """The Python object that a value is: lists come back as tuples, and sets as frozensets."""
    if isinstance(value, Const):
        return value.value
    if isinstance(value, Items) and not value.open and depth:
        items = tuple(plain(force(item), force, depth - 1) for item in value.items)
        return frozenset(items) if value.kind == "set" else items
    raise NotConstant


def truth(value: Value) -> bool | None:
    if isinstance(value, Const):
        return bool(value.value)
    if isinstance(value, Items) and not value.open:
        return bool(value.items)
    return True if isinstance(value, Function) else None


def operate(kind: type[ast.AST], operands: list[Value], force: Force) -> Value:
    match operands:
        case [Items() as left, Items() as right] if kind is ast.Add and len(left.items) < _LARGEST:
            return Items(left.items + right.items, left.kind, left.open or right.open)
        case [Items() as items, Const(int(times))] | [Const(int(times)), Items() as items] if (
            kind is ast.Mult
        ):
            if len(items.items) * times <= _LARGEST:
                return Items(items.items * times, items.kind, items.open)
        case [left, Const(None)] if kind in (ast.Is, ast.IsNot):
            if isinstance(left, Const | Items | Entries | Function | External):
                return Const((left == Const(None)) == (kind is ast.Is))
        case [Const(_) as needle, Items() as items] if kind in (ast.In, ast.NotIn) and not items.open:
            options = [force(item) for item in items.items]
            if all(isinstance(option, Const) for option in options):
                return Const((needle in options) == (kind is ast.In))
    constants = [operand.value for operand in operands if isinstance(operand, Const)]
    if kind in _OPERATORS and len(constants) == len(operands) and _is_modest(kind, constants):
        try:
            return Const(_OPERATORS[kind](*constants))
        except (ArithmeticError, TypeError, ValueError):
            pass
    return Operation(kind, operands)


def compare(kind: type[ast.AST], left: object, right: object) -> bool | None:
    try:
        return bool(_OPERATORS[kind](left, right)) if type(left) is type(right) else None
    except (KeyError, TypeError):
        return None


def _is_modest(kind: type[ast.AST], constants: list[Any]) -> bool:
    if any(isinstance(constant, str | bytes) for constant in constants):
        return kind not in (ast.Mult, ast.Mod) and len(str(constants[0])) < _LARGEST
    if any(isinstance(constant, int) and constant.bit_length() > _LARGEST for constant in constants):
        return False
    return kind not in (ast.Pow, ast.LShift) or (isinstance(constants[1], int | float) and constants[1] <= 64)


def subscript(base: Value, key: Value, force: Force) -> Value:
    match base, key:
        case Items(items, "tuple" | "list", False), Const(int(index)) if -len(items) <= index < len(items):
            return force(items[index])
        case Entries(open=False) as table, Const(name) if name in table.entries:
            return force(table.entries[name])
    return Item(base, key)


def sliced(base: Value, part: slice) -> Value:
    if isinstance(base, Items) and not base.open and part.step != 0:
        return Items(base.items[part], base.kind)
    return Item(base, Call(External("builtins.slice"), map(Const, (part.start, part.stop, part.step))))


def short_circuit(stops_at: bool, operands: Iterator[Value]) -> Iterator[Value]:
    """The operands that `or` (which stops at True) or `and` may give."""
    current = next(operands)
    while truth(current) is not stops_at and (following := next(operands, None)):
        if truth(current) is None:
            yield current
        current = following
    yield current


def joined(pieces: list[object]) -> Value | None:
    return Const("".join(map(str, pieces))) if all(isinstance(p, str | int) for p in pieces) else None


def fold_call(call: Call, force: Force) -> Value | None:
    """The result of a builtin whose arguments are known."""
    name = call.name
    if name == "builtins.dict" and not call.args:
        return Entries(dict(call.pairs), call.open)
    if call.keywords or call.open:
        return None
    if name in _COLLECTIONS or name == "builtins.len":
        source = force(call.args[0]) if call.args else Items(())
        if isinstance(source, Items) and name in _COLLECTIONS:
            return Items(source.items, _COLLECTIONS[name], source.open)
        if isinstance(source, Items) and not source.open and source.kind != "set":
            return Const(len(source.items))
    if name in _PURE or name == "builtins.range":
        try:
            arguments = [plain(force(argument), force) for argument in call.args]
            if name in _PURE:
                result = _PURE[name](*arguments)
                return Const(result) if isinstance(result, int | float | str) else None
            numbers = range(*arguments)
            return Items(map(Const, numbers)) if len(numbers) <= 32 else None
        except (NotConstant, ArithmeticError, TypeError, ValueError):
            return None
    return None
