"""Following an expression to where it is written, and remembering the names on the way.

The analysis says what a size is. To edit one, a rule must also know which variables carry it, because
whoever else reads them is affected.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from typing import TypeVar

from jaxfix.codemods.analysis import folding
from jaxfix.codemods.analysis.core import Analysis
from jaxfix.codemods.analysis.flow import is_mutated, returns_of, written_value
from jaxfix.codemods.analysis.frames import frame_for, is_running
from jaxfix.codemods.analysis.imports import settings_of
from jaxfix.codemods.analysis.origin_fields import field_source, getter_of
from jaxfix.codemods.analysis.reaching import uses_of
from jaxfix.codemods.analysis.records import tuple_fields
from jaxfix.codemods.analysis.routes import Read, Source, assigned, through
from jaxfix.codemods.analysis.scopes import Binding
from jaxfix.codemods.analysis.values import (
    Call,
    Class,
    Const,
    Expr,
    External,
    Frame,
    Function,
    Instance,
    Items,
    Lazy,
    Member,
    OneOf,
    Partial,
    Value,
)

ItemT = TypeVar("ItemT")

PALLAS = "jax.experimental.pallas"

_MOST_ITEMS = 256  # in a repetition such as `[spec] * n`
_TREE_MAPS = ("jax.tree.map", "jax.tree_util.tree_map")
_TRANSPARENT = (
    "builtins.int",
    "builtins.tuple",
    "builtins.list",
    "types.MappingProxyType",
    f"{PALLAS}.Blocked",
)
_NUMPY_INTEGERS = ("numpy.int32", "numpy.int64", "numpy.intp")
_CACHES = ("functools.cache", "functools.lru_cache")


class Origins:
    def __init__(self, analysis: Analysis) -> None:
        self.analysis = analysis
        self._trails: dict[Source, list[Source]] = {}

    def trail(self, source: Source) -> list[Source]:
        """The expressions that have this value, from this one to the one that makes it."""
        if source not in self._trails:
            trail = self._trails[source] = [source]
            with self.analysis.fuel.deeper(source.module, source.node) as may_go_on:
                for _ in self.analysis.fuel.steps(source.module, source.node) if may_go_on else ():
                    following = self._next(trail[-1])
                    if not following or any(
                        each.expr == following.expr and len(each.path) <= len(following.path)
                        for each in trail
                    ):
                        break
                    trail.append(following)
        return self._trails[source]

    def origin(self, source: Source) -> Source:
        return self.trail(source)[-1]

    def call(self, source: Source) -> Call | None:
        """The call that an origin is."""
        return (
            self.analysis.call(source.expr) if isinstance(source.node, ast.Call) and not source.path else None
        )

    def given(self, source: Source) -> Value | None:
        """What a caller passed for the parameter that an origin is, if that is no expression."""
        found = self.analysis.bindings(source.expr) if isinstance(source.node, ast.Name) else []
        value = _argument(found[0], source.expr.frame) if len(found) == 1 else None
        for index in source.path:
            value = _nth(value.items, index) if isinstance(value, Items) and not value.open else None
        return value if isinstance(value, Value) else None

    def callee_route(self, source: Source) -> tuple[Read, ...]:
        """The names between an expression and the body of the function that it stands for."""
        origin = self.origin(source)
        call = self.call(origin)
        inner = origin.beside(call.args[0]) if call and call.args else None
        if inner and isinstance(self.analysis.value(origin.expr), Partial | Call):
            with self.analysis.fuel.deeper(source.module, source.node) as may_go_on:
                return self.callee_route(inner) if may_go_on else origin.route
        found = self.bindings(origin.expr)
        return (*origin.route, Read(origin.expr, found[0])) if found else origin.route

    def returned(self, function: Function, call: Call, route: tuple[Read, ...]) -> Source | None:
        """The one expression that a call returns."""
        found = self.results(function, call, route)
        return found[0] if len(found) == 1 else None

    def results(self, function: Function, call: Call, route: tuple[Read, ...]) -> list[Source]:
        if call.site and is_running(function, call.site):
            return []
        frame = self.analysis.frame(function, call)
        live = []
        for node in returns_of(function.node) or ():
            taken = self.analysis.is_taken(function.module, node, frame)
            live += [node] * (taken is not False)
            if taken:
                break
        return [Source(Expr(function.module, node, frame), route) for node in live]

    def items(self, source: Source, count: int | None = None) -> list[Source] | None:
        """The members of a tuple or list. `count` is how many a repetition of unknown length should give."""
        with self.analysis.fuel.deeper(source.module, source.node) as may_go_on:
            found = self._items(self.origin(source), count) if may_go_on else None
        return found if found is None or len(found) <= _MOST_ITEMS else None

    def _items(self, origin: Source, count: int | None) -> list[Source] | None:
        given = self.given(origin)
        if isinstance(given, Items) and not given.open:
            return [
                origin.beside(item) or origin._replace(path=(*origin.path, index))
                for index, item in enumerate(given.items)
            ]
        match None if origin.path else origin.node:
            case ast.Tuple(members) | ast.List(members):
                return _joined(
                    self.items(origin.at(m.value)) if isinstance(m, ast.Starred) else [origin.at(m)]
                    for m in members
                )
            case ast.BinOp(left, ast.Add(), right):
                return _joined(self.items(origin.at(side)) for side in (left, right))
            case ast.BinOp(left, ast.Mult(), right):
                repeated, times = (right, left) if self.items(origin.at(left)) is None else (left, right)
                found = self.items(origin.at(repeated))
                number = self.analysis.constant(origin.expr.at(times), count)
                return found * number if found and isinstance(number, int) and number <= _MOST_ITEMS else None
            case ast.ListComp(item, [loop]) | ast.GeneratorExp(item, [loop]) if not loop.ifs:
                held = self.analysis.value(origin.expr.at(loop.iter))
                number = len(held.items) if isinstance(held, Items) and not held.open else count
                return None if number is None else [origin.at(item)] * number
            case ast.Subscript(base, ast.Slice(lower, upper, None)):
                ends = [
                    self.analysis.constant(origin.expr.at(end), "") if end else None for end in (lower, upper)
                ]
                found = (
                    self.items(origin.at(base)) if all(isinstance(end, int | None) for end in ends) else None
                )
                return found and found[slice(*ends)]
            case ast.Call(_, [_, tree]) if self.analysis.call(origin.expr).name in _TREE_MAPS:
                return self._mapped(origin, self.items(origin.at(tree)))
            case ast.Call():
                return self._fields(origin, self.analysis.value(origin.expr))
            case ast.Name():
                return self._grown(origin, count)
        return None

    def _fields(self, origin: Source, made: Value) -> list[Source] | None:
        """The members of a named tuple. A default is also that of other tuples, so it stays as it is."""
        call = made.call if isinstance(made, Instance) else made
        if not isinstance(call, Call) or not (names := tuple_fields(self.analysis, made)):
            return None
        shared = (*origin.route, Read(origin.expr, None, is_fixed=True))
        is_copy = call.site != origin.expr
        given = [
            (not is_copy and origin.beside(call.argument(at, name))) or self._member(made, name, shared)
            for at, name in enumerate(names)
        ]
        return list(filter(None, given)) if all(given) else None

    def _mapped(self, origin: Source, leaves: list[Source] | None) -> list[Source] | None:
        function = self.analysis.value(self.analysis.call(origin.expr).args[0])
        if leaves is None or not isinstance(function, Function) or any(leaf.path for leaf in leaves):
            return None
        results = [self.returned(function, Call(function, [leaf.expr]), origin.route) for leaf in leaves]
        return list(filter(None, results)) if all(results) else None

    def _grown(self, origin: Source, count: int | None) -> list[Source] | None:
        """A list that `+=`, `append` and `extend` have added to."""
        found = self._latest(self.analysis.bindings(origin.expr), origin.expr)
        if len(found) != 1 or (written := written_value(found[0])) is None:
            return None
        binding, module, start = found[0], found[0].module, through(origin, found[0], written)
        parts = [self.items(start)]
        if binding.kind == "augment" and isinstance(binding.node, ast.Name):
            parts.insert(0, self.items(start.at(binding.node)))
        elif binding.kind != "assign":
            return None
        for use in uses_of(binding):
            method = module.parent(use)
            call = module.parent(method) if isinstance(method, ast.Attribute) else None
            if isinstance(method, ast.Subscript) and not isinstance(method.ctx, ast.Load):
                return None
            if not isinstance(method, ast.Attribute) or not isinstance(call, ast.Call):
                continue
            taken: int | None = self.analysis.is_taken(module, call, start.expr.frame)
            is_before = module is origin.module and module.start(use) < module.start(origin.node)
            if isinstance(module.parent(module.statement(call)), ast.For) and parts == [[]]:
                taken = count if method.attr == "append" else None  # one for each array
            if taken is None or not is_before or method.attr not in ("append", "extend") or not call.args:
                return None
            added = start.at(call.args[0])
            parts += [[added] if method.attr == "append" else self.items(added)] * taken
        return _joined(iter(parts))

    def _next(self, source: Source) -> Source | None:
        following = self._follow(source._replace(path=()))
        if following and not self._is_overruled(source, following):
            return following._replace(path=following.path + source.path)
        member = _nth(self.items(source._replace(path=())) or (), source.path[0]) if source.path else None
        member = member and member._replace(path=member.path + source.path[1:])
        return None if member == source else member

    def _is_overruled(self, source: Source, following: Source) -> bool:
        """Whether the evaluator knows of a store, or of an unseen argument, that may give another value."""
        if not isinstance(source.node, ast.Attribute | ast.Subscript) or following.path:
            return False
        value, written = self.analysis.value(source.expr), self.analysis.value(following.expr)
        if isinstance(value, Const) and isinstance(written, Const):
            return value.value != written.value
        return isinstance(value, Const | OneOf) and value != written

    def _follow(self, source: Source) -> Source | None:
        analysis, expr = self.analysis, source.expr
        match source.node:
            case ast.Name():
                return self._variable(source)
            case ast.Attribute(base, "block_shape") if _is_a_spec(analysis.value(expr.at(base))):
                spec = self.origin(source.at(base))
                made = self.call(spec)
                return spec.beside(made and made.argument(0, "block_shape"))
            case ast.Attribute() | ast.Subscript() if member := self._enum_member(source):
                return member
            case ast.Attribute(base, name):
                return self.attribute(source, analysis.value(expr.at(base)), name)
            case ast.Subscript(base, key):
                index = analysis.constant(expr.at(key))
                if found := self.entry(source.at(base), expr.at(key)):
                    return found
                return source.at(base)._replace(path=(index,)) if isinstance(index, int) else None
            case ast.IfExp(test, body, orelse):
                holds = folding.truth(analysis.value(expr.at(test)))
                return None if holds is None else source.at(body if holds else orelse)
            case ast.BoolOp(ast.Or(), [first, second]):
                holds = folding.truth(analysis.value(expr.at(first)))
                return None if holds is None else source.at(first if holds else second)
            case ast.Call(ast.Attribute(base, "get"), [key, *_]) if found := self.entry(
                source.at(base), expr.at(key)
            ):
                return found
            case ast.Call(func):
                call = analysis.call(expr)
                if call.name in _TRANSPARENT and len(call.args) + len(call.keywords) == 1:
                    return source.beside(call.argument(0, "block_size"))
                if call.name in _NUMPY_INTEGERS and type(analysis.constant(call.argument(0))) is int:
                    return source.beside(call.argument(0))  # of an array it would change the dtype
                if call.name == "typing.cast":
                    return source.beside(call.argument(1))
                if isinstance(function := self.uncached(call.func), Function):
                    return self.returned(function, call, self.callee_route(source.at(func)))
        return None

    def uncached(self, function: Value) -> Value:
        match function:
            case Call(External(name) | Call(External(name)), (inner,)) if name in _CACHES:
                return self.analysis.value(inner)
        return function

    def bindings(self, expr: Expr) -> list[Binding]:
        found = self.analysis.bindings(expr)
        seen = set()
        while len(found) == 1 and found[0].kind == "import" and found[0] not in seen:
            seen.add(found[0])
            found = self.analysis.imported_bindings(found[0])
        return found

    def settings(self, use: Source, binding: Binding) -> list[Source]:
        """What other modules set a global to, as by `kernels.BLOCK = 100`."""
        is_varied = not binding.scope.parent and isinstance(self.analysis.value(use.expr), OneOf)
        route = (*use.route, Read(use.expr, binding))
        return [Source(each, route) for each in settings_of(self.analysis, binding)] if is_varied else []

    def _variable(self, source: Source) -> Source | None:
        found = self._latest(self.bindings(source.expr), source.expr)
        if len(found) != 1:
            return None
        binding = found[0]
        if binding.kind == "assign" and binding.value:
            is_changed = isinstance(written_value(binding), ast.List | ast.Dict) and is_mutated(binding)
            return None if is_changed or self.settings(source, binding) else assigned(source, binding)
        return self.passed(source, binding)

    def passed(self, source: Source, binding: Binding) -> Source | None:
        argument = _argument(binding, source.expr.frame)
        if not isinstance(argument, Expr):
            return None
        # An argument is its caller's alone, whoever else calls the function.
        route = (
            step for step in source.route if not step.binding or step.binding.node is not binding.statement
        )
        return Source(argument, (*route, Read(source.expr, binding)))

    def _latest(self, found: list[Binding], use: Expr) -> list[Binding]:
        """After `if size is None: size = 100`, the assignment alone, when it is known to have run."""
        if len(found) < 2 or any(each.scope is not found[0].scope for each in found):
            return found
        later = found[-1]
        has_run = self.analysis.is_taken(later.module, later.statement, frame_for(later, use.frame))
        return [later] if has_run and isinstance(later.module.parent(later.statement), ast.If) else found

    def attribute(self, source: Source, owner: Value, name: str) -> Source | None:
        if not isinstance(owner, Class | Instance | Call):
            return self._variable(source)
        return self._member(owner, name, (*source.route, Read(source.expr, None)))

    def _member(self, owner: Value, name: str, route: tuple[Read, ...]) -> Source | None:
        if getter := getter_of(self.analysis, owner, name):
            return self.returned(getter, Call(getter, (owner,)), route)
        return field_source(self.analysis, owner, name, route)

    def _enum_member(self, source: Source) -> Source | None:
        """Members are looked up, compared and listed by their values, so none is ever edited."""
        is_value = isinstance(source.node, ast.Attribute) and source.node.attr == "value"
        member = self.analysis.value(
            source.expr.at(source.node.value)
            if isinstance(source.node, ast.Attribute) and is_value
            else source.expr
        )
        route = (*source.route, Read(source.expr, None, is_fixed=True))
        return (
            field_source(self.analysis, member.cls, member.name, route)
            if isinstance(member, Member)
            else None
        )

    def entry(self, holder: Source, key: Expr) -> Source | None:
        """A dict's value for a constant, or for a name from outside such as a dtype."""
        wanted = self.analysis.value(key)
        if not isinstance(wanted, Const | External):
            return None
        table = self.origin(holder)
        if isinstance(table.node, ast.Dict) and not table.path and all(table.node.keys):
            for written, value in zip(table.node.keys[::-1], table.node.values[::-1], strict=True):
                if written and self.analysis.value(table.expr.at(written)) == wanted:
                    return table.at(value)
        call = self.call(table)
        is_dict = call and call.name == "builtins.dict"
        return table.beside(call.keywords.get(self.analysis.constant(key))) if call and is_dict else None


def _is_a_spec(value: Value) -> bool:
    return isinstance(value, Call) and value.name == f"{PALLAS}.BlockSpec"


def _argument(binding: Binding, frame: Frame | None) -> Lazy | None:
    frame = frame_for(binding, frame)
    is_bound = binding.kind == "parameter" and frame and frame.function.node is binding.statement
    return frame.arguments.get(binding.name) if frame and is_bound else None


def _nth(items: Sequence[ItemT], index: int) -> ItemT | None:
    return items[index] if -len(items) <= index < len(items) else None


def _joined(parts: Iterator[list[Source] | None]) -> list[Source] | None:
    joined: list[Source] = []
    for part in parts:
        if part is None or len(joined) > _MOST_ITEMS:
            return None
        joined += part
    return joined
