"""Python's operators and plain builtins, applied to values."""

from __future__ import annotations

import ast
import math
import operator
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from jaxfix.codemods.analysis.values import (
    Attribute,
    Call,
    Class,
    Const,
    Entries,
    External,
    Function,
    Instance,
    Item,
    Items,
    Lazy,
    Member,
    OneOf,
    Operation,
    Partial,
    ProjectModule,
    SomeEntries,
    SomeItems,
    Unknown,
    Value,
    one_of,
    possibilities,
)

Force = Callable[[Lazy], Value]

LARGEST = 4096  # items in a sequence, and bits in a number: analysed code must not exhaust memory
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
_IDENTIFIED = (Const, External, Class, Function)  # two that are spelt differently are different keys
_NEVER_NONE = (Const, Items, Entries, Function, External, Class, Instance, Partial, ProjectModule)
_STRING_METHODS = ("endswith", "format", "join", "lower", "split", "startswith", "strip", "upper")
_LONGEST_RANGE = 32  # a longer one counts steps, not things
_COLLECTIONS = {
    "builtins.tuple": "tuple",
    "builtins.list": "list",
    "builtins.set": "set",
    "builtins.frozenset": "set",
}


class NotConstant(Exception):
    pass


def plain(value: Value, force: Force) -> Any:
    """The Python object that a value is: lists come back as tuples, and sets as frozensets."""
    return _plain(value, force, 1, [LARGEST])


def _plain(value: Value, force: Force, depth: int, room: list[int]) -> Any:
    if isinstance(value, Const):
        return value.value
    if not isinstance(value, Items) or value.open:
        raise NotConstant
    room[0] -= len(value.items) * depth
    if room[0] < 0:
        raise NotConstant
    items = tuple(_plain(force(item), force, depth + 1, room) for item in value.items)
    return frozenset(items) if value.kind == "set" else items


def key_of(value: Value, force: Force) -> object:
    """What `Entries` files a value under. One that is not known stands for itself."""
    if isinstance(value, Items) and value.kind == "tuple" and not value.open:
        parts = [force(item) for item in value.items]
        if all(isinstance(part, _IDENTIFIED) for part in parts):
            return tuple(key_of(part, force) for part in parts)
    is_plain = isinstance(value, Const) and (not isinstance(value, Member) or value.is_mixed)
    return value.value if is_plain and isinstance(value, Const) else value


def is_known_key(key: object) -> bool:
    return not isinstance(key, Value) or isinstance(key, _IDENTIFIED)


def value_of_key(key: object) -> Value:
    if isinstance(key, tuple):
        return Items(map(value_of_key, key))
    return key if isinstance(key, Value) else Const(key)


def held(container: Items | Entries, force: Force) -> Value:
    """Any one of its items, or of its entries' values."""
    parts = container.items if isinstance(container, Items) else container.entries.values()
    has_others = container.open and not isinstance(container, SomeItems | SomeEntries)
    return one_of([*map(force, parts), *[Unknown()] * has_others])


def concatenated(parts: list[Items], kind: str) -> Items:
    items = [item for part in parts for item in part.items]
    is_unordered = len(items) > LARGEST or any(isinstance(part, SomeItems) for part in parts)
    if is_unordered and all(isinstance(part, SomeItems) or not part.open for part in parts):
        return SomeItems(items, kind)
    return Items(items[:LARGEST], kind, any(part.open for part in parts))


def united(tables: list[Entries]) -> Entries:
    """`{**first, **second}`"""
    entries = {key: item for table in tables for key, item in table.pairs}
    return Entries(entries, any(table.open for table in tables))


def truth(value: Value) -> bool | None:
    if isinstance(value, Const):
        return bool(value.value) or (isinstance(value, Member) and not value.is_mixed)
    if isinstance(value, Items) and not value.open:
        return bool(value.items)
    if isinstance(value, Entries) and not value.open:
        return bool(value.pairs)
    if isinstance(value, OneOf):
        answers = set(map(truth, value.values))
        return answers.pop() if len(answers) == 1 else None
    return True if isinstance(value, Function | Partial) else None


