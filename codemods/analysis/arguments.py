"""Binding a call's arguments to a signature."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Generic, NamedTuple, TypeVar

from jaxfix.codemods.analysis.values import Call, Lazy

T = TypeVar("T")


class Bound(NamedTuple, Generic[T]):
    arguments: dict[str, T]  # those given for a named parameter
    extra: tuple[T, ...]  # what `*args` would take
    extra_keywords: dict[str, T]  # what `**kwargs` would take
    is_open: bool  # a `*` or `**` may give more
    fits: bool  # Python would accept the call, as far as it is in sight


def bind(call: Call, signature: str | ast.arguments) -> Bound[Lazy]:
    """`signature` is a function's, or text such as `"x, axis=0, *, keepdims=False"`."""
    return _bind(call.args, call.keywords, call.open, signature)


def bind_written(call: ast.Call, signature: str | ast.arguments) -> Bound[ast.expr]:
    """The same for the arguments as they are written, which is what an edit needs."""
    stars = [index for index, node in enumerate(call.args) if isinstance(node, ast.Starred)]
    keywords = {keyword.arg: keyword.value for keyword in call.keywords if keyword.arg}
    is_open = bool(stars) or len(keywords) < len(call.keywords)
    return _bind(call.args[: stars[0]] if stars else call.args, keywords, is_open, signature)


def defaults_of(signature: str | ast.arguments) -> dict[str, ast.expr]:
    signature = parsed(signature) if isinstance(signature, str) else signature
    pairs = [
        *zip((signature.posonlyargs + signature.args)[::-1], signature.defaults[::-1], strict=False),
        *zip(signature.kwonlyargs, signature.kw_defaults, strict=True),
    ]
    return {parameter.arg: default for parameter, default in pairs if default}


@cache
def parsed(signature: str) -> ast.arguments:
    function = ast.parse(f"lambda {signature}: 0", mode="eval").body
    assert isinstance(function, ast.Lambda)
    return function.args


def _bind(
    args: Iterable[T], keywords: Mapping[str, T], is_open: bool, signature: str | ast.arguments
) -> Bound[T]:
    signature, args = parsed(signature) if isinstance(signature, str) else signature, tuple(args)
    positional = [parameter.arg for parameter in signature.posonlyargs + signature.args]
    named = [parameter.arg for parameter in signature.args + signature.kwonlyargs]
    by_position = dict(zip(positional, args, strict=False))
    by_name = {name: value for name, value in keywords.items() if name in named}
    extra, others = args[len(positional) :], {k: v for k, v in keywords.items() if k not in named}
    missing = {*positional, *named} - {*by_position, *by_name, *defaults_of(signature)}
    is_refused = (
        by_position.keys() & by_name.keys()
        or (extra and not signature.vararg)
        or (others and not signature.kwarg)
        or (missing and not is_open)
    )
    return Bound(by_position | by_name, extra, others, is_open, not is_refused)
