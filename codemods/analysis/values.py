"""What an expression may evaluate to, as far as the source shows."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Mapping
from copy import copy
from operator import attrgetter
from typing import ClassVar, NamedTuple, Self, cast

from jaxfix.codemods.analysis.aliases import canonical
from jaxfix.codemods.analysis.module import Module
from jaxfix.codemods.analysis.scopes import Binding, FunctionNode, function_of


class Frame:
    """One call of a function: its arguments by parameter, and the frame that its closure sees."""

    __slots__ = ("arguments", "function", "site")

    def __init__(self, function: Function, arguments: Mapping[str, Lazy], site: Expr | None = None) -> None:
        self.function, self.arguments, self.site = function, arguments, site


class Pass(Frame):
    """One pass of a loop or a comprehension, in a call or in a module's run."""

    __slots__ = ("element", "iterable", "loop", "outer")

    def __init__(self, loop: ast.AST, iterable: Expr, element: Lazy) -> None:
        module, outer = iterable.module, iterable.frame
        if outer:
            super().__init__(outer.function, outer.arguments, outer.site)
        else:
            super().__init__(
                Function(module, function_of(module, loop) or cast(FunctionNode, module.tree)), {}
            )
        self.loop, self.iterable, self.element, self.outer = loop, iterable.node, element, outer


class Expr(NamedTuple):
    """An expression where it stands, and the call in which it is evaluated if that is known."""

    module: Module
    node: ast.expr
    frame: Frame | None = None

    def at(self, node: ast.expr) -> Expr:
        return tuple.__new__(Expr, (self.module, node, self.frame))  # a third of the constructor's time

    @property
    def text(self) -> str:
        return self.module.text(self.node)


class Change(NamedTuple):
    """A store into a part of an object, or a call of a method that changes it."""

    path: tuple[str | Value, ...]  # attributes by name, and items by key
    action: str  # "=" for a store at the path; else the method that is called on what is there
    value: Lazy  # what is stored, or the call
    is_certain: bool


class Value:
    """Values are immutable, and equal when their kind and fields are.

    They are not dataclasses because defining a dozen of those costs every run some milliseconds.
    """

    __match_args__: tuple[str, ...] = ()
    _fields: ClassVar[attrgetter[object]]
    _hash: int | None = None
    _equal: Value | None = None  # another that has been compared with it
    changes: tuple[Change, ...] = ()  # made to the object since it was bound; see `stores`

    def __init_subclass__(cls) -> None:
        cls._fields = attrgetter("changes", *cls.__match_args__)

    def with_changes(self, changes: Iterable[Change]) -> Self:
        changed = copy(self)
        changed.changes, changed._hash, changed._equal = tuple(changes), None, None
        return changed

    @property
    def unchanged(self) -> Self:
        """The object itself, for telling whether two are the same one."""
        return self.with_changes(()) if self.changes else self

    def _key(self) -> tuple[object, ...]:
        return type(self), self._fields(self)

    def __eq__(self, other: object) -> bool:
        if self is other:
            return True
        if not isinstance(other, Value) or hash(self) != hash(other):
            return False
        if self._equal is not other:  # as with the hash, shared parts must be compared only once
            if self._key() != other._key() or self.changes != other.changes:
                return False
            self._equal = other
        return True

    def __hash__(self) -> int:
        if self._hash is None:  # values share their parts, so hashing afresh could take exponential time
            self._hash = hash((self._key(), self.changes))
        return self._hash

    def __repr__(self) -> str:
        return f"{type(self).__name__}{self._key()[1:]}"


Lazy = Expr | Value  # what `Analysis.value` takes


class Unknown(Value):
    """`parameter` is set when the value is that of a parameter whose caller is not known."""

    __match_args__ = ("expr", "parameter")

    def __init__(self, expr: Expr | None = None, parameter: Binding | None = None) -> None:
        self.expr, self.parameter = expr, parameter

    def _key(self) -> tuple[object, ...]:
        return Unknown, self.parameter or self.expr or id(self)


class Carried(Unknown):
    """What one of JAX's loops passes to its body. It has the structure and the types of `source`."""

    def __init__(self, source: Lazy | None) -> None:
        super().__init__()
        self.source = source

    def _key(self) -> tuple[object, ...]:
        return Carried, self.source or id(self)


class Const(Value):
    """A number, string, bytes, bool, None or Ellipsis."""

    __match_args__ = ("value",)

    def __init__(self, value: object) -> None:
        self.value = value

    def _key(self) -> tuple[object, ...]:
        return Const, self.value, type(self.value)


class Member(Const):
    """A member of an enum. `is_mixed` tells that it is an `int` or a `str` too, and so equals its value."""

    def __init__(self, value: object, cls: Class, name: str, is_mixed: bool) -> None:
        self.value, self.cls, self.name, self.is_mixed = value, cls, name, is_mixed

    def _key(self) -> tuple[object, ...]:
        return super()._key() if self.is_mixed else (Member, self.cls, self.value)


class Items(Value):
    """A tuple, list or set. `open` means that it may hold more, or other, items than these."""

    __match_args__ = ("items", "kind", "open")

    def __init__(self, items: Iterable[Lazy], kind: str = "tuple", open: bool = False) -> None:
        self.items, self.kind, self.open = tuple(items), kind, open


