"""A flag in `XLA_FLAGS` that XLA no longer knows ends the process, with no Python traceback."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from functools import partial

from jaxfix.codemods.analysis.module import Module, last_word
from jaxfix.codemods.analysis.versions import format_version
from jaxfix.codemods.checking.context import Context
from jaxfix.codemods.checking.finding import Finding
from jaxfix.codemods.editing.builder import FixBuilder
from jaxfix.codemods.editing.fix import Declined
from jaxfix.codemods.sources.masking import tokens
from jaxfix.codemods.upgrades.constructs import tables
from jaxfix.codemods.upgrades.constructs.answers import Remedy, answer, nodes_at

_FLAG = re.compile(rb"""--(xla_\w+)(=[^\s'"{%\\]*)?""")
_SEARCHES = re.compile(r"(starts|ends)with|count|find|index|match|remove\w*|replace|search|sub")


def check(context: Context, module: Module) -> Iterator[Finding]:
    if not module.mentions("XLA_FLAGS"):
        return
    found: dict[ast.AST, list[re.Match[bytes]]] = {}
    for flag in _FLAG.finditer(module.code):
        release = tables.unknown_xla_flags().get(flag[1].decode())
        for node in (
            nodes_at(module, [flag.start()]) if release and release <= context.settings.target else ()
        ):
            start, end = module.span(node)
            if isinstance(node, ast.Constant | ast.JoinedStr) and start <= flag.start() < end:
                found.setdefault(node, []).append(flag)
                break
    for node, flags in found.items():
        text = " ".join(str(part.value) for part in ast.walk(node) if isinstance(part, ast.Constant))
        flags = [flag for flag in flags if flag[1].decode() in text]  # others are in a comment
        if flags and _may_reach_xla(module, node) and not context.is_guarded(module, node):
            names = [flag[1].decode() for flag in flags]
            first = format_version(min(tables.unknown_xla_flags()[name] for name in names))
            problem = f"XLA no longer knows --{', --'.join(names)}. By JAX {first}, that ends the process."
            yield answer(
                context, module, node, problem, partial(_rewrite, module, node, flags), "Take it out."
            )


def _may_reach_xla(module: Module, node: ast.AST) -> bool:
    """Prose does not, nor a string that is searched for. libtpu has flags of its own under the same names."""
    match next(
        each for each in module.ancestors(node) if not isinstance(each, ast.Tuple | ast.List | ast.Set)
    ):
        case ast.Expr() | ast.Compare():
            return False
        case ast.Call(function) if _SEARCHES.fullmatch(last_word(function)):
            return False
    return "XLA_FLAGS" in module.text(module.statement(node)) or not module.mentions("LIBTPU_INIT_ARGS")


def _rewrite(module: Module, node: ast.AST, flags: list[re.Match[bytes]], builder: FixBuilder) -> Remedy:
    code, holder = module.code, module.parent(node)
    is_stored = isinstance(holder, ast.stmt) and "XLA_FLAGS" in module.text(holder)
    parts = sum(token.kind == "string" for token in tokens(code, *module.span(node)))
    for flag in flags:
        start, end = flag.span()
        is_a_name = not flag[2] and code[end : end + 1] in b"'\"" and not is_stored  # a table's key, say
        if is_a_name or flag[2] == b"=" or code[end : end + 1] in (b"{", b"%"):
            raise Declined("the flag's value is computed", "not-written-out")
        line = module.line_of(start)
        first, last = module.line_starts[line - 1 : line + 1]
        is_own_part = re.fullmatch(rb"""\s*(["'])%b *\1\s*""" % re.escape(flag[0]), code[first:last])
        if is_own_part and parts > 1 and b"\\" not in code[first - 3 : first]:
            parts -= 1
            builder.replace_span(module, first, last, "")
        else:  # the space after it goes only if one before it still parts its neighbours
            builder.replace_span(
                module, start, end + (code[start - 1 : start] == code[end : end + 1] == b" "), ""
            )
    return Remedy("The fix takes it out; XLA's own default applies.")
