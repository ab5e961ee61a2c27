"""Checks that no plain call leads to. A cached one that is overlooked would lose its errors."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from typing import TYPE_CHECKING

from jaxfix.codemods.analysis.callees import derivative_rules, handed_over
from jaxfix.codemods.analysis.calls import Invocation, Target
from jaxfix.codemods.analysis.classes import lineage
from jaxfix.codemods.analysis.module import last_word
from jaxfix.codemods.analysis.scopes import FunctionNode, function_of
from jaxfix.codemods.analysis.values import (
    Call,
    Class,
    Expr,
    External,
    Function,
    Instance,
    ProjectModule,
    Value,
    possibilities,
)
from jaxfix.codemods.rules.error_context_mesh import events as ev
from jaxfix.codemods.rules.error_context_mesh.events import Events, Holds, How, Place

if TYPE_CHECKING:
    from jaxfix.codemods.rules.error_context_mesh.statements import EventReader

_PROPERTIES = ("property", "cached_property")
_IMPLICIT = ("__getitem__", "__iter__", "__next__")


class HiddenCalls:
    def __init__(self, reader: EventReader) -> None:
        self.reader, self.analysis = reader, reader.analysis
        self.checkers: set[FunctionNode] = set()  # the functions that may lead to a check
        self.fields = {"apply", "apply_fn"}  # the attributes in which an object may keep one of those
        self.switched_on: set[str] = set()  # the checks inside `jax.numpy` that were seen to be on
        self._methods: dict[str, dict[Function, None]] = {}

    def note(self, mention: Place) -> None:
        module, node = mention
        if function := function_of(module, node):
            self.checkers.add(function)
            if isinstance(module.parent(function), ast.ClassDef):
                method = Function(module, function)
                self._methods.setdefault(method.name, {})[method] = None
        match module.enclosing(node, ast.keyword, ast.stmt):
            case ast.keyword(str(name)) | ast.Assign([ast.Attribute(_, name)]):
                self.fields.add(name)

    def method(self, receiver: Expr, name: str) -> Events:
        """A property or a special method of a known object; any method of that name of an unknown one."""
        if name not in self._methods:
            return ()
        values = possibilities(self.analysis.value(receiver))
        return self.reader.choice([self._method_of(value, receiver, name) for value in values], None)

    def _method_of(self, value: Value, receiver: Expr, name: str) -> Events:
        methods = list(self._methods[name])
        match value:
            case External() | ProjectModule() | Class() | Call(External("builtins.super")):
                return ()
            case Instance(cls, made):
                classes = [each.node for each in lineage(self.analysis, cls)]
                own = [method for method in methods if method.module.parent(method.node) in classes]
                if own and _runs_unasked(own[0]):
                    return self.reader.calls.body(own[0], Call(own[0], (value,), site=receiver, open=True))
                methods = [] if made else [method for method in methods if method not in own]  # overrides
        return () if name in _IMPLICIT else self._may_run(receiver, methods)

    def handed(self, expr: Expr, target: Target) -> Events:
        """Outside code that is given a function with a check in it may run it, at any time."""
        found: list[Invocation] = list(derivative_rules(self.analysis, target))
        call = target.call
        if not isinstance(call.func, Function):
            is_jax = call.name.startswith("jax.")  # to which a model is data
            found += (
                i for i in handed_over(self.analysis, target) if not is_jax or i.function.name != "__call__"
            )
        return self._may_run(expr, [each.function for each in found])

    def observed_check(self, place: Place, events: Events) -> Events:
        """The check that a statement was seen to make, where no frame of the project holds it."""
        is_certain = self.reader.evidence.checks.get(place)
        if is_certain is None or hasattr(place.node, "body"):
            return ()
        if any(isinstance(e, ev.Raise) or (isinstance(e, ev.Check) and not e.categories) for e in events):
            return ()
        if not is_certain and Holds.CHECK not in self.reader.contents.of(events):
            return ()
        if all(isinstance(event, ev.Check | ev.Exit) for event in events):
            self.switched_on.update(*(event.categories for event in events if isinstance(event, ev.Check)))
        return ev.UnknownCall(place), ev.Call((ev.Check(place, ev.Array()),), How.DECORATED)

    def _may_run(self, expr: Expr, functions: Iterable[Function]) -> Events:
        has_check = any(self.reader.calls.implicit or each.node in self.checkers for each in functions)
        return (ev.UnknownCall(Place(expr.module, expr.node)),) if has_check else ()


def _runs_unasked(method: Function) -> bool:
    decorators = getattr(method.node, "decorator_list", ())
    return method.name in _IMPLICIT or any(last_word(decorator) in _PROPERTIES for decorator in decorators)
