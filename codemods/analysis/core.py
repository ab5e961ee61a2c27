"""Evaluating expressions without running them, across modules and calls."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from jaxfix.codemods.analysis import (
    branches,
    calls,
    classes,
    expressions,
    folding,
    imports,
    loops,
    names,
    objects,
    receivers,
    records,
    references,
)
from jaxfix.codemods.analysis.changes import part_after_changes
from jaxfix.codemods.analysis.facts import NO_FACTS, Facts
from jaxfix.codemods.analysis.flow import returns_of
from jaxfix.codemods.analysis.frames import bind_arguments, frame_for, is_running, merged, redirected
from jaxfix.codemods.analysis.fuel import Fuel
from jaxfix.codemods.analysis.model import Models
from jaxfix.codemods.analysis.module import Module
from jaxfix.codemods.analysis.project import Project
from jaxfix.codemods.analysis.reaching import reaching
from jaxfix.codemods.analysis.scopes import Binding, FunctionNode
from jaxfix.codemods.analysis.values import (
    Attribute,
    Call,
    Class,
    Const,
    Entries,
    Expr,
    External,
    Frame,
    Function,
    Instance,
    Lazy,
    Member,
    OneOf,
    Partial,
    Pass,
    ProjectModule,
    Unknown,
    Value,
    one_of,
    possibilities,
)

PartT = TypeVar("PartT")

PARTIALS = ("functools.partial", "jax.tree_util.Partial", "jax.partial", "jax.util.partial")
_MEMOIZERS = ("functools.cache", "functools.lru_cache")


class Analysis:
    def __init__(self, project: Project, models: Models, facts: Facts = NO_FACTS) -> None:
        self.project, self.models, self.facts, self.fuel = project, models, facts, Fuel()
        self._values: dict[object, Value] = {}
        self._frames: dict[object, Frame] = {}
        self._calls: dict[Expr, Call] = {}
        self._memos: dict[str, dict[Any, Any]] = {}
        self._guesser: Analysis | None = None

    def value(self, lazy: Lazy) -> Value:
        if isinstance(lazy, Value):
            return lazy
        if known := self._values.get(lazy):
            return known
        self.fuel.burn(lazy.frame is not None)
        return self.once(lazy, lambda: expressions.evaluate(self, lazy), Unknown(lazy))

    def once(self, key: object, compute: Callable[[], Value], meanwhile: Value | None = None) -> Value:
        """Compute a value, or recall it. `meanwhile` is what a cycle sees."""
        if known := self._values.get(key):
            return known
        if not self.fuel.descend():
            return meanwhile or Unknown()
        self._values[key] = meanwhile or Unknown()
        try:
            value = self._values[key] = compute()
            hash(value)  # now, while its parts have theirs, so that it never recurses deeply
        finally:
            self.fuel.depth -= 1
        return value

    def memo(self, name: str) -> dict[Any, Any]:
        """A table in which another part of the analysis keeps its answers."""
        return self._memos.setdefault(name, {})

    def shared(self, make: Callable[[Analysis], PartT]) -> PartT:
        """The one object that a function or a class makes of this analysis."""
        made: dict[object, PartT] = self.memo("shared")
        return made.get(make) or made.setdefault(make, make(self))

    def for_a_guess(self) -> Analysis:
        """For a question that is put to many places, and that may stay open without a word to the user.

        It has little fuel, and keeps its answers apart, so that no proof rests on one that was cut short.
        """
        self._guesser = self._guesser or Analysis(self.project, self.models, self.facts)
        self._guesser.fuel.begin_a_guess()
        return self._guesser

    def forget(self) -> None:
        """Drop the answers. Some refer to the analysis, and would keep every tree until a collection."""
        if self._guesser:
            self._guesser.forget()
        for table in (self._memos, self._values, self._frames, self._calls):
            table.clear()

    def name(self, lazy: Lazy) -> str:
        """The dotted name of something from outside the project, or "" if it is anything else."""
        value = self.value(lazy)
        return value.name if isinstance(value, External) else ""

    def constant(self, lazy: Lazy | None, default: Any = None) -> Any:
        """The Python value, with tuples for lists and frozensets for sets; `default` if it is not known."""
        try:
            return default if lazy is None else folding.plain(self.value(lazy), self.value)
        except (folding.NotConstant, TypeError):
            return default

    def call(self, expr: Expr) -> Call:
        """A call expression as callee and arguments, with `partial` and known `*` and `**` merged in."""
        if self.fuel.depth:  # in the middle of a cycle, its parts may stand as unknown
            return self._call(expr)
        if expr not in self._calls:
            self._calls[expr] = self._call(expr)
        return self._calls[expr]

    def _call(self, expr: Expr) -> Call:
        if not isinstance(expr.node, ast.Call):
            raise TypeError("not a call")
        return merged(self.written_call(expr, self.value(expr.at(expr.node.func))))

    def written_call(self, expr: Expr, func: Value) -> Call:
        """The arguments of a call expression, given to `func`."""
        node = expr.node
        assert isinstance(node, ast.Call)
        args: list[Lazy] = []
        keywords: dict[str, Lazy] = {}
        is_open = False
        for argument in node.args:
            spread = (
                loops.as_items(self, expr.at(argument.value)) if isinstance(argument, ast.Starred) else None
            )
            if spread and spread.open:
                is_open = True
                break
            args += spread.items if spread else [expr.at(argument)]
        for keyword in node.keywords:
            if keyword.arg:
                keywords[keyword.arg] = expr.at(keyword.value)
            elif isinstance(table := self.value(expr.at(keyword.value)), Entries) and not table.open:
                keywords.update((str(key), item) for key, item in table.pairs)
            else:
                is_open = True
        return Call(func, args, keywords, expr, is_open)

    def result(self, call: Call) -> Value:
        """What a call returns. The project's functions are followed to their `return` statements."""
        call = merged(call)
        match call.func:
            case OneOf(options):
                return one_of(self.result(redirected(call, option)) for option in options)
            case Function() as function:
                return self._returned(function, call)
            case Class() as cls:
                return records.member_by_value(self, cls, call) or Instance(cls, call)
            case Instance() as instance if classes.class_bindings(self, instance.cls, "__call__"):
                return self.once(
                    call, lambda: self.result(redirected(call, self.attribute(instance, "__call__")))
                )
            case Call(External(name) | Call(External(name)), (function_given,)) if name in _MEMOIZERS and (
                self.constant(function_given, ...) is ...
            ):
                return self.result(redirected(call, self.value(function_given)))
        return (
            self._builtin_result(call)
            or records.copied(self, call)
            or folding.fold_call(call, self.value)
            or self.models.ask(lambda model: model.result(self, call))
            or call
        )

    def _builtin_result(self, call: Call) -> Value | None:
        match call.name or call.func, call.args:
            case name, (function, *rest) if name in PARTIALS:
                return Partial(merged(Call(self.value(function), rest, call.keywords, call.site, call.open)))
            case (Call(External("functools.wraps")), (same,)) | ("typing.cast", (_, same)):
                return self.value(same)
            case "builtins.getattr", (owner, key, *default) if isinstance(word := self.constant(key), str):
                whole = self.value(owner)
                found = self.attribute(whole, word)
                is_there = isinstance(whole, Instance | Class | ProjectModule) and not isinstance(
                    found, Attribute
                )
                return found if is_there else one_of([found, *map(self.value, default)])
            case "builtins.type", (given,) if isinstance(instance := self.value(given), Instance):
                return instance.cls
            case "builtins.tuple" | "builtins.list", (source,):
                items = loops.as_items(self, source)
                return (
                    folding.concatenated([items], call.name.removeprefix("builtins."))
                    if items.items
                    else None
                )
        return None

    def frame(self, function: Function, call: Call) -> Frame:
        """Bind a call's arguments to a function's parameters. Those not given take their defaults."""
        key = function, call, call.open
        if key not in self._frames:
            self._frames[key] = Frame(function, bind_arguments(function, call), call.site)
        return self._frames[key]

    def pass_of(self, loop: ast.AST, iterable: Expr, index: int, element: Lazy) -> Frame:
        """The frame of one pass of a loop, in which its variable holds `element`."""
        key = iterable, index
        if key not in self._frames:
            self._frames[key] = Pass(loop, iterable, element)
        return self._frames[key]

    def calls_of(self, module: Module, function: FunctionNode) -> list[Frame | None]:
        """The frames in which a function runs, with None for callers that are out of sight."""
        made = self.models.ask(lambda model: model.calls_of(self, Function(module, function)))
        return references.frames_of(self, module, function) if made is None else [*made]

    def stand_in(self, value: Value) -> Value:
        """Something with the same methods as an object whose value is not known."""
        return receivers.stand_in(self, value)

    def attribute(self, base: Value, name: str) -> Value:
        match base:
            case External(dotted):
                return External(f"{dotted}.{name}")
            case OneOf(options):
                return one_of(self.attribute(option, name) for option in options)
            case _ if base.changes:
                return part_after_changes(self, base, name, self.attribute(base.unchanged, name))
            case ProjectModule(location):
                return imports.module_member(self, location, name) or Attribute(base, name)
            case Member() if name in ("name", "value"):
                return Const(base.name if name == "name" else base.value)
            case Function() | Call(External() | Call()) if (
                name == "__name__" and len(own := calls.wrapped_functions(self, base)) == 1
            ):
                return Const(own[0].name)
            case Instance(cls) if name == "__class__":
                return cls
            case Class() | Instance() | Member() | Call():
                return self.once((base, name), lambda: self._modelled(self._member(base, name)))
        return Attribute(base, name)

    def _modelled(self, value: Value) -> Value:
        if isinstance(value, Attribute):
            return self.models.ask(lambda model: model.attribute(self, value.base, value.name)) or value
        return value

    def _member(self, base: Class | Instance | Member | Call, name: str) -> Value:
        match base:
            case Call(External("builtins.super"), (), site=Expr() as site):
                return objects.inherited(self, site, name) or Attribute(base, name)
            case Member():
                return objects.member_of_enum(self, base, name)
            case Call():
                field = records.field_of(self, base, name)
                if not field and not records.is_namespace(base):
                    return Attribute(base, name)
                value = self.value(field) if field else Attribute(base, name)
            case _:
                value = objects.member(self, base, name)
        others = [self.value(each) for each in objects.stored_through_aliases(self, base, name)]
        return one_of(others if others and value == Attribute(base, name) else [value, *others])

    def item(self, base: Value, key: Value) -> Value:
        return one_of(self._item(option, key) for option in possibilities(base))

    def _item(self, base: Value, key: Value) -> Value:
        word = key.value if isinstance(key, Const) and isinstance(key.value, str) else ""
        if word and (
            records.is_namespace(base) or (isinstance(base, Class) and records.member_names(self, base))
        ):
            return self.attribute(base, word)
        value = folding.subscript(records.as_tuple(self, base) or base.unchanged, key, self.value)
        return part_after_changes(self, base, key, value)

    def element(self, iterable: Value) -> Value:
        """What a loop over a value may bind."""
        return loops.element_of(self, iterable)

    def bindings(self, expr: Expr) -> list[Binding]:
        """One step towards the definition of a name, `module.name`, `Class.name` or `self.name`."""
        node = expr.node
        if isinstance(node, ast.Name):
            found = reaching(expr.module, node.id, node) or names.members(self.project, expr.module, node.id)
            return (
                [b for b in found if not self._is_dead(b, expr.frame)] or found if len(found) > 1 else found
            )
        if isinstance(node, ast.Attribute):
            match self.value(expr.at(node.value)):
                case ProjectModule(location) if module := imports.module_at(self.project, location):
                    return names.members(self.project, module, node.attr)
                case (Class() as cls) | Instance(cls):
                    return classes.class_bindings(self, cls, node.attr)
        return []

    def imported_bindings(self, binding: Binding) -> list[Binding]:
        """What `from module import name` refers to in the project."""
        source, name = imports.split_import(binding.imported)
        location = self.project.locate(source, binding.module.path) if source else None
        module = imports.module_at(self.project, location)
        return [b for b in names.members(self.project, module, name) if b != binding] if module else []

    def definition(self, expr: Expr) -> Expr:
        """Follow plain names, imports and known arguments to the expression that makes the value."""
        passed: set[Expr | Binding] = set()
        while expr not in passed:
            passed.add(expr)
            found = self.bindings(expr)
            while len(found) == 1 and found[0].kind == "import" and found[0] not in passed:
                passed.add(found[0])
                found = self.imported_bindings(found[0])
            if len(found) != 1:
                break
            binding, frame = found[0], frame_for(found[0], expr.frame)
            if binding.kind == "assign" and binding.value and not binding.path:
                following: Lazy | None = Expr(binding.module, binding.value, frame)
            else:
                is_bound = binding.kind == "parameter" and frame and frame.function.node is binding.statement
                following = frame.arguments.get(binding.name) if frame and is_bound else None
            is_instance_attribute = isinstance(expr.node, ast.Attribute) and binding.scope.parent
            if not isinstance(following, Expr) or (
                is_instance_attribute and self.value(following) != self.value(expr)
            ):
                break
            expr = following
        return expr

    def bound_value(self, binding: Binding, frame: Frame | None = None) -> Value:
        """The value as it is bound, before any store changes it."""
        frame = frame_for(binding, frame)
        return self.once((binding, frame), lambda: expressions.bound_value(self, binding, frame))

    def _returned(self, function: Function, call: Call) -> Value:
        returns = returns_of(function.node)
        if returns is None or is_running(function, call.site):  # None for a generator or a coroutine
            return call
        if not self.fuel.allows(function.module, function.node):
            return call
        frame = self.frame(function, call)
        return self.once(frame, lambda: one_of(self._returned_values(function, frame, returns)), call)

    def _returned_values(self, function: Function, frame: Frame, returns: list[ast.expr]) -> Iterator[Value]:
        for node in returns:
            taken = self.is_taken(function.module, node, frame) if len(returns) > 1 else True
            if taken is not False:
                yield self.value(Expr(function.module, node, frame))
            if taken:
                return

    def is_taken(self, module: Module, node: ast.AST, frame: Frame | None) -> bool | None:
        """Whether the branches round a node, within its function, lead to it; None if that is not known."""
        taken: bool | None = True
        for parent in module.ancestors(node):
            if isinstance(parent, FunctionNode):
                break
            if (enters := branches.enters(self, module, parent, node, frame)) is False:
                return False
            taken, node = enters and taken, parent
        return taken

    def _is_dead(self, binding: Binding, frame: Frame | None) -> bool:
        frame = frame_for(binding, frame)
        return frame is not None and self.is_taken(binding.module, binding.statement, frame) is False
