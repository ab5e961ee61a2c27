"""Calls and frames: merging a `partial` into a call, and binding arguments to parameters."""

from __future__ import annotations

import ast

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
    while frame and frame.function.node not in enclosing:
        frame = frame.function.closure
    return frame


def _has_star(call: Call) -> bool:
    node = call.site.node if call.site else None
    return not isinstance(node, ast.Call) or any(isinstance(argument, ast.Starred) for argument in node.args)


def bind_arguments(function: Function, call: Call) -> dict[str, Lazy]:
    signature = function.node.args
    positional = [parameter.arg for parameter in signature.posonlyargs + signature.args]
    named = [parameter.arg for parameter in signature.args + signature.kwonlyargs]
    defaults = [
        *zip(positional[::-1], signature.defaults[::-1], strict=False),
        *zip((parameter.arg for parameter in signature.kwonlyargs), signature.kw_defaults, strict=True),
    ]
    bound: dict[str, Lazy] = {
        name: Expr(function.module, default, function.closure)
        for name, default in defaults
        if default and not call.open
    }
    bound.update(zip(positional, call.args, strict=False))
    bound.update((name, value) for name, value in call.pairs if name in named)
    if signature.vararg:
        bound[signature.vararg.arg] = Items(call.args[len(positional) :], open=call.open)
    if signature.kwarg:
        bound[signature.kwarg.arg] = Entries({k: v for k, v in call.pairs if k not in named}, call.open)
    return bound
