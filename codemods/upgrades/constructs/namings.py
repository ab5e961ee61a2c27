"""The dotted names that strings stand for: patch targets, `getattr` and `import_module`."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from typing import NamedTuple

from jaxfix.codemods.analysis.module import Module, last_word
from jaxfix.codemods.analysis.onward import assigned_uses
from jaxfix.codemods.analysis.values import Expr
from jaxfix.codemods.checking.context import Context
from jaxfix.codemods.checking.targets import exists
from jaxfix.codemods.upgrades.constructs.arguments import keyword_of

_TAKES_PATH = re.compile(r"(^|\.)(patch|import_module|setattr|delattr)$")
_TAKES_OWNER = re.compile(r"(^|\.)(patch\.object|spy|setattr|delattr)$|^builtins\.getattr$")


class Naming(NamedTuple):
    name: str
    owner: ast.expr | None  # `jax.a` in `patch.object(jax.a, "b")`; None if the string is the whole name
    is_read: bool  # the program uses what it names, and does not replace it


def namings(context: Context, module: Module, string: ast.Constant) -> Iterator[Naming]:
    """Not where its author knows that the name may be missing, unless it is there."""
    if not isinstance(text := string.value, str):
        return
    held = assigned_uses(context.analysis, Expr(module, string)) if "." in text else None
    for use in held or [Expr(module, string)]:
        holder = use.module.parent(use.node)
        call = use.module.parent(holder) if isinstance(holder, ast.keyword) else holder
        if not isinstance(call, ast.Call):
            continue
        function = context.analysis.name(use.at(call.func)) or ast.unparse(call.func)
        keyword, is_read = getattr(holder, "arg", None), last_word(call.func) == "getattr"
        if _TAKES_PATH.search(function) and (call.args[:1] == [use.node] or keyword == "target"):
            naming = Naming(text, None, is_read)
        elif _TAKES_OWNER.search(function) and (call.args[1:2] == [string] or keyword == "attribute"):
            owner = owner_of(call)
            naming = Naming(f"{context.analysis.name(use.at(owner))}.{text}", owner, is_read)
        else:
            continue
        creates = function == "builtins.setattr" or any(k.arg in ("create", "raising") for k in call.keywords)
        if not (is_read and len(call.args) > 2) and (not creates or exists(naming.name, context.settings)):
            yield naming


def owner_of(call: ast.Call) -> ast.expr:
    named = keyword_of(call, "target")
    return named.value if named else [*call.args, call.func][0]
