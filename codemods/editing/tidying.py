"""What a careful colleague would touch up round an edit."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from jaxfix.codemods.analysis.module import Module, last_word
from jaxfix.codemods.editing import syntax
from jaxfix.codemods.editing.fix import Edit, offset_after
from jaxfix.codemods.editing.wrapping import PRAGMA
from jaxfix.codemods.sources.masking import tokens
from jaxfix.codemods.sources.parsing import Span

_BLANK_LINES = re.compile(rb"(?:[ \t]*\r?\n)+")


def kept_pragmas(code: bytes, edits: Sequence[Edit]) -> Iterator[Edit]:
    """A `noqa` inside a rewritten expression moves to the end of its line. `edits` are sorted."""
    for edit, following in zip(edits, [*edits[1:], None], strict=False):
        if not edit.text or not PRAGMA.search(code, edit.start, edit.end) or b"#" in edit.text:
            continue
        found = [token for token in tokens(code, edit.start, edit.end) if token.kind != "newline"]
        gaps = (code[one.end : other.start] for one, other in pairwise(found))
        pragma = next(filter(None, map(PRAGMA.search, gaps)), None)
        rest = re.compile(rb"[^\r\n#\\'\"]*(?=[\r\n]|\Z)").match(code, edit.end)
        if pragma and rest and not (following and following.start <= rest.end()):
            at = offset_after(rest.end(), edits)
            yield Edit(edit.path, at, at, b"  " + pragma.string[pragma.start() :].splitlines()[0])


def doubled_gaps(module: Module, written: Sequence[Span]) -> Iterator[Edit]:
    """Where deleting lines has made two runs of blank lines meet, the wider stays."""
    code = module.code
    for at in {start for start, end in written if start == end and code.endswith(b"\n", 0, start)}:
        above = code[code.find(b"\n", len(code[:at].rstrip())) + 1 : at]
        if above and (below := _BLANK_LINES.match(code, at)):
            span = (at - len(above), at) if len(above) <= len(below[0]) else below.span()
            yield Edit(module.path, *span, b"")


def repeated_types(module: Module, written: Sequence[Span]) -> Iterator[Edit]:
    """Two names may have become one, as in `Union[jax.Array, jax.Array]` and `isinstance(x, (A, A))`."""
    words = {
        w[0].decode() for span in written if (w := re.search(rb"\b[A-Z]\w*$", module.code[slice(*span)]))
    }
    nodes = (node for word in sorted(words) for node in module.occurrences(word))
    ends = {end for _, end in written}
    for group in dict.fromkeys(
        _choice(module, n) for n in nodes if isinstance(n, ast.expr) and module.span(n)[1] in ends
    ):
        members = syntax.alternatives(group) if group else []
        texts = [module.text(member) for member in members]
        unwanted = {index for index, text in enumerate(texts) if text in texts[:index]}
        if group is None or not unwanted:
            continue
        if isinstance(group, ast.BinOp) or len(set(texts)) == 1:
            is_union = isinstance(parent := module.parent(group), ast.Subscript) and isinstance(
                group, ast.Tuple
            )
            span = module.span(parent if parent and is_union else group)
            yield Edit(module.path, *span, " | ".join(dict.fromkeys(texts)).encode())
        else:
            spans = syntax.removal_spans(module, [module.span(member) for member in members], unwanted)
            yield from (Edit(module.path, *span, b"") for span in spans)


def _choice(module: Module, node: ast.AST) -> ast.expr | None:
    """The union, or the tuple of classes, that a type is one of."""
    group = module.parent(node)
    match group, group and module.parent(group):
        case ast.BinOp(_, ast.BitOr()) as union, outer:
            return _choice(module, union) if isinstance(getattr(outer, "op", None), ast.BitOr) else union
        case ast.Tuple() as types, ast.Subscript(user) | ast.Call(user):
            return types if last_word(user) in ("Union", "isinstance", "issubclass") else None
    return None
