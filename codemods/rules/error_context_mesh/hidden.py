"""Checks that no plain call leads to. A cached one that is overlooked would lose its errors."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from jaxfix.codemods.analysis.calls import Layer, targets
from jaxfix.codemods.analysis.module import Module, last_word
from jaxfix.codemods.analysis.objects import lineage
from jaxfix.codemods.analysis.scopes import FunctionNode
from jaxfix.codemods.analysis.values import (
    Attribute,
    Call,
    Class,
    Expr,
    External,
    Function,
    Instance,
    Lazy,
    ProjectModule,
    Value,
    possibilities,
)
from jaxfix.codemods.models import MODELS
from jaxfix.codemods.rules.error_context_mesh import events as ev
from jaxfix.codemods.rules.error_context_mesh.events import Events, Holds, How, Place

if TYPE_CHECKING:
    from jaxfix.codemods.rules.error_context_mesh.statements import EventReader

_PROPERTIES = ("property", "cached_property")
_IMPLICIT = ("__getitem__", "__iter__", "__next__", "__post_init__")
_DERIVATIVE_RULES = ("defvjp", "defjvp", "defjvps")


class HiddenCalls:
    def __init__(self, reader: EventReader) -> None:
        self.reader, self.analysis = reader, reader.analysis
        self.checkers: set[FunctionNode] = set()  # the functions that may lead to a check
        self.switched_on: set[str] = set()  # the checks inside `jax.numpy` that were seen to be on
        self._methods: dict[str, list[Function]] = {}

    def note(self, module: Module, node: FunctionNode) -> None:
        self.checkers.add(node)
        if isinstance(module.parent(node), ast.ClassDef):
            function = Function(module, node)
            self._methods.setdefault(function.name, []).append(function)

    def method(self, receiver: Expr, name: str) -> Events:
        """A property or a special method of a known object; any method of that name of an unknown one."""
        if name not in self._methods:
            return ()
        values = possibilities(self.analysis.value(receiver))
        return self.reader.choice([self._method_of(value, receiver, name) for value in values], None)

    def _method_of(self, value: Value, receiver: Expr, name: str) -> Events:
        methods = self._methods[name]
        match value:
            case External() | ProjectModule() | Class() | Call(External("builtins.super")):
                return ()
            case Instance(cls, made):
                classes = [each.node for each in lineage(self.analysis, cls)]
                own = [method for method in methods if method.module.parent(method.node) in classes]
                if own and _runs_unasked(own[0]):
                    return self.reader.calls.body(own[0], Call(own[0], (value,), site=receiver, open=True))
                methods = [] if made else [method for method in methods if method not in own]  # overrides
        return () if name in _IMPLICIT else self._opaque(receiver, methods)

    def handed_over(self, expr: Expr, call: Call) -> Events:
        """Outside code that is given a function with a check in it may run it, at any time."""
        if call.name in MODELS.wrappers or call.name.startswith(("functools.", "builtins.")):
            return ()
        values = map(self.analysis.value, filter(_may_be_function, _given_to(call)))
        is_jax = call.name.startswith("jax.")  # to which a model is data
        return self._opaque(
            expr, (v for v in values if not _is_result(v) and not (is_jax and isinstance(v, Instance)))
        )

    def derivatives(self, expr: Expr, layer: Layer) -> Events:
        """The rules of a `custom_vjp` or `custom_jvp`. Any in its module may be the ones."""
        if not layer.name.endswith(("custom_vjp", "custom_jvp")) or not layer.call.site:
            return ()
        module, rules = layer.call.site.module, list[Lazy]()
        for node in (node for word in _DERIVATIVE_RULES for node in module.occurrences(word)):
            match module.statement(node):
                case ast.FunctionDef() as rule:
                    rules.append(Function(module, rule))
                case ast.Expr(ast.Call(_, args, keywords)):
                    rules += [Expr(module, given) for given in (*args, *(each.value for each in keywords))]
        return self._opaque(expr, rules)

    def observed_check(self, place: Place, events: Events) -> Events:
        """The check that a statement was seen to make, where no frame of the project holds it."""
        is_certain = self.reader.evidence.checks.get(place)
        if is_certain is None or hasattr(place.node, "body"):
            return ()
        if any(
            isinstance(event, ev.Raise) or (isinstance(event, ev.Check) and not event.categories)
            for event in events
        ):
            return ()
        if not is_certain and Holds.CHECK not in self.reader.contents.of(events):
            return ()
        if all(isinstance(event, ev.Check | ev.Exit) for event in events):
            self.switched_on.update(*(event.categories for event in events if isinstance(event, ev.Check)))
        return ev.UnknownCall(place), ev.Call((ev.Check(place, ev.Array()),), How.DECORATED)

    def _opaque(self, expr: Expr, functions: Iterable[Lazy]) -> Events:
        calls, values = self.reader.calls, map(self.analysis.value, functions)
        found = (target.call for value in values for target in targets(self.analysis, Call(value, open=True)))
        followed, calls.followed = calls.followed, set()  # they remain programs of their own
        bodies = (calls.body(call.func, call) for call in found if isinstance(call.func, Function))
        has_check = any(Holds.CHECK in self.reader.contents.of(body) for body in bodies)
        calls.followed = followed
        return (ev.UnknownCall(Place(expr.module, expr.node)),) if has_check else ()


def _runs_unasked(method: Function) -> bool:
    decorators = getattr(method.node, "decorator_list", ())
    return method.name in _IMPLICIT or any(last_word(decorator) in _PROPERTIES for decorator in decorators)


def _given_to(call: Call) -> Iterator[Lazy]:
    """The arguments of a call, and of the one that made its callee, as in `transform(f).init(x)`."""
    yield from (*call.args, *call.keywords.values())
    maker = call.func.base if isinstance(call.func, Attribute) else call.func
    if isinstance(maker, Call) and maker.name and maker.name not in MODELS.transforms:
        yield from (*maker.args, *maker.keywords.values())


def _is_result(value: Value) -> bool:
    """`jit(f)(model)` is what `f` returns, and no transform of `model`."""
    return isinstance(value, Call) and isinstance(value.func, Call) and bool(value.func.args)


def _may_be_function(argument: Lazy) -> bool:
    kinds = ast.Name | ast.Attribute | ast.Lambda
    if not isinstance(argument, Expr) or isinstance(argument.node, kinds):
        return True
    return isinstance(argument.node, ast.Call) and last_word(argument.node.func) in ("partial", "jit")