class SomeItems(Items):
    """An open collection that holds nothing but these, in any number and order."""

    def __init__(self, items: Iterable[Lazy], kind: str = "list") -> None:
        super().__init__(dict.fromkeys(items), kind, open=True)


class Entries(Value):
    """A dict. `open` means that it may hold more, or other, entries than these.

    A key is a Python constant, a tuple of keys, or else the Value itself: see `folding.key_of`.
    """

    __match_args__ = ("pairs", "open")

    def __init__(self, entries: Mapping[object, Lazy], open: bool = False) -> None:
        self.entries, self.pairs, self.open = entries, tuple(entries.items()), open


class SomeEntries(Entries):
    """An open dict that holds nothing but these entries. Any may be missing, and a key may be unknown."""

    def __init__(self, entries: Mapping[object, Lazy]) -> None:
        super().__init__(entries, open=True)


class External(Value):
    """Something from outside the project, by its dotted name: `jax.lax.psum`, `builtins.len`."""

    __match_args__ = ("name",)

    def __init__(self, name: str) -> None:
        self.name = canonical(name)


class ProjectModule(Value):
    """A module's file, or a namespace package's folder."""

    __match_args__ = ("location",)

    def __init__(self, location: str) -> None:
        self.location = location


class Function(Value):
    """A `def` without its decorators, or a lambda."""

    __match_args__ = ("module", "node", "closure")

    def __init__(self, module: Module, node: FunctionNode, closure: Frame | None = None) -> None:
        self.module, self.node, self.closure = module, node, closure

    @property
    def name(self) -> str:
        return getattr(self.node, "name", "<lambda>")


class Class(Value):
    __match_args__ = ("module", "node", "closure")

    def __init__(self, module: Module, node: ast.ClassDef, closure: Frame | None = None) -> None:
        self.module, self.node, self.closure = module, node, closure


class Call(Value):
    """A call with any `partial` merged in. As a value, the result of one that is not followed.

    `open` means that `*args` or `**kwargs` may add arguments. `site` is the call or the decorator.
    """

    __match_args__ = ("func", "args", "pairs", "site")

    def __init__(
        self,
        func: Value,
        args: Iterable[Lazy] = (),
        keywords: Mapping[str, Lazy] | None = None,
        site: Expr | None = None,
        open: bool = False,
    ) -> None:
        self.func, self.args, self.keywords = func, tuple(args), keywords or {}
        self.pairs, self.site, self.open = tuple(self.keywords.items()), site, open

    @property
    def name(self) -> str:
        """The dotted name of what is called, if it has one."""
        return self.func.name if isinstance(self.func, External) else ""

    def argument(self, position: int | None, *keywords: str) -> Lazy | None:
        if position is not None and position < len(self.args):
            return self.args[position]
        return next((self.keywords[keyword] for keyword in keywords if keyword in self.keywords), None)


class Partial(Value):
    """`functools.partial`, or a bound method: a call that is still to be made."""

    __match_args__ = ("call",)

    def __init__(self, call: Call) -> None:
        self.call = call


class Instance(Value):
    """An object of a project class. `call` made it; it is None for the `self` of an unknown caller."""

    __match_args__ = ("cls", "call")

    def __init__(self, cls: Class, call: Call | None = None) -> None:
        self.cls, self.call = cls, call


class Attribute(Value):
    """An attribute of something that is not known well enough to look it up: `x.shape`."""

    __match_args__ = ("base", "name")

    def __init__(self, base: Value, name: str) -> None:
        self.base, self.name = base, name


class Item(Value):
    """`base[key]` that does not fold, also by unpacking."""

    __match_args__ = ("base", "key")

    def __init__(self, base: Value, key: Value) -> None:
        self.base, self.key = base, key


class Operation(Value):
    """Arithmetic or a comparison that does not fold. `operator` is a class such as `ast.FloorDiv`."""

    __match_args__ = ("operator", "operands")

    def __init__(self, operator: type[ast.AST], operands: Iterable[Value]) -> None:
        self.operator, self.operands = operator, tuple(operands)


class OneOf(Value):
    """Two or more possibilities, none of them a OneOf."""

    __match_args__ = ("values",)

    def __init__(self, values: Iterable[Value]) -> None:
        self.values = tuple(values)


_MOST_POSSIBILITIES = 64


def possibilities(value: Value) -> tuple[Value, ...]:
    return value.values if isinstance(value, OneOf) else (value,)


def contents(value: Value) -> tuple[Lazy, ...]:
    """What a tuple, list, set or dict is known to hold."""
    if isinstance(value, Entries):
        return tuple(value.entries.values())
    return value.items if isinstance(value, Items) else ()


def one_of(values: Iterable[Value]) -> Value:
    distinct: dict[Value, None] = {}
    for value in values:
        for option in possibilities(value):
            if len(distinct) == _MOST_POSSIBILITIES:
                return OneOf([*distinct, Unknown()])
            distinct[option] = None
    return OneOf(distinct) if len(distinct) > 1 else next(iter(distinct), None) or Unknown()
