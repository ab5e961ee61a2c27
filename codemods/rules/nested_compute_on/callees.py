"""An analysis that looks further for what a region calls.

It reads import shims, tables that are filled after they are made, and the class of an object that is
handed in. The other rules ask for exact sizes and axes, which none of these would give.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from functools import partial

from jaxfix.codemods.analysis import objects
from jaxfix.codemods.analysis.calls import layer_of
from jaxfix.codemods.analysis.core import Analysis
from jaxfix.codemods.analysis.frames import redirected
from jaxfix.codemods.analysis.module import Module, last_word
from jaxfix.codemods.analysis.project import Project
from jaxfix.codemods.analysis.reaching import uses_of
from jaxfix.codemods.analysis.references import binding_of, callers, references
from jaxfix.codemods.analysis.scopes import Binding, FunctionNode, function_of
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
    Items,
    OneOf,
    Unknown,
    Value,
    one_of,
    possibilities,
)
from jaxfix.codemods.analysis.versions import Version
from jaxfix.codemods.models import MODELS
from jaxfix.codemods.rules.nested_compute_on.dead_code import ARRAY_METHODS
from jaxfix.codemods.rules.nested_compute_on.placements import NEW_FORM_ADDED, OLD_FORM_REMOVED, REAL_NAME

_SPELLINGS = (External(REAL_NAME), External(f"{REAL_NAME}2"))


class _Alike(Items):
    """Any number of items of one sort, in no known order: a comprehension, or objects of one class."""


class CalleeEvaluator(Analysis):
    def __init__(self, project: Project, target: Version) -> None:
        super().__init__(project, MODELS)
        self._has_heirs: dict[Class, bool] = {}
        self._spelling = _SPELLINGS[NEW_FORM_ADDED <= target < OLD_FORM_REMOVED]

    def _evaluate(self, expr: Expr) -> Value:
        value = super()._evaluate(expr)
        match expr.node, value:
            case _, OneOf(options) if any(option in _SPELLINGS for option in options):
                return self._past_shim(value)
            case ast.Call(), Call(External("builtins.getattr"), (owner, name, *default)):
                if isinstance(word := self.constant(name), str):
                    found = self.attribute(self.value(owner), word)
                    return self._past_shim(one_of([found, *map(self.value, default)]))
            case ast.Call(), Call(Attribute(Entries() as table, "get"), (key, *default)):
                found = self.item(table, self.value(key))
                is_there = self.constant(key, ...) in table.entries
                return found if is_there else one_of([found, *map(self.value, default)])
            case ast.ListComp(item) | ast.GeneratorExp(item), Unknown():
                return _Alike([expr.at(item)], "list", open=True)
            case ast.Subscript(part, ast.Slice()) | ast.Call(ast.Name("tuple" | "list"), [part]), _:
                whole = self.value(expr.at(part))
                return whole if isinstance(whole, _Alike) else value
            case ast.Name(), Unknown(_, Binding() as parameter) if _is_called_on(expr):
                return self._always_passed(parameter) or value
        return value

    def result(self, call: Call) -> Value:
        layer = layer_of(self, call.func)
        is_cached = layer and layer.name in ("functools.cache", "functools.lru_cache")
        return super().result(redirected(call, self.value(layer.function)) if layer and is_cached else call)

    def _past_shim(self, value: Value) -> Value:
        """Of `compute_on2`, `compute_on` and a stand-in for neither, the one that the target takes."""
        options = possibilities(value)
        real = [option for option in options if option in _SPELLINGS]
        if not real or not all(option in real or _is_stand_in(option) for option in options):
            return value
        return self._spelling if self._spelling in real else real[0]

    def element(self, iterable: Value) -> Value:
        if isinstance(iterable, OneOf):
            return one_of(map(self.element, iterable.values))
        if isinstance(iterable, _Alike):
            return one_of(map(self.value, iterable.items))
        return super().element(iterable)

    def item(self, base: Value, key: Value) -> Value:
        match base, key:
            case _Alike(), _:
                item = self.element(base)
                return Unknown() if isinstance(item, OneOf) and not instance_of(item) else item
            case Entries(open=True) as table, Const(name) if name in table.entries:
                return one_of([self.value(table.entries[name]), Unknown()])
        return super().item(base, key)

    def attribute(self, base: Value, name: str) -> Value:
        if isinstance(base, Const) and name == "value":
            return base  # a member of an enum
        value = super().attribute(base, name)
        if isinstance(base, Instance) and all(map(_says_nothing, possibilities(value))):
            for field in objects.class_bindings(self, base.cls, name):
                return self._annotated(field, field.statement) or value
        if isinstance(base, Instance) and isinstance(value, Items) and value.kind == "list":
            return self._with_added(value, list(_appended_to(base.cls, name)), base.cls.module, name)
        return value

    def _with_added(self, first: Items, added: list[Expr], module: Module, name: str) -> Items:
        """A list with what is appended to it. It may hold anything if its name is changed in other ways."""
        items = [*first.items, *added]
        if not (items and instance_of(one_of(map(self.value, items)))):
            return Items(items, first.kind, open=True) if added else first
        change = re.compile(rb"\b%b(\.(append|extend|insert)\(|\[.*\] *=[^=]| *\+=)" % name.encode())
        codes = map(self.project.code, {module.path, *self.project.importers(module.path)})
        changes = sum(len(change.findall(code)) for code in codes if name.encode() in code)
        if not changes and not added:
            return first
        is_whole = changes == len({item.node for item in added})
        return (_Alike if is_whole else Items)(items, first.kind, open=True)

    def _bound_value(self, binding: Binding, frame: Frame | None) -> Value:
        value = super()._bound_value(binding, frame)
        if binding.kind == "parameter":
            return (_says_nothing(value) and self._annotated(binding, binding.node)) or value
        if binding.kind != "assign" or not isinstance(value, Items | Entries) or not value.open:
            return value
        stored = list(self._stored_in(binding, frame))
        if isinstance(value, Entries):
            # An entry under a key that is not known is found only by a key that is not known either.
            later = {self.constant(key, key): item for key, item in stored}
            return Entries({**value.entries, **later}, open=True)
        return self._with_added(value, [item for _, item in stored], binding.module, binding.name)

    def _annotated(self, binding: Binding, node: ast.AST) -> Instance | None:
        """An object of the class that an annotation names, if no other class can stand in for that."""
        annotation = getattr(node, "annotation", None)
        cls = self.value(Expr(binding.module, annotation)) if annotation else None
        if not isinstance(cls, Class) or "Protocol" in map(last_word, cls.node.bases):
            return None
        if cls not in self._has_heirs:
            codes = map(self.project.code, self.project.files_with(cls.node.name))
            self._has_heirs[cls] = any(_may_derive(cls.node.name, code) for code in codes)
        return None if self._has_heirs[cls] else Instance(cls)

    def _always_passed(self, parameter: Binding) -> Instance | None:
        """An object of the one class that every caller passes."""
        if not isinstance(parameter.statement, FunctionNode):
            return None
        runs, escapes = callers(self, parameter.module, parameter.statement)
        given = one_of(self.value(run.frame.arguments.get(parameter.name, Unknown())) for run in runs)
        instance = None if escapes else instance_of(given)
        return Instance(instance.cls) if instance else None

    def _stored_in(self, table: Binding, frame: Frame | None) -> Iterator[tuple[Expr, Expr]]:
        """The key and the value of each `table[key] = value` and `table.append(value)`."""
        module = table.module
        for use in uses_of(table):
            match module.statement(use):
                case ast.Assign([ast.Subscript(base, key)], item) if base is use:
                    pass
                case ast.Expr(ast.Call(ast.Attribute(base, "append"), [item]) as key) if base is use:
                    pass
                case _:
                    continue
            function = function_of(module, use)
            is_elsewhere = isinstance(function, ast.FunctionDef) and function is not table.scope.node
            frames = self._registrations(Function(module, function)) if function and is_elsewhere else [frame]
            yield from ((Expr(module, key, call), Expr(module, item, call)) for call in frames)

    def _registrations(self, storer: Function) -> Iterator[Frame]:
        """The calls of a function, with those as `@register` and as what `@register(name)` returns."""
        module = storer.module
        yield from (run.frame for run in callers(self, module, storer.node).invocations)
        binding = binding_of(module, function_of(module, storer.node) or storer.node)
        for use in references(self, binding) if binding else ():
            node = use.module.statement(use.node)
            if not isinstance(node, ast.FunctionDef):
                continue
            beneath: Value = Function(use.module, node)
            for decorator in reversed(node.decorator_list):
                call = Call(self.value(use.at(decorator)), (beneath,), site=use.at(decorator))
                if isinstance(call.func, Function) and call.func.node is storer.node:
                    yield self.frame(call.func, call)
                beneath = self.result(call)


def instance_of(value: Value) -> Instance | None:
    """One of a value's possibilities, if they are all objects of one class."""
    first, *others = possibilities(value)
    if not isinstance(first, Instance):
        return None
    return first if all(isinstance(other, Instance) and other.cls == first.cls for other in others) else None


