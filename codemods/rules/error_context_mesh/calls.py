"""The events that a call makes: a check, a raise, a global setting, or the body of a project function."""

from __future__ import annotations

import ast
from collections.abc import Hashable
from typing import TYPE_CHECKING

from jaxfix.codemods.analysis.callees import is_unresolved, observed_callees
from jaxfix.codemods.analysis.calls import Layer, Target, layer_of, targets
from jaxfix.codemods.analysis.fuel import EXACT_CALLS
from jaxfix.codemods.analysis.loops import as_items
from jaxfix.codemods.analysis.meshes import is_mesh
from jaxfix.codemods.analysis.model import Trait
from jaxfix.codemods.analysis.scopes import FunctionNode, function_of
from jaxfix.codemods.analysis.values import (
    Attribute,
    Call,
    Class,
    Expr,
    External,
    Frame,
    Function,
    Instance,
    Items,
    Lazy,
    Partial,
    Unknown,
    Value,
)
from jaxfix.codemods.analysis.versions import Version
from jaxfix.codemods.rules.error_context_mesh import api
from jaxfix.codemods.rules.error_context_mesh import events as ev
from jaxfix.codemods.rules.error_context_mesh.events import Events, Holds, How, Place
from jaxfix.codemods.rules.error_context_mesh.predicates import Mapped, Predicates

if TYPE_CHECKING:
    from jaxfix.codemods.rules.error_context_mesh.statements import EventReader

_TRAITS = {
    Trait.TRACES: How.TRANSFORMED,
    Trait.CACHES: How.TRACED,
    Trait.ONLY_TRACES: How.NOT_RUN | How.TRACED | How.TRANSFORMED,
}
_RUN_LATER = {"lower": ("compile",), "trace": ("compile",), "make_jaxpr": ("eval_jaxpr", "jaxpr_as_fun")}
_THREADS = {"threading.Thread": (1, "target"), "threading.Timer": (1, "function")}
_EXITS = ("sys.exit", "builtins.exit", "builtins.quit", "builtins.SystemExit", "os._exit")


