"""Attributes of the project's own classes and their instances."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from jaxfix.codemods.analysis import records
from jaxfix.codemods.analysis.changes import changed
from jaxfix.codemods.analysis.classes import class_bindings, lineage, receiver_of
from jaxfix.codemods.analysis.lexical import assigned_attributes
from jaxfix.codemods.analysis.module import Module, last_word
from jaxfix.codemods.analysis.scopes import Binding, FunctionNode, function_of, parameters_of
from jaxfix.codemods.analysis.stores import Run, Store, changes_by, runs_of, runs_until, store_at
from jaxfix.codemods.analysis.values import (
    Attribute,
    Call,
    Class,
    Expr,
    Frame,
    Function,
    Instance,
    Member,
    Partial,
    Unknown,
    Value,
    one_of,
)

if TYPE_CHECKING:
    from jaxfix.codemods.analysis.core import Analysis

PROPERTIES = ("builtins.property", "functools.cached_property")
CONSTRUCTORS = ("__init__", "__post_init__", "setup")


class Constructor(NamedTuple):
    method: ast.FunctionDef
    frame: Frame | None
    onward: ast.Call | None  # its `super().__init__(...)`


def member(
    analysis: Analysis, owner: Class | Instance, name: str, skip: int = 0, read: Expr | None = None
) -> Value:
    """`owner.name`. `skip` passes over the nearest classes, as `super()` does. `read` is a `self.name`."""
    value = _declared(analysis, owner, name, skip)
    if isinstance(owner, Class):
        return records.as_member(analysis, owner, name, value) if value else Attribute(owner, name)
    for run in _runs(analysis, owner, _stores_on_self(analysis, owner.cls, name), read):
        for change in changes_by(analysis, run):
            change = change._replace(path=change.path[1:])
            if value is not None:
                value = changed(analysis, value, change)
            elif not change.path and change.action == "=":  # until then, reading it would have failed
                value = analysis.value(change.value)
    if value is None and read:
        return analysis.attribute(owner, name)
    return value or Attribute(owner, name)


def _declared(analysis: Analysis, owner: Class | Instance, name: str, skip: int) -> Value | None:
    cls = owner.cls if isinstance(owner, Instance) else owner
    bindings = class_bindings(analysis, cls, name, skip)
    is_field = bool(bindings) and isinstance(bindings[0].statement, ast.AnnAssign)
    if not (isinstance(owner, Instance) and is_field and records.takes_fields(analysis, cls)):
        bound = [_bind(analysis, owner, each) for each in bindings if each.kind != "other" or not is_field]
        return one_of(bound) if bound else None
    if given := records.given_field(analysis, owner, name):
        return analysis.value(given)
    is_open = owner.call is None or owner.call.open
    declared = [each for each in bindings if each.value or not is_open]
    defaults = [records.default_of(analysis, _bind(analysis, owner, each)) for each in declared]
    return one_of([*map(analysis.value, defaults), *[Attribute(owner, name)] * is_open])


def member_of_enum(analysis: Analysis, owner: Member, name: str) -> Value:
    found = [
        _bind(analysis, owner, each)
        for each in class_bindings(analysis, owner.cls, name)
        if each.kind == "def"
    ]
    return one_of(found) if found else Attribute(owner, name)


def _bind(analysis: Analysis, owner: Class | Instance | Member, binding: Binding) -> Value:
    cls = owner if isinstance(owner, Class) else owner.cls
    value = analysis.bound_value(binding, cls.closure)
    if isinstance(value, Call) and value.args:
        if value.name == "builtins.staticmethod":
            return analysis.value(value.args[0])
        if value.name == "builtins.classmethod":
            return Partial(Call(analysis.value(value.args[0]), (cls,)))
        if value.name in PROPERTIES and owner is not cls:
            return analysis.result(Call(analysis.value(value.args[0]), (owner,)))
    is_method = binding.kind == "def" or isinstance(value, Function)
    return Partial(Call(value, (owner,))) if is_method and owner is not cls else value


def is_receiver(analysis: Analysis, expr: Expr) -> bool:
    """Whether an expression is the `self` of a method."""
    found = analysis.bindings(expr) if isinstance(expr.node, ast.Name) else []
    return len(found) == 1 and found[0].kind == "parameter" and isinstance(receiver_of(found[0]), Instance)


def stores_to(analysis: Analysis, cls: Class, name: str) -> list[Expr]:
    """Each `self.name` that the methods of a class and of its bases assign to."""
    stores = (store for store in _stores_on_self(analysis, cls, name) if not store.call)
    return [Expr(s.module, s.target) for s in stores if getattr(s.target, "value", None) is s.root]


def _stores_on_self(analysis: Analysis, cls: Class, name: str) -> list[Store]:
    """The statements in its methods that assign to `self.name`, or change what that holds."""
    known: dict[tuple[Class, str], list[Store]] = analysis.memo("stores on self")
    if (cls, name) not in known:
        known[cls, name] = [
            store
            for current in lineage(analysis, cls)
            for node in current.module.occurrences_in(current.node, name)
            if (store := _store_on_self(current.module, node, current.node))
        ]
    return known[cls, name]


def _store_on_self(module: Module, node: ast.AST, cls: ast.ClassDef) -> Store | None:
    match node, module.parent(node):
        case ast.Attribute(ast.Name() as root), _:
            store = store_at(module, root)
            store = store if store and store.target is not root else None
        case ast.Constant(), ast.Call(func, [ast.Name() as root, key, _]) if key is node:
            store = store_at(module, root) if last_word(func) in ("setattr", "__setattr__") else None
        case _:
            return None
    method = next((above for above in module.ancestors(node) if module.parent(above) is cls), None)
    is_self = isinstance(method, ast.FunctionDef) and [p.arg for p in parameters_of(method)[:1]] == [root.id]
    return store if is_self else None


def _runs(analysis: Analysis, owner: Instance, stores: list[Store], read: Expr | None) -> Iterator[Run]:
    """The constructors' stores in order, then those of any other method, then the reader's own."""
    by_function: dict[FunctionNode | None, list[Store]] = {}
    for store in stores:
        by_function.setdefault(function_of(store.module, store.root), []).append(store)
    reader = function_of(read.module, read.node) if read else None
    own = by_function.get(reader, []) if read else []
    is_constructing = False
    for name in CONSTRUCTORS if stores else ():
        chain = constructors(analysis, owner, name)
        stages = [(each, True) for each in chain] + [(each, False) for each in reversed(chain)]
        for (method, frame, onward), is_early in stages:
            limit = onward.lineno if onward else 0
            stage = [s for s in by_function.get(method, ()) if (s.root.lineno < limit) == is_early]
            if read and method is reader:
                yield from runs_until(analysis, stage, read)
                is_constructing, own = True, []
                if (read.node.lineno <= limit) == is_early:
                    break
            else:
                yield from runs_of(analysis, stage, frame)
        for each in chain:
            by_function.pop(each.method, None)
        if is_constructing:
            break
    for function, others in by_function.items():
        if function and not (is_constructing and getattr(function, "name", "") in CONSTRUCTORS):
            is_method = isinstance(others[0].module.parent(function), ast.ClassDef)
            callee = Function(others[0].module, function)
            frame = (
                analysis.frame(callee, Call(callee, (owner,), open=True))
                if owner.call and is_method
                else None
            )
            yield from (Run(store, frame, False) for store in others)
    if read and len(by_function) == 1:  # another method, called in between, could undo them
        yield from runs_until(analysis, own, read)


def constructors(analysis: Analysis, owner: Instance, name: str = "__init__") -> list[Constructor]:
    """The calls that make an object: its own `__init__`, and those that `super().__init__(...)` leads to."""
    found: list[Constructor] = []
    made = owner.call if name == "__init__" or not owner.call else Call(owner.cls)
    call = made and Call(made.func, (owner, *made.args), made.keywords, made.site, made.open)
    for cls in lineage(analysis, owner.cls):
        method = next((each for each in reversed(cls.node.body) if getattr(each, "name", "") == name), None)
        if not isinstance(method, ast.FunctionDef):
            continue
        function = Function(cls.module, method, cls.closure)
        frame = analysis.frame(function, call) if call else None
        named = cls.module.occurrences_in(method, name)
        calls = (cls.module.parent(node) for node in named if function_of(cls.module, node) is method)
        onward = [node for node in calls if isinstance(node, ast.Call) and node.func in named]
        found.append(Constructor(method, frame, onward[0] if len(onward) == 1 else None))
        if len(onward) != 1:
            break
        if call:
            call = analysis.written_call(Expr(cls.module, onward[0], frame), Unknown())
            is_super = isinstance(getattr(onward[0].func, "value", None), ast.Call)
            call = Call(call.func, (owner,) * is_super + call.args, call.keywords, call.site, call.open)
    return found


def inherited(analysis: Analysis, site: Expr, name: str) -> Value | None:
    """`super().name`"""
    owner = site.module.enclosing(site.node, ast.ClassDef)
    if owner is None:
        return None
    given = site.frame.arguments.get("self") if site.frame else None
    receiver = given and analysis.value(given)
    if isinstance(receiver, Instance):
        classes = [cls.node for cls in lineage(analysis, receiver.cls)]
        if owner in classes:
            return member(analysis, receiver, name, skip=classes.index(owner) + 1)
    return member(analysis, Instance(Class(site.module, owner)), name, skip=1)


def stored_through_aliases(analysis: Analysis, owner: Value, name: str) -> list[Expr]:
    """What the module that makes an object or a class assigns to its attribute by way of other names."""
    made = owner.call if isinstance(owner, Instance) else owner
    site = made.site if isinstance(made, Call) else None
    module = site.module if site else owner.module if isinstance(owner, Class) else None
    found = []
    for target, value in assignments_to(module, name) if module else ():
        holder = target._replace(frame=site and site.frame)
        is_followed = site and any(binding.value is site.node for binding in analysis.bindings(holder))
        if (
            not is_followed
            and not holder.text.startswith("self")
            and analysis.value(holder).unchanged == owner
        ):
            found.append(holder.at(value))
    return found


def assignments_to(module: Module, name: str) -> Iterator[tuple[Expr, ast.expr]]:
    """The owner and the value of each `owner.name = value`."""
    if name in assigned_attributes(module.code):
        for node in module.occurrences(name):
            match module.parent(node):
                case ast.Assign(targets, value) if node in targets and isinstance(node, ast.Attribute):
                    yield Expr(module, node.value), value


def stores_itself(analysis: Analysis, owner: Instance, read: Expr) -> bool:
    """Whether it matters where in its method a `self.name` is read."""
    assert isinstance(read.node, ast.Attribute)
    stores = _stores_on_self(analysis, owner.cls, read.node.attr)
    if not stores or not is_receiver(analysis, read.at(read.node.value)):
        return False
    reader = function_of(read.module, read.node)
    return getattr(reader, "name", "") in CONSTRUCTORS or any(
        function_of(s.module, s.root) is reader for s in stores
    )