def property_call(analysis: Analysis, read: Expr) -> Call | None:
    """The call of the getter, if `owner.name` reads a property of one of the project's classes."""
    assert isinstance(read.node, ast.Attribute)
    owner = analysis.value(read.at(read.node.value))
    if isinstance(owner, Instance):
        for binding in objects.class_bindings(analysis, owner.cls, read.node.attr):
            match analysis.bound_value(binding, owner.cls.closure):
                case Call(External("builtins.property"), (getter, *_)):
                    return Call(analysis.value(getter), (owner,), site=read)
    return None


def held_by(table: Value) -> list[Expr]:
    held = (
        table.items
        if isinstance(table, Items)
        else table.entries.values()
        if isinstance(table, Entries)
        else ()
    )
    return [item for item in held if isinstance(item, Expr)]


def heirs(analysis: Analysis, cls: Class) -> Iterator[Class]:
    """The project's classes that derive from a class."""
    found = [Class(cls.module, cls.node)]
    for current in found:
        binding = binding_of(current.module, current.node)
        for use in references(analysis, binding, partial(_may_derive, current.node.name)) if binding else ():
            node = use.module.parent(use.node)
            if isinstance(node, ast.ClassDef) and Class(use.module, node) not in found:
                found.append(Class(use.module, node))
                yield found[-1]


