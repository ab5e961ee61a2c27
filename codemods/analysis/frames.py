"""Frames: the call, and the pass of a loop, in which an expression is evaluated."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from jaxfix.codemods.analysis.arguments import bind, defaults_of
from jaxfix.codemods.analysis.scopes import Binding
from jaxfix.codemods.analysis.values import (
    Call,
    Entries,
    Expr,
    Frame,
    Function,
    Items,
    Lazy,
    Partial,
    Pass,
    Value,
)


def merged(call: Call) -> Call:
    """The call with the arguments of any `partial` or bound method put in front."""
    while isinstance(call.func, Partial):
        bound = call.func.call
        args = bound.args if bound.open and _has_star(bound) else bound.args + call.args
        call = Call(bound.func, args, {**bound.keywords, **call.keywords}, call.site, bound.open or call.open)
    return call


def redirected(call: Call, func: Value) -> Call:
    return Call(func, call.args, call.keywords, call.site, call.open)


def frame_for(binding: Binding, frame: Frame | None) -> Frame | None:
    """Of a frame and those that its closure sees, the one in which a binding is made."""
    if frame is None:
        return None
    enclosing = {binding.scope.node, *binding.module.ancestors(binding.scope.node)}
    while frame:
        if isinstance(frame, Pass):
            if frame.loop in binding.module.ancestors(binding.node):
                break
            frame = frame.outer
        elif frame.function.node in enclosing:
            break
        else:
            frame = frame.function.closure
    return frame


def outside_passes(frame: Frame | None) -> Frame | None:
    while isinstance(frame, Pass):
        frame = frame.outer
    return frame


def stack_of(expr: Expr | None) -> Iterator[Expr]:
    """An expression, and then the calls that led to it, innermost first."""
    while expr:
        yield expr
        expr = expr.frame.site if expr.frame else None


def is_running(function: Function, site: Expr | None) -> bool:
    """Whether a call at the site would be a recursive one. One decorator on two functions is not."""
    return any(each.frame and each.frame.function == function for each in stack_of(site))


def _has_star(call: Call) -> bool:
    node = call.site.node if call.site else None
    return not isinstance(node, ast.Call) or any(isinstance(argument, ast.Starred) for argument in node.args)


def bind_arguments(function: Function, call: Call) -> dict[str, Lazy]:
    signature = function.node.args
    bound = bind(call, signature)
    defaults = {} if call.open else defaults_of(signature)
    arguments: dict[str, Lazy] = {
        name: Expr(function.module, default, function.closure) for name, default in defaults.items()
    }
    arguments |= bound.arguments
    if signature.vararg:
        arguments[signature.vararg.arg] = Items(bound.extra, open=call.open)
    if signature.kwarg:
        arguments[signature.kwarg.arg] = Entries(dict[object, Lazy](bound.extra_keywords.items()), call.open)
    return arguments
