"""Spans and text for the edits that many rules make: arguments, list items, operands and statements."""

from __future__ import annotations

import ast
import re
from collections.abc import Sequence
from itertools import pairwise, takewhile

from jaxfix.codemods.analysis.module import Module
from jaxfix.codemods.sources.parsing import Span
from jaxfix.codemods.sources.patterns import CELL_MARK

_GAP = re.compile(rb"(?:\s|\\[\r\n]|#[^\r\n]*)*")
_REST_OF_LINE = re.compile(rb"[ \t]*(?:#[^\r\n]*)?(?:\r\n?|\n)")
_ATOMS = (
    *(ast.Name, ast.Attribute, ast.Subscript, ast.Call, ast.List, ast.Dict, ast.Set),
    *(ast.ListComp, ast.SetComp, ast.DictComp, ast.JoinedStr),
)


def skip_gap(module: Module, offset: int) -> int:
    """The offset of the next token."""
    gap = _GAP.match(module.code, offset)
    return gap.end() if gap else offset


def arguments_of(call: ast.Call) -> list[ast.expr | ast.keyword]:
    return sorted([*call.args, *call.keywords], key=lambda node: (node.lineno, node.col_offset))


def item_spans(module: Module, opening: int, items: Sequence[ast.AST]) -> list[Span]:
    """The spans of comma-separated items that follow an offset, each with any brackets of its own."""
    spans, position = [], opening
    for item in items:
        start, end = skip_gap(module, position), module.span(item)[1]
        while module.code[(following := skip_gap(module, end)) : following + 1] == b")" and _is_open(
            module, start, end
        ):
            end = following + 1
        spans.append((min(start, module.start(item)), end))
        position = skip_gap(module, end) + 1
    return spans


def _is_open(module: Module, start: int, end: int) -> bool:
    from jaxfix.codemods.sources.masking import tokens

    if b"(" not in module.code[start:end]:
        return False
    return sum((token.text == b"(") - (token.text == b")") for token in tokens(module.code, start, end)) > 0


def comments_in(module: Module, node: ast.AST) -> list[str]:
    from jaxfix.codemods.sources.masking import tokens

    marks = [token for token in tokens(module.code, *module.span(node)) if token.kind != "newline"]
    gaps = (module.code[one.end : other.start].decode() for one, other in pairwise(marks))
    return [comment for gap in gaps for comment in re.findall(r"#[^\r\n]*", gap)]


def opening_of(module: Module, call: ast.Call) -> int:
    """The offset just after the bracket that opens a call's arguments."""
    position = skip_gap(module, module.span(call.func)[1])
    while module.code[position : position + 1] == b")":
        position = skip_gap(module, position + 1)
    return position + 1


def argument_spans(module: Module, call: ast.Call) -> dict[ast.expr | ast.keyword, Span]:
    arguments = arguments_of(call)
    return dict(zip(arguments, item_spans(module, opening_of(module, call), arguments), strict=True))


def removal_spans(module: Module, spans: list[Span], unwanted: set[int]) -> list[Span]:
    """What to delete so that some items go with their commas, and comments on the others stay."""
    code, removed = module.code, []
    kept = [index for index in range(len(spans)) if index not in unwanted]
    for index in sorted(unwanted):
        start, end = spans[index]
        comma = skip_gap(module, end)
        has_comma = code[comma : comma + 1] == b"," and (
            index + 1 < len(spans) or b"#" not in code[end:comma]
        )
        after = comma + 1 if has_comma else end
        line_start = module.line_starts[module.line_of(start) - 1]
        rest = _REST_OF_LINE.match(code, after)
        is_continuation = code.endswith((b"\\\n", b"\\\r\n"), 0, line_start)
        if rest and not code[line_start:start].strip() and not is_continuation:
            removed.append((line_start, rest.end()))
        elif kept and index < kept[-1] and not (rest and (index > kept[0] or b"#" in rest[0])):
            removed.append((start, spans[index + 1][0]))
        elif index and b"#" not in code[spans[index - 1][1] : start] and not (kept and index < kept[-1]):
            removed.append((spans[index - 1][1], end))
        else:
            removed.append((start - (code[start - 1 : start] == b" " and bool(rest)), after))
    return _joined(removed)


def _joined(spans: list[Span]) -> list[Span]:
    joined: list[Span] = []
    for start, end in sorted(spans):
        if joined and start <= joined[-1][1]:
            start, end = joined[-1][0], max(end, joined.pop()[1])
        joined.append((start, end))
    return joined


def separator_before(module: Module, start: int) -> str:
    """A line break and indentation if the item at an offset starts its line, or else a space."""
    lead = module.code[module.line_starts[module.line_of(start) - 1] : start]
    return " " if lead.strip() else module.newline + lead.decode()