def _may_derive(name: str, code: bytes) -> bool:
    """Whether a file may subclass a class or rename it. Many more only name it in annotations."""
    word = name.encode()
    pattern = rb"class \w+[(\[][^:]*\b%b\b|\b%b as (?!%b\b)" % (word, word, word)
    return word in code and bool(re.search(pattern, code))


def _appended_to(cls: Class, name: str) -> Iterator[Expr]:
    """Each `item` of `self.name.append(item)` in a class."""
    module = cls.module
    for node in module.occurrences(name):
        match module.statement(node):
            case ast.Expr(ast.Call(ast.Attribute(ast.Attribute(ast.Name("self")) as base, "append"), [item])):
                yield from [Expr(module, item)] * (base is node and cls.node in module.ancestors(node))


def _says_nothing(value: Value) -> bool:
    return isinstance(value, Unknown | Attribute)


def _is_stand_in(value: Value) -> bool:
    if isinstance(value, Function):
        return value.module.enclosing(value.node, ast.ExceptHandler) is not None
    return value == Const(None)


def _is_called_on(name: Expr) -> bool:
    """Whether a name is the `model` of `model(x)` or `model.encoder.apply(x)`."""
    node: ast.AST = name.node
    while isinstance(parent := name.module.parent(node), ast.Attribute):
        node = parent
    return (
        isinstance(parent, ast.Call)
        and parent.func is node
        and getattr(node, "attr", "") not in ARRAY_METHODS
    )