class Calls:
    def __init__(self, reader: EventReader, release: Version) -> None:
        self.reader, self.analysis = reader, reader.analysis
        self.predicates = Predicates(self.analysis, release)
        self.implicit: dict[str, frozenset[str]] = {}
        self.near: set[FunctionNode] = set()  # the functions that may lead to a check or a raise
        self.followed: set[FunctionNode] = set()
        self._bodies: dict[FunctionNode, dict[Hashable, Events]] = {}
        self._running: set[FunctionNode] = set()

    def call(self, expr: Expr) -> Events:
        call = self.analysis.call(expr)
        if (by_hand := self.reader.managers.by_hand(expr, call)) is not None:
            return by_hand
        if (elsewhere := self._in_thread(expr, call)) is not None:
            return elsewhere
        match call.func:
            case External("builtins.map") if call.args and (mapped := self._mapped(expr, call)):
                return mapped
            case Call(Attribute(Call(Attribute(_, "lower")) as lowered, "compile")):
                source = lowered.func.base if isinstance(lowered.func, Attribute) else lowered.func
                while isinstance(source, Call) and isinstance(source.func, Attribute):  # `.trace(x).lower()`
                    source = source.func.base
                body = self.through_targets(expr, Call(source, call.args, call.keywords, expr, call.open))
                return (ev.Call(body, How.COMPILED),) if body else ()
        return self.through_targets(expr, call)

    def operation(self, expr: Expr, operator: ast.AST) -> Events:
        """The check that an operator makes on a JAX array."""
        categories = self.implicit.get(type(operator).__name__)
        if not categories or (result := self.predicates.of(expr)).kind not in ("jax", None):
            return ()
        return (ev.Check(Place(expr.module, expr.node), result._replace(rank=None), categories),)

    def _mapped(self, expr: Expr, call: Call) -> Events:
        """`map(function, ...)` over items that are known."""
        rows = as_items(self.analysis, Call(External("builtins.zip"), call.args[1:])).items
        function = self.analysis.value(call.args[0])
        passes = [
            self.through_targets(expr, Call(function, as_items(self.analysis, row).items, site=expr))
            for row in rows
        ]
        return (ev.Loop(tuple(passes), repeats=False),) if any(passes) else ()

    def through_targets(self, expr: Expr, call: Call) -> Events:
        owner = function_of(expr.module, expr.node)
        found = list(targets(self.analysis, call, guesses=not owner or owner in self.near))
        bodies = [self._layered(expr, target) for target in found]
        if all(target.is_certain for target in found):
            return tuple(event for body in bodies for event in body)
        return self.reader.choice_by(expr.at(getattr(expr.node, "func", expr.node)), call.func, bodies)

    def _layered(self, expr: Expr, target: Target) -> Events:
        body = self._innermost(expr, self._as_mapped(target))
        body += self.reader.hidden.handed(expr, target)
        for layer in reversed(target.through) if body else ():
            entered = None if layer.is_known else self.reader.managers.decorator(layer, body)
            body = entered or (ev.Call(body, _how(layer, expr)),)
            if Trait.REPEATS in layer.traits and _only_raises(self.reader.contents.of(body)):
                body = self.reader.choice([body, ()], None)  # it may not run at all
        return body

    def _innermost(self, expr: Expr, call: Call) -> Events:
        place, role = Place(expr.module, expr.node), api.ROLES.get(call.name)
        if isinstance(call.func, Function):
            return self.body(call.func, call)
        if role == api.CHECK:
            return (ev.Check(place, self.predicates.checked(expr, call.argument(0, "pred"))),)
        if role == api.RAISE:
            return (ev.Raise(place),)
        if categories := self.implicit.get(call.name):
            return (ev.Check(place, self.predicates.of(expr)._replace(kind="jax", rank=None), categories),)
        if call.name in _EXITS:
            return (ev.Exit("raise"),)
        is_open = is_unresolved(call.func)
        may_be_seen = is_open or isinstance(call.func, Call | Attribute)
        seen = observed_callees(self.analysis, expr) if may_be_seen else []
        if self.analysis.facts.is_log and isinstance(call.func, Attribute) and not self._may_check(call.func):
            seen = [each for each in seen if each.name == call.func.name]  # a log shows only the line
        if seen:
            # A stack shows neither transforms nor what another run calls, so the call stays unknown as well.
            bodies = [self.body(callee, Call(callee, site=expr, open=True)) for callee in seen]
            return ev.UnknownCall(place), *self.reader.choice(bodies, None)
        if self._may_check(call.func):
            return (ev.UnknownCall(place),)
        return (ev.UnknownCall(place, is_remote=True),) if is_open else ()

    def _may_check(self, callee: Value) -> bool:
        """A method of an unknown object is far more often a logger's or an array's."""
        if isinstance(callee, Attribute):
            return isinstance(callee.base, Instance) or callee.name in self.reader.hidden.fields
        return is_unresolved(callee)

    def body(self, function: Function, call: Call) -> Events:
        node = function.node
        if node in self._running:  # this time it may be traced
            is_checker = node in self.reader.hidden.checkers
            return (
                (ev.UnknownCall(Place(call.site.module, call.site.node)),) if is_checker and call.site else ()
            )
        known = self._bodies.setdefault(node, {})
        frame = self.analysis.frame(function, call)
        key: Hashable = frame
        is_near = self.implicit or node in self.near or function.module.mentions("set_mesh")
        if frame not in known and (len(known) >= EXACT_CALLS or not is_near):
            arguments = self._essentials(frame, len(known) < 2 * EXACT_CALLS)
            key, frame = (function, *arguments.items()), Frame(function, arguments)
        if key not in known:
            self._running.add(node)
            try:
                known[key] = self.reader.function(frame)
            finally:
                self._running.remove(node)
        self.followed.add(node)
        return (ev.Call(known[key]),) if known[key] else ()

    def _essentials(self, frame: Frame, with_code: bool) -> dict[str, Value]:
        """The arguments that are meshes or may lead to code. Many calls differ only in the others."""
        values = {name: self.analysis.value(argument) for name, argument in frame.arguments.items()}
        return {
            name: value
            for name, value in values.items()
            if is_mesh(value) or (with_code and self._holds_code(value))
        }

    def _holds_code(self, value: Value) -> bool:
        if isinstance(value, Items):
            return any(
                isinstance(self.analysis.value(item), Function | Instance | Partial | Call)
                for item in value.items
            )
        is_library_object = isinstance(value, Call) and not value.name.startswith(
            ("jax.", "numpy.", "builtins.")
        )
        return (
            is_library_object
            or isinstance(value, Function | Instance | Partial | Class)
            or bool(layer_of(self.analysis, value))
        )

    def _in_thread(self, expr: Expr, call: Call) -> Events | None:
        function: Lazy | None
        match call:
            case Call(External(name)) if name in _THREADS:
                function, given = call.argument(*_THREADS[name]), call.argument(None, "args")
                packed = self.analysis.value(given) if given else Items(())
                args = packed.items if isinstance(packed, Items) else ()
            case Call(Attribute(_, "submit"), (function, *rest)):
                args = tuple(rest)
            case _:
                return None
        body = function and self.through_targets(expr, Call(self.analysis.value(function), args, site=expr))
        return (ev.Call(body, in_new_thread=True),) if body else ()

    def _as_mapped(self, target: Target) -> Call:
        """The call with stand-ins for the arguments that a transform changes."""
        call = target.call
        for layer in target.through:
            if layer.name.endswith("vmap"):
                given = layer.call.argument(1, "in_axes")
                axes = self.analysis.constant(given) if given else 0
                start = len(call.args) - len(getattr(call.site and call.site.node, "args", call.args))
                each = axes if isinstance(axes, tuple) else (axes,) * (len(call.args) - start)
                mapped = [Unknown() if axis is None else Mapped() for axis in each]
                own = call.args[max(start, 0) :]
                args = [
                    new if isinstance(new, Mapped) else old for old, new in zip(own, mapped, strict=False)
                ]
                call = Call(
                    call.func, (*call.args[: max(start, 0)], *args), call.keywords, call.site, call.open
                )
        return call


def _how(layer: Layer, expr: Expr) -> How:
    how = How.DIRECTLY if layer.is_known else How.DECORATED
    for trait in layer.traits:
        how |= _TRAITS.get(trait, How.DIRECTLY)
    word = layer.name.rpartition(".")[2]
    if any(map(expr.module.mentions, _RUN_LATER.get(word, ()))):
        how |= How.COMPILED
    return how | How.SHARD_MAPPED if word == "shard_map" else how


def _only_raises(held: Holds) -> bool:
    return Holds.RAISE in held and Holds.CHECK not in held
