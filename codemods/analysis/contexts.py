"""The calls in which a function runs: chains of callers, tests with their fixtures, and observed stacks."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from jaxfix.codemods.analysis.callees import callees
from jaxfix.codemods.analysis.calls import Layer, invocations
from jaxfix.codemods.analysis.classes import class_bindings, receiver_of
from jaxfix.codemods.analysis.core import Analysis
from jaxfix.codemods.analysis.frames import stack_of
from jaxfix.codemods.analysis.module import Module, last_word
from jaxfix.codemods.analysis.onward import carriers, user_of
from jaxfix.codemods.analysis.receivers import subclasses
from jaxfix.codemods.analysis.references import binding_of, callers, decorations, references
from jaxfix.codemods.analysis.scopes import FunctionNode, function_of, parameters_of, scope_for
from jaxfix.codemods.analysis.values import (
    Attribute,
    Call,
    Class,
    Entries,
    Expr,
    Frame,
    Function,
    Instance,
    Item,
    Items,
    Lazy,
    OneOf,
    Partial,
    Value,
    possibilities,
)


class Context(NamedTuple):
    """`frame.site` is the call, in its caller's frame. A caller that is out of sight leaves no site."""

    frame: Frame | None = None
    through: tuple[Layer, ...] = ()  # all those on the way from the outermost caller


Outside = Callable[[Analysis, Function, list[Context]], Iterable[Context]]


def contexts(
    analysis: Analysis, module: Module, node: ast.AST, depth: int = 4, outside: Outside | None = None
) -> list[Context]:
    """For the function that holds a node, one for each chain of at most `depth` callers.

    `outside` adds the calls that code out of sight may make, given a function and those that were found.
    """
    function = function_of(module, node)
    if function is None or depth == 0:
        return [Context()]
    known: dict[tuple[FunctionNode, int], list[Context]] = analysis.memo(f"contexts, {outside}")
    if (function, depth) not in known:
        known[function, depth] = [Context()]
        found = list(_chains(analysis, callee := Function(module, function), depth, outside))
        known[function, depth] = list(
            dict.fromkeys([*found, *(outside(analysis, callee, found) if outside else ())])
        )
    return known[function, depth]


def is_whole(analysis: Analysis, place: Expr, context: Context) -> bool:
    """Whether a chain of callers is in sight all the way up, to a module's top level or to a test."""
    if not all(layer.is_known for layer in context.through):
        return False
    *_, top = stack_of(place._replace(frame=context.frame))
    node = function_of(top.module, top.node)
    return node is None or bool(
        analysis.models.ask(lambda m: m.calls_of(analysis, Function(top.module, node)))
    )


def _chains(analysis: Analysis, function: Function, depth: int, outside: Outside | None) -> Iterator[Context]:
    module, node = function.module, function.node
    made = analysis.models.ask(lambda model: model.calls_of(analysis, function))
    found = [Context(frame) for frame in (*(made or ()), *decorations(analysis, module, node))]
    for site in call_sites(analysis, module, node) if made is None else ():
        for outer in contexts(analysis, site.module, site.node, depth - 1, outside):
            if not analysis.fuel.spend(site.module, site.node):
                break
            here = site._replace(frame=outer.frame)
            is_recursive = any(each.frame and each.frame.function.node is node for each in stack_of(here))
            calls = [] if is_recursive else invocations(analysis, here)
            found += [Context(c.frame, outer.through + c.through) for c in calls if c.function.node is node]
    yield from found
    called_on = {_receiver(analysis, context.frame) for context in found}
    receivers = [each for each in objects_with(analysis, function) if each.cls not in called_on]
    # Outside code may call what the project does not, and then leaves the defaults.
    for outer in contexts(analysis, module, node, depth, outside) if receivers or not found else ():
        callee = Function(module, node, outer.frame)
        for arguments in [[each] for each in receivers] or [[]]:
            yield Context(analysis.frame(callee, Call(callee, arguments)), outer.through)
    if found and made is None and None in analysis.calls_of(module, node):
        yield Context()


def _receiver(analysis: Analysis, frame: Frame | None) -> Class | None:
    first = parameters_of(frame.function.node)[:1] if frame else []
    given = frame.arguments.get(first[0].arg) if frame and first else None
    value = given and analysis.value(given)
    return value.cls if isinstance(value, Instance) else None


def _owner(function: Function) -> Class | None:
    first = next(iter(parameters_of(function.node)), None)
    receiver = first and receiver_of(scope_for(function.module, function.node).table[first.arg][0])
    return receiver.cls if isinstance(receiver, Instance) else None


def _classes_with(analysis: Analysis, method: Function) -> list[Class]:
    owner = _owner(method)
    family = [owner, *subclasses(analysis, owner)] if owner else []
    return [c for c in family if any(b.node is method.node for b in class_bindings(analysis, c, method.name))]


