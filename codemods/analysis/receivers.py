"""Whose method a call runs, where the object's value is not known but its kind is.

An object that comes back from `jit`, from `nnx.merge` or from a caller holds other arrays, so its value
stays unknown. It has the same methods, and that is all that a call graph needs.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

from jaxfix.codemods.analysis import calls, references
from jaxfix.codemods.analysis.classes import class_bindings
from jaxfix.codemods.analysis.frames import redirected
from jaxfix.codemods.analysis.model import Trait
from jaxfix.codemods.analysis.module import Module, last_word
from jaxfix.codemods.analysis.scopes import Binding, FunctionNode
from jaxfix.codemods.analysis.values import (
    Attribute,
    Call,
    Carried,
    Class,
    Const,
    Expr,
    Function,
    Instance,
    Item,
    Items,
    Lazy,
    OneOf,
    Unknown,
    Value,
    one_of,
    possibilities,
)

if TYPE_CHECKING:
    from jaxfix.codemods.analysis.core import Analysis

_NOTHING_NEW = Const(NotImplemented)  # what a cycle gives: a loop's state is of the kind that it began as


def stand_in(analysis: Analysis, value: Value) -> Value:
    """Something with the same methods, or the value itself if nothing better is known."""
    found = [each for each in possibilities(_behind(analysis, value)) if each != _NOTHING_NEW]
    return one_of(found) if found else value


def _behind(analysis: Analysis, lazy: Lazy) -> Value:
    value = analysis.value(lazy)
    if not isinstance(value, OneOf | Attribute | Item | Call | Unknown):
        return value
    return analysis.once(("stand-in", value), lambda: one_of(_options(analysis, value)), _NOTHING_NEW)


def _options(analysis: Analysis, value: Value) -> Iterator[Value]:
    match value:
        case OneOf(options):
            yield from (_behind(analysis, each) for each in options)
        case Attribute(Instance(cls), name) if fields := class_bindings(analysis, cls, name):
            yield _of_annotated_class(analysis, fields[0].module, fields[0].statement) or value
        case Attribute(base, name):
            for each in possibilities(_behind(analysis, base)):
                is_new = each not in (base, _NOTHING_NEW) and not isinstance(each, Items)
                found = _behind(analysis, analysis.attribute(each, name)) if is_new else value
                yield each if each == _NOTHING_NEW else found
        case Item(base, key):
            for each in possibilities(_behind(analysis, base)):
                found = value if each == base else _behind(analysis, analysis.item(each, key))
                yield each if each == _NOTHING_NEW else found
        case Call():
            yield from _results(analysis, value)
        case Carried(source=Expr() | Value() as source):
            yield _behind(analysis, source)
        case Unknown(_, Binding() as parameter):
            yield from _arguments(analysis, parameter, value)
        case Unknown(Expr(node=ast.Name(ctx=ast.Load())) as read) if analysis.value(read) != value:
            yield _behind(analysis, read)  # it was still being evaluated when this value was made
        case _:
            yield value


def _results(analysis: Analysis, call: Call) -> Iterator[Value]:
    if given := analysis.models.ask(lambda model: model.stand_in(analysis, call)):
        yield call if given is call else _behind(analysis, given)
    elif (
        isinstance(call.func, Attribute | Item | Unknown)
        and (func := _behind(analysis, call.func)) != call.func
    ):
        for each in possibilities(func):
            is_new = each not in (call.func, _NOTHING_NEW)
            result = _behind(analysis, analysis.result(redirected(call, each))) if is_new else call
            yield each if each == _NOTHING_NEW else result
    elif calls.layer_of(analysis, call):
        yield call
    else:
        for inner, through, _ in calls.targets(analysis, call, guesses=False):
            keeps_structure = not any(Trait.DIFFERENTIATES in layer.traits for layer in through)
            is_followed = through and keeps_structure and isinstance(inner.func, Function | Class)
            yield _behind(analysis, analysis.result(inner)) if is_followed else call


def _arguments(analysis: Analysis, parameter: Binding, unknown: Value) -> Iterator[Value]:
    """What the callers pass. One that is out of sight passes an object of the annotated class."""
    function = parameter.statement
    frames = analysis.calls_of(parameter.module, function) if isinstance(function, FunctionNode) else []
    for frame in frames or [None]:
        given = frame.arguments.get(parameter.name) if frame else None
        if given and analysis.fuel.allows(parameter.module, function):
            yield _behind(analysis, given)
        else:
            yield _of_annotated_class(analysis, parameter.module, parameter.node) or unknown


def _of_annotated_class(analysis: Analysis, module: Module, node: ast.AST) -> Value | None:
    annotation = getattr(node, "annotation", None)
    cls = analysis.value(Expr(module, annotation)) if annotation else None
    if not isinstance(cls, Class) or "Protocol" in map(last_word, cls.node.bases):
        return None
    return one_of(map(Instance, [cls, *subclasses(analysis, cls)]))


def subclasses(analysis: Analysis, cls: Class) -> list[Class]:
    """The project's classes that derive from a class."""
    found = [Class(cls.module, cls.node)]
    for current in found:
        binding = references.binding_of(current.module, current.node)
        is_worth = partial(_may_derive, current.node.name)
        for use in references.references(analysis, binding, is_worth) if binding else ():
            node = use.module.parent(use.node)
            if (
                isinstance(node, ast.ClassDef)
                and use.node in node.bases
                and Class(use.module, node) not in found
            ):
                found.append(Class(use.module, node))
    return found[1:]


def _may_derive(name: str, code: bytes) -> bool:
    """Whether a file may subclass a class or rename it. Many more only name it in annotations."""
    word = name.encode()
    # Each pattern starts with a literal, so that the search can skip ahead.
    patterns = rb"class \w+[(\[][^:]*\b%b\b" % word, rb"%b as (?!%b\b)" % (word, word)
    return any(re.search(pattern, code) for pattern in patterns)
