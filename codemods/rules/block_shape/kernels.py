"""Running a kernel on abstract values, to learn whether its result depends on the block size."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce

from jaxfix.codemods.analysis.arrays.operations import WITHOUT_EFFECT, array_function
from jaxfix.codemods.analysis.arrays.sizes import Size
from jaxfix.codemods.analysis.calls import layer_of
from jaxfix.codemods.analysis.classes import class_bindings
from jaxfix.codemods.analysis.frames import merged, redirected
from jaxfix.codemods.analysis.objects import CONSTRUCTORS
from jaxfix.codemods.analysis.origin_fields import getter_of
from jaxfix.codemods.analysis.records import field_names
from jaxfix.codemods.analysis.routes import Read, Source
from jaxfix.codemods.analysis.values import (
    Call,
    Class,
    Entries,
    Expr,
    Function,
    Instance,
    Items,
    Lazy,
    OneOf,
    Unknown,
    Value,
)
from jaxfix.codemods.rules.block_shape.expressions import Expressions, not_understood
from jaxfix.codemods.rules.block_shape.invoked import Invoked
from jaxfix.codemods.rules.block_shape.tensors import (
    Dynamic,
    Group,
    Index,
    Ref,
    Tensor,
    Thing,
    outline,
    unresolved,
)

_MOST_ROUNDS = 12
_HARMLESS_WRAPPERS = ("jit", "named_call", "named_scope", "checkpoint", "remat", "custom_jvp", "custom_vjp")
_PURE_MODULES = ("builtins", "math", "numpy", "functools", "operator")


@dataclass(eq=False)
class Runner(Dynamic):
    """What `pl.when(...)` and `pl.loop(...)` return: it runs the function that it is given."""

    run: Callable[[Value, tuple[Read, ...]], object]


class Interpreter(Expressions):
    def invoke(self, callee: Value, args: Sequence[Thing], route: tuple[Read, ...], **named: Thing) -> Thing:
        if isinstance(callee, Instance):
            callee = self.analysis.attribute(callee, "__call__")
        call = merged(Call(callee, map(_lazy, args), {name: _lazy(thing) for name, thing in named.items()}))
        while (layer := layer_of(self.analysis, call.func)) and layer.name.endswith(_HARMLESS_WRAPPERS):
            call = merged(redirected(call, self.analysis.value(layer.function)))
        if isinstance(call.func, OneOf):
            return reduce(
                self.either, [self._run(merged(redirected(call, f)), route) for f in call.func.values]
            )
        return self._run(call, route)

    def _run(self, call: Call, route: tuple[Read, ...]) -> Thing:
        if call.name and not call.open:
            keywords = {name: self._thing(lazy) for name, lazy in call.pairs}
            return self._external(call.name, list(map(self._thing, call.args)), keywords) or Tensor()
        if not isinstance(call.func, Function) or call.open:
            raise unresolved("the kernel, or a function that it calls, cannot be resolved")
        function, frame = call.func, self.analysis.frame(call.func, call)
        objects = [name for name, lazy in frame.arguments.items() if isinstance(lazy, Instance | Class)]
        things = {
            name: None if name in objects else self._thing(lazy) for name, lazy in frame.arguments.items()
        }
        self.variables[frame] = {
            name: each if isinstance(each, Dynamic) else None for name, each in things.items()
        }
        self.routes[frame] = route
        self.entered.add(function.node)
        place, returned = Expr(function.module, ast.Constant(None), frame), list[Thing]()
        if isinstance(function.node, ast.Lambda):
            returned.append(self.value(place.at(function.node.body)))
        else:
            self._block(place, function.node.body, returned)
            if not returned and isinstance(function.node.body[-1], ast.Raise):
                raise unresolved(f"`{function.name}` is left for a subclass, so it cannot be resolved")
        return reduce(self.either, returned) if returned else _NOTHING

    def _thing(self, lazy: Lazy) -> Thing:
        if isinstance(lazy, Expr):
            return self.value(lazy)
        if isinstance(lazy, Items):
            return Group(list(map(self._thing, lazy.items)))
        if isinstance(lazy, Entries) and any(isinstance(item, Dynamic) for _, item in lazy.pairs):
            raise unresolved("the kernel passes arrays through `**`")
        return lazy if isinstance(lazy, Dynamic) else _OPAQUE

    def call(self, expr: Expr, node: ast.Call) -> Thing:
        args = self.values(expr, node.args)
        named = {each.arg: self.value(expr.at(each.value)) for each in node.keywords if each.arg}
        if len(named) < len(node.keywords):
            call = self.analysis.call(expr)
            if call.open:
                raise not_understood(expr, node)
            named = {name: self._thing(lazy) for name, lazy in call.pairs if name not in named} | named
        base = self.value(expr.at(node.func.value)) if isinstance(node.func, ast.Attribute) else None
        if isinstance(node.func, ast.Attribute) and ast.unparse(node.func).endswith(".dtype.type"):
            return self.algebra.combine("", args)
        if isinstance(base, Group):
            raise not_understood(expr, node)
        if isinstance(base, Dynamic) and isinstance(node.func, ast.Attribute):
            return self._operation(Invoked(node.func.attr, [base, *args], named))
        callee = None if base else self.value(expr.at(node.func))
        if isinstance(callee, Runner) and len(args) == 1:
            callee.run(*self._function(args[0]))
            return Tensor()
        if isinstance(callee, Dynamic):
            raise not_understood(expr, node)
        function, route = self._function(self.static(expr.at(node.func)))
        if name := self.analysis.name(function):
            return self._external(name, args, named) or self.static(expr)
        if isinstance(function, Class):
            return self._record(function, args, named)
        return self.invoke(function, args, route, **named)

    def _record(self, cls: Class, args: list[Thing], named: dict[str, Thing]) -> Thing:
        """An object of a named tuple or a dataclass."""
        names = field_names(self.analysis, cls)
        fields = dict(zip(names, args, strict=False)) | named
        if set(fields) != set(names) or any(class_bindings(self.analysis, cls, n) for n in CONSTRUCTORS):
            raise unresolved(f"`{cls.node.name}` in the kernel cannot be resolved")
        return Group([fields[name] for name in names], names)

    def _function(self, thing: Thing) -> tuple[Value, tuple[Read, ...]]:
        if not isinstance(thing, Source):
            return Unknown(), ()
        return self.analysis.value(thing.expr), self.origins.callee_route(thing)

    def read_property(self, owner: Source, name: str) -> Thing | None:
        instance = self.analysis.value(owner.expr)
        getter = getter_of(self.analysis, instance, name)
        return self.invoke(getter, [owner], owner.route) if getter else None

    def _external(self, dotted: str, args: list[Thing], named: dict[str, Thing]) -> Thing | None:
        """None for a call whose result is known while tracing."""
        is_static = all(isinstance(thing, Source) for thing in (*args, *named.values()))
        name, root = array_function(dotted), dotted.partition(".")[0]
        if dotted.rpartition(".")[2] in WITHOUT_EFFECT or (is_static and root in _PURE_MODULES):
            return None
        if is_static and name == "cdiv":
            return None
        if root == "math" or dotted in ("builtins.float", "builtins.int"):  # of a shape
            return self.algebra.combine("", args)
        return self._operation(Invoked(name or dotted, args, named))

    def _operation(self, call: Invoked) -> Thing:
        first = call.get(0)
        match call.name, first:
            case "when", _:
                return Runner(lambda function, route: self._branch(call.need(0), True, function, route, []))
            case "loop", _:
                return Runner(lambda body, route: self._loop(call.need(0), call.need(1), body, route, []))
            case "cond", _:
                arms = ((True, call.need(1, "true_fun")), (False, call.need(2, "false_fun")))
                results = [
                    self._branch(call.need(0), way, *self._function(arm), call.args[3:]) for way, arm in arms
                ]
                is_silent = any(each is _NOTHING for each in results)
                return _NOTHING if is_silent else self.algebra.apply("where", [call.need(0), *results])
            case "fori_loop", _:
                ends, body = (call.need(0, "lower"), call.need(1, "upper")), call.need(2, "body_fun")
                return self._loop(*ends, *self._function(body), [call.need(3, "init_val")])
            case "run_scoped", _ if not call.keywords:
                function, route = self._function(call.need(0))
                return self.invoke(function, call.args[1:], route)
            case "len", Group(members):
                return Index(Size.of(len(members)))
            case "len", Ref() | Tensor():
                shape = self.measure(first.shape, whole=True)
                return shape.members[0] if isinstance(shape, Group) and shape.members else Tensor()
            case "tuple" | "list", Group():
                return first
            case "sum", Group(members):
                return reduce(
                    lambda a, b: self.algebra.apply("add", [a, b]), [*members, *call.args[1:]] or [Tensor()]
                )
            case "enumerate", Group(members):
                return Group([Group([Tensor(), member]) for member in members])
            case "range", _:
                self.algebra.combine("", call.args)
                return Group([Tensor(), Tensor()])
            case "zip", _:
                columns = [self.primitives.members(each) or [each] for each in call.args]
                return Group(
                    [
                        Group([column[at % len(column)] for column in columns])
                        for at in range(max(map(len, columns)))
                    ]
                )
            case "load" | "store" | "get" | "set", Ref() if not call.keywords:
                return self._access(first, call)
        return self.primitives.call(call)

    def _access(self, ref: Ref, call: Invoked) -> Thing:
        """`pl.load(ref, index)` and `pl.store(ref, index, value)`, or `ref.get()` and `ref.set(value)`."""
        index = call.need(1) if call.name in ("load", "store") else Group([])
        subscripts = (
            self.subscripts(index.expr) if isinstance(index, Source) else self.primitives.members(index)
        )
        if call.name in ("load", "get"):
            return self.memory.load(ref, subscripts or [index][: call.name == "load"])
        self.memory.store(ref, subscripts or [index][: call.name == "store"], call.args[-1])
        return Tensor()

    def _branch(
        self, test: Thing, way: bool, function: Value, route: tuple[Read, ...], args: Sequence[Thing]
    ) -> Thing:
        with self.memory.when(test, way):
            return self.invoke(function, args, route)

    def _loop(
        self, lower: Thing, upper: Thing, body: Value, route: tuple[Read, ...], carry: list[Thing]
    ) -> Thing:
        """What a loop of unknown length makes of the value that it carries, if any."""
        self.algebra.combine("", [lower, upper])
        state = [*carry] or [_NOTHING]
        for _ in _rounds(lambda: state):
            state[0] = self.either(state[0], self.invoke(body, [Tensor(), *state[: len(carry)]], route))
        return state[0]

    def _block(self, place: Expr, statements: list[ast.stmt], returned: list[Thing]) -> bool:
        """Whether the statements certainly end the function."""
        return any(self._statement(place, statement, returned) for statement in statements)

    def _statement(self, place: Expr, statement: ast.stmt, returned: list[Thing]) -> bool:
        match statement:
            case ast.Assign(targets, node):
                value = self.value(place.at(node))
                for target in targets:
                    self.assign(place.at(node), target, value)
            case ast.AnnAssign(target, _, ast.expr() as node):
                self.assign(place.at(node), target, self.value(place.at(node)))
            case ast.AugAssign(target, kind, node):
                result = self.operate(kind, self.values(place, [target, node]))
                self.assign(place.at(node), target, result or self.static(place.at(target)))
            case ast.Expr(node):
                self.value(place.at(node))
            case ast.Return(result_node):
                returned += [self.value(place.at(result_node))] if result_node else []
                return True
            case ast.Raise():
                return True
            case ast.If():
                return self._conditional(place, statement, returned)
            case ast.For(orelse=[]):
                self._repeat(place, statement, returned)
            case ast.While(test, body, []):
                for _ in _rounds(lambda: self.variables[place.frame].values()):
                    self.truth(place.at(test))
                    self._block(place, body, returned)
            case ast.With(items, body):
                self.values(place, [item.context_expr for item in items])
                return self._block(place, body, returned)
            case ast.FunctionDef():
                self._define(place, statement)
            case ast.Assert(test):
                self._assertion(place.at(test))
            case ast.Import(names) | ast.ImportFrom(names=names):
                bound = (alias.asname or alias.name.partition(".")[0] for alias in names)
                self.variables[place.frame].update(dict.fromkeys(bound))
            case ast.Pass() | ast.Delete() | ast.AnnAssign():
                pass
            case _:
                raise not_understood(place, statement)
        return False

    def _conditional(self, place: Expr, statement: ast.If, returned: list[Thing]) -> bool:
        holds = self.truth(place.at(statement.test))
        if holds is not None:
            return self._block(place, statement.body if holds else statement.orelse, returned)
        before, outcomes = self.variables[place.frame], []
        for arm in (statement.body, statement.orelse):
            self.variables[place.frame] = dict(before)
            outcomes += [] if self._block(place, arm, returned) else [self.variables[place.frame]]
        for name in outcomes[0].keys() & outcomes[-1].keys() if outcomes else ():
            first, second = outcomes[0][name], outcomes[-1][name]
            joined = first if first is second else self.either(first or Tensor(), second or Tensor())
            outcomes[-1][name] = joined if isinstance(joined, Dynamic) else None
        self.variables[place.frame] = outcomes[0] | outcomes[-1] if outcomes else before
        return not outcomes

    def _repeat(self, place: Expr, loop: ast.For, returned: list[Thing]) -> None:
        elements = self.elements(place.at(loop.iter))
        rounds = _rounds(lambda: self.variables[place.frame].values())
        for element in (self.static(place.at(loop.iter)) for _ in rounds) if elements is None else elements:
            self.assign(place.at(loop.iter), loop.target, element)
            self._block(place, loop.body, returned)

    def _define(self, place: Expr, function: ast.FunctionDef) -> None:
        self.variables[place.frame][function.name] = None
        for node in function.decorator_list:
            decorator = self.value(place.at(node))
            if isinstance(decorator, Runner):
                if len(function.decorator_list) > 1:
                    raise not_understood(place, node)
                decorator.run(Function(place.module, function, place.frame), self.routes[place.frame])

    def _assertion(self, test: Expr) -> None:
        """In `assert x_ref.shape == (size,)`, the size must follow the block's."""
        if isinstance(test.node, ast.BoolOp) and isinstance(test.node.op, ast.And):
            for part in test.node.values:
                self._assertion(test.at(part))
            return
        if not isinstance(test.node, ast.Compare) or [type(each) for each in test.node.ops] != [ast.Eq]:
            self.truth(test)
            return
        sides = self.values(test, [test.node.left, *test.node.comparators])
        left, right = (self.primitives.members(side) or [side] for side in sides)
        if any(isinstance(each, Index) for each in left + right):
            self.algebra.broadcast(*(tuple(map(self.algebra.extent, side)) for side in (left, right)))


_NOTHING = Tensor()  # the result of a function without `return`
_OPAQUE = Dynamic()  # any use of it declines


def _rounds(state: Callable[[], Iterable[Thing | None]]) -> Iterator[None]:
    """Two rounds of a loop, and more until one leaves its variables as it found them."""
    for count in range(_MOST_ROUNDS):
        before = list(map(outline, state()))
        yield
        if count and before == list(map(outline, state())):
            return
    raise unresolved("a loop in the kernel cannot be followed")


def _lazy(thing: Thing) -> Lazy:
    if isinstance(thing, Dynamic):
        return thing
    return Unknown() if thing.path else thing.expr