def operate(kind: type[ast.AST], operands: list[Value], force: Force) -> Value:
    match operands:
        case [Items() as left, Items() as right] if kind is ast.Add:
            return concatenated([left, right], left.kind)
        case [Entries() as one, Entries() as other] if kind is ast.BitOr:
            return united([one, other])
        case [Const(str(text)), given] if kind is ast.Mod:
            if formatted := _applied(text.__mod__, [given], force, text):
                return formatted
        case [Member(), Const()] | [Const(), Member()] if kind in (ast.Eq, ast.NotEq, ast.Is, ast.IsNot):
            return Const((operands[0] == operands[1]) == (kind in (ast.Eq, ast.Is)))
        case [Items() as items, Const(int(times))] | [Const(int(times)), Items() as items] if (
            kind is ast.Mult
        ):
            if len(items.items) * times <= LARGEST:
                return Items(items.items * times, items.kind, items.open)
        case [left, Const(None)] if kind in (ast.Is, ast.IsNot):
            if isinstance(left, _NEVER_NONE):
                return Const((left == Const(None)) == (kind is ast.Is))
        case [Const(), Const(bool())] if kind in (ast.Is, ast.IsNot):
            return Const((operands[0] == operands[1]) == (kind is ast.Is))
        case [operand] if kind is ast.Not and (holds := truth(operand)) is not None:
            return Const(not holds)
        case [needle, Entries(open=False) as table] if kind in (ast.In, ast.NotIn):
            if is_known_key(key := key_of(needle, force)):
                return Const((key in table.entries) == (kind is ast.In))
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
        return kind not in (ast.Mult, ast.Mod) and len(str(constants[0])) < LARGEST
    if any(isinstance(constant, int) and constant.bit_length() > LARGEST for constant in constants):
        return False
    return kind not in (ast.Pow, ast.LShift) or (isinstance(constants[1], int | float) and constants[1] <= 64)


def subscript(base: Value, key: Value, force: Force) -> Value:
    match base, key:
        case Items(items, "tuple" | "list", False), Const(int(index)) if -len(items) <= index < len(items):
            return force(items[index])
        case SomeItems(items), _ if items:
            return held(base, force)
        case Items(), _ if not isinstance(key, Const):
            return held(base, force)
        case Entries() as table, _:
            found = entries_under(table, key, force)
            if found and (not table.open or isinstance(table, SomeEntries)):
                return one_of(found)
            return one_of([*found, Item(base, key)])
    return Item(base, key)


def entries_under(table: Entries, key: Value, force: Force) -> list[Value]:
    """The values of those of its visible entries that the key may find."""
    keys = [key_of(option, force) for option in possibilities(key)]
    is_known = all(map(is_known_key, keys))
    return [force(item) for own, item in table.pairs if not is_known or own in keys or not is_known_key(own)]


def sliced(base: Value, part: slice) -> Value:
    if isinstance(base, SomeItems):
        return base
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
    text = "".join(map(str, pieces)) if all(isinstance(piece, str | int) for piece in pieces) else None
    return Const(text) if text is not None and len(text) <= LARGEST else None


def fold_call(call: Call, force: Force) -> Value | None:
    """The result of a builtin, or of a method of a string or a dict, whose arguments are known."""
    name = call.name
    if name == "builtins.dict":
        first = force(call.args[0]) if call.args else Entries({})
        return united([first, Entries(dict(call.pairs), call.open)]) if isinstance(first, Entries) else None
    if call.keywords or call.open:
        return None
    match call.func, call.args:
        case Attribute(Const(str(text)), method), _ if method in _STRING_METHODS:
            return _applied(getattr(text, method), call.args, force, text)
        case Attribute(Entries() as table, "get"), (key, *default):
            filed = key_of(force(key), force)
            is_there = not table.open and filed in table.entries
            missing = [] if is_there else [force(default[0]) if default else Const(None)]
            others = [call] * (table.open and not isinstance(table, SomeEntries))
            return one_of([*entries_under(table, force(key), force), *missing, *others])
        case Attribute(Entries() | Items() as container, "copy"), ():
            return container
    if name in _COLLECTIONS or name == "builtins.len":
        source = force(call.args[0]) if call.args else Items(())
        if isinstance(source, Items) and name in _COLLECTIONS:
            return concatenated([source], _COLLECTIONS[name])
        if isinstance(source, Items) and not source.open and source.kind != "set":
            return Const(len(source.items))
        if isinstance(source, Entries) and not source.open and name == "builtins.len":
            return Const(len(source.pairs))
    if name == "builtins.range":
        return _applied(_short_range, call.args, force)
    return _applied(_PURE[name], call.args, force) if name in _PURE else None


def _short_range(*ends: int) -> list[int] | None:
    return list(numbers) if len(numbers := range(*ends)) <= _LONGEST_RANGE else None


def _applied(
    function: Callable[..., Any], args: Iterable[Lazy], force: Force, text: str = ""
) -> Value | None:
    """`text` is the string that is being formatted, in which a large width would exhaust memory."""
    try:
        arguments = [plain(force(argument), force) for argument in args]
        is_modest = len(text) < LARGEST and not re.search(r"\d{4}|\*|:[^}]*\{|\{[^}]*[.\[]", text)
        result = function(*arguments) if is_modest else None
    except (NotConstant, ArithmeticError, LookupError, TypeError, ValueError):
        return None
    if isinstance(result, list):
        return Items(map(Const, result), "list" if text else "tuple")
    return Const(result) if isinstance(result, int | float | str) else None