def insertion_after(module: Module, span: Span, texts: Sequence[str]) -> tuple[int, str]:
    """Where and what to insert so that more items follow a list's item, laid out as it is."""
    separator, comma = separator_before(module, span[0]), skip_gap(module, span[1])
    rest = _REST_OF_LINE.match(module.code, comma + 1) if module.code[comma : comma + 1] == b"," else None
    if rest and separator != " ":
        return rest.end(), "".join(
            f"{separator.lstrip(module.newline)}{text},{module.newline}" for text in texts
        )
    return span[1], "".join(f",{separator}{text}" for text in texts)


def operand_text(module: Module, node: ast.expr) -> str:
    """An expression's text, in brackets unless it can stand before `.` or `[` or beside any operator."""
    text = module.text(node)
    is_atom = isinstance(node, _ATOMS) or (isinstance(node, ast.Constant) and not text[0].isdigit())
    is_bracketed = isinstance(node, ast.GeneratorExp) or (
        isinstance(node, ast.Tuple) and _is_bracketed(module, node)
    )
    return text if is_bracketed or (is_atom and not _breaks_outside_brackets(text)) else f"({text})"


def _is_bracketed(module: Module, node: ast.Tuple) -> bool:
    if not node.elts:
        return True
    start, end = module.span(node)
    return (
        module.code[start] == ord("(")
        and _is_open(module, start, module.span(node.elts[-1])[1])
        and (_is_open(module, start, end - 1) and not _is_open(module, start + 1, end - 1))
    )


def _breaks_outside_brackets(text: str) -> bool:
    from jaxfix.codemods.sources.masking import tokens

    return ("\n" in text or "\r" in text) and any(token.kind == "newline" for token in tokens(text.encode()))


def binds_tightly(module: Module, node: ast.expr) -> bool:
    """Whether a node stands where an expression with operators would need brackets."""
    parent = module.parent(node)
    if isinstance(parent, ast.Attribute | ast.Subscript | ast.Starred | ast.Await):
        return parent.value is node
    return isinstance(parent, ast.BinOp | ast.UnaryOp) or (
        isinstance(parent, ast.Call) and parent.func is node
    )


def alternatives(types: ast.expr) -> list[ast.expr]:
    """The members of `A | B` or `(A, B)`."""
    if isinstance(types, ast.BinOp) and isinstance(types.op, ast.BitOr):
        return alternatives(types.left) + alternatives(types.right)
    return types.elts if isinstance(types, ast.Tuple) else [types]


def statement_removal(
    module: Module, statement: ast.stmt, *, leaves_block_empty: bool
) -> tuple[int, int, str]:
    """The span and text that take a statement out."""
    start, end = module.span(statement)
    if leaves_block_empty and module.parent(statement) is not module.tree:
        return start, end, "pass"
    code = module.code
    if module.owns_its_lines(statement):
        start, end = module.lines_span(statement)
        if code[end - 1 : end] not in b"\r\n":  # the file has no final line break, and keeps none
            return len(code[:start].rstrip(b"\r\n")), end, ""
        cell = code[code.rfind(CELL_MARK, 0, start) + 1 : start]
        above = cell.splitlines(keepends=True)[CELL_MARK in code[:start] :]  # a cell starts as a file does
        below = code[end:].splitlines(keepends=True)
        gaps = [list(takewhile(bytes.isspace, lines)) for lines in (above[::-1], below)]
        if above and (len(gaps[0]) <= len(gaps[1]) or not below):  # of two gaps that meet, the wider stays
            return start - sum(map(len, gaps[0])), end, ""
        return start, end + sum(map(len, gaps[1])), ""
    if following := re.compile(rb"[ \t]*;[ \t]*(?=[^\s#])").match(code, end):
        return start, following.end(), ""
    return len(code[:start].rstrip(b"; \t")), end, ""


def name_span(module: Module, function: ast.FunctionDef | ast.AsyncFunctionDef) -> Span:
    start = skip_gap(module, module.code.index(b"def", module.start(function)) + len("def"))
    return start, start + len(function.name.encode())


def decorator_removal(module: Module, decorator: ast.expr) -> tuple[int, int, str]:
    """The span and text that take a decorator out. A comment beside it stays."""
    sign = module.code.rindex(b"@", 0, module.start(decorator))
    end = item_spans(module, sign + 1, [decorator])[0][1]
    start, stop = module.line_starts[module.line_of(sign) - 1], module.line_starts[module.line_of(end - 1)]
    comment = module.code[end:stop].lstrip()
    return start, stop, (module.code[start:sign] + comment).decode() if comment else ""