def objects_with(analysis: Analysis, method: Function) -> list[Instance]:
    """For each class that has a method: the objects that the project makes, or one with the defaults."""
    found: list[Instance] = []
    classes = _classes_with(analysis, method)
    for cls in classes:
        calls = (
            use.at(node)
            for use in _uses(analysis, cls)
            if isinstance(node := use.module.parent(use.node), ast.Call)
        )
        values = (option for call in calls for option in possibilities(analysis.value(call)))
        made = [each for each in values if isinstance(each, Instance) and each.cls.node is cls.node]
        is_abstract = (
            cls is classes[0]
            and len(classes) > 1
            and any(word in cls.module.text(cls.node) for word in ("NotImplementedError", "abstractmethod"))
        )
        found += made or [Instance(cls, Call(cls))] * (not is_abstract)
    return found


def _uses(analysis: Analysis, definition: Class | Function) -> list[Expr]:
    if isinstance(definition.node, ast.Lambda):
        return [Expr(definition.module, definition.node)]
    binding = binding_of(definition.module, definition.node)
    return references(analysis, binding) if binding else []


def call_sites(
    analysis: Analysis, module: Module, function: FunctionNode, handed: bool = False
) -> list[Expr]:
    """The calls that may run a function, also after it, or its object, was stored, returned or handed on.

    With `handed`, also those that give it to a library which no model knows.
    """
    known: dict[FunctionNode, list[Expr]] = analysis.memo(f"call sites, {handed=}")
    if function not in known:
        direct = callers(analysis, module, function)
        sites = [call.frame.site._replace(frame=None) for call in direct.invocations if call.frame.site]
        known[function] = list(dict.fromkeys(sites))
        callee = Function(module, function)
        is_read = any("property" in last_word(each) for each in getattr(function, "decorator_list", ()))
        is_sought = callee.name == "__call__" or not (sites or is_read)
        classes = _classes_with(analysis, callee) if is_sought else []
        starts = [*direct.escapes, *(use for cls in classes for use in _uses(analysis, cls))]
        sites += _reached(analysis, starts, function, {function, *(cls.node for cls in classes)}, handed)
        for fact, index in analysis.facts.within(module, function):
            caller = analysis.project.module(fact.stack[index - 1].path) if index else None
            nodes = fact.stack[index - 1].nodes(caller) if caller else []
            sites += [Expr(caller, node) for node in nodes if caller and isinstance(node, ast.Call)]
        known[function] = list(dict.fromkeys(sites))
    return known[function]


def _reached(
    analysis: Analysis, starts: list[Expr], function: FunctionNode, held: set[ast.AST], handed: bool
) -> Iterator[Expr]:
    """Follow some expressions' values forwards, to the calls that run the function."""
    pending, seen = list(starts), set(starts)
    for current in pending:
        if not analysis.fuel.spend(current.module, current.node):
            return
        is_call = isinstance(current.node, ast.Call)
        runs = is_call and any(each.function.node is function for each in invocations(analysis, current))
        given = callees(analysis, current).handed if is_call and handed else []
        if runs or any(each.function.node is function for each in given):
            yield current
        value = analysis.value(current)
        is_used_up = runs and not isinstance(value, Instance)
        if is_used_up or (is_call and not _holds(analysis, analysis.stand_in(value), held, set())):
            continue
        following = [each for each in _following(analysis, current) if each not in seen]
        seen.update(following)
        pending += following


def _following(analysis: Analysis, value: Expr) -> list[Expr]:
    """A function is worth following further than other values: into any result, and out to any caller."""
    user = user_of(value)
    if isinstance(user, ast.Return | ast.Yield) and (function := function_of(value.module, value.node)):
        return call_sites(analysis, value.module, function)
    result = [value.at(user)] if isinstance(user, ast.Call) else []
    return list(dict.fromkeys(result + carriers(analysis, value)))


def _holds(analysis: Analysis, lazy: Lazy, held: set[ast.AST], seen: set[Value]) -> bool:
    """Whether a value is, or is made of, one of some functions or classes."""
    value = analysis.value(lazy)
    if value in seen or len(seen) > 64:
        return False
    seen.add(value)
    parts: tuple[Lazy, ...] = ()
    match value:
        case Function(_, node) | Class(_, node):
            return node in held
        case Instance(cls, made):
            parts = (cls, made) if made else (cls,)
        case Call(func, args, pairs):
            parts = (func, *args, *(argument for _, argument in pairs))
        case Partial(one) | Attribute(one) | Item(one):
            parts = (one,)
        case Items(several) | OneOf(several):
            parts = several
        case Entries(pairs):
            parts = tuple(item for _, item in pairs)
    return any(_holds(analysis, part, held, seen) for part in parts)
