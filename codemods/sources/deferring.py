"""Parsing a file's outline now, and a function's body only when something reads it.

Most questions are about a few functions of a large file, and parsing is the largest cost of a run.
"""

from __future__ import annotations

import ast
import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any, NamedTuple

from jaxfix.codemods.sources.errors import SourceError
from jaxfix.codemods.sources.parsing import BLOCK_FIELDS, Span, line_starts, parse, validate
from jaxfix.codemods.sources.patterns import STRING

_LINE_ENDS = rb"(?:[ \t]*+(?:#[^\n]*+)?\r?\n)++"
_REST = rb"(?=(?:#[^\r\n}]*+)?(?![^\r\n]))"  # with a brace, a comment may be the end of an f-string
_SHORTEST_BODY = 200  # bytes; a parse has a fixed cost too
_MOST_SINGLY = 64  # a body is padded to its line, which would grow with the square of a file's length


class _Body(NamedTuple):
    def_line: int
    line: int  # the one after the header
    start: int
    end: int  # of its last token
    indent: bytes  # of the header


class _Deferred(ast.FunctionDef):
    """A `def` until its `body` is first read."""

    outline: Outline
    pending: _Body

    def __getattr__(self, name: str) -> list[ast.stmt]:
        if name != "body":
            raise AttributeError(name)
        self.outline.fill(self)
        return self.body


_Deferred.__name__ = "FunctionDef"  # `ast.unparse` and `ast.dump` go by the name


def unread_body_line(node: ast.AST) -> int:
    """The first line of a function's body if that has not been parsed yet, and otherwise 0."""
    return node.pending.line if isinstance(node, _Deferred) else 0


class Outline:
    """Parses the bodies that `tree` left out. It holds no node of that tree, so the two form no cycle."""

    def __init__(self, code: bytes) -> None:
        self.bounds: list[Span] = []  # as in `Parsed`
        self.is_broken = False  # a body could not be parsed, and stands as `pass`
        self._code = code
        self.size = len(code)  # of what has been parsed
        self._filled = 0
        self._unread: set[_Body] = set()
        self._whole: dict[int, ast.FunctionDef] = {}

    def tree(self) -> ast.Module | None:
        """None for a layout that the patterns misread. The outline's own parse shows that."""
        code = self._code
        if b"\f" in code or (b"\r" in code and code.count(b"\r") != code.count(b"\r\n")):
            return None
        found = list(_bodies(code))
        bodies = {body.def_line: body for body in found}
        outline = b"".join(_with_stubs(code, found))
        try:
            tree, _, bounds = parse(outline)
        except SourceError:
            return None
        for function in _functions(tree):
            if body := bodies.pop(function.lineno, None):
                if len(function.body) != 1 or function.body[0].lineno != body.line:
                    return None
                del function.body
                vars(function).update(outline=self, pending=body)
                function.__class__ = _Deferred
        if bodies:
            return None
        self.size -= sum(body.end - body.start for body in found)
        self._unread, self.bounds = set(found), _moved(bounds, outline, code) if bounds else []
        return tree

    def validate(self) -> None:
        """Raise what parsing the whole file would, by looking at the rest of it."""
        rest = b"".join(b"def _():\n%b\n" % self._code[body.start : body.end] for body in self._unread)
        try:
            validate(self._code if self.is_broken else rest)
        except SourceError:
            validate(self._code)  # for the true line

    def fill(self, function: _Deferred) -> None:
        body = function.pending
        self._filled += 1
        self.size += body.end - body.start
        self._unread.discard(body)
        if self._filled == _MOST_SINGLY:
            self._parse_whole()
        parsed = self._whole.pop(body.def_line, None)
        function.body = parsed.body if parsed else self._parse_singly(body)
        del function.outline, function.pending
        function.__class__ = ast.FunctionDef  # type: ignore[assignment]

    def _parse_singly(self, body: _Body) -> list[ast.stmt]:
        head = b"\n" * (body.line - 2) + b"def _():\n"
        try:
            tree, _, bounds = parse(head + self._code[body.start : body.end])
        except SourceError:
            self.is_broken = True
            return [ast.Pass(lineno=body.line, end_lineno=body.line, col_offset=0, end_col_offset=0)]
        shift = body.start - len(head)
        self.bounds += [(start + shift, end + shift) for start, end in bounds]
        return next(_functions(tree)).body

    def _parse_whole(self) -> None:
        try:
            tree, _, bounds = parse(self._code)
        except SourceError:
            return  # only the bodies that are read count as broken, whatever was read before
        self.bounds[:] = bounds
        self._whole = {function.lineno: function for function in _functions(tree)}


def _functions(tree: ast.Module) -> Iterator[ast.FunctionDef]:
    """Those that no other `def` holds."""
    pending: list[Any] = list(tree.body)
    for node in pending:
        if isinstance(node, ast.FunctionDef):
            yield node
        elif "body" in (fields := vars(node)) or "cases" in fields:
            for field in BLOCK_FIELDS:
                pending += fields.get(field, ())


def _moved(spans: Iterable[Span], outline: bytes, code: bytes) -> list[Span]:
    """Spans of the outline, as spans of the code. The two agree in lines and columns."""
    old, new = line_starts(outline), line_starts(code)

    def moved(offset: int) -> int:
        line = bisect_right(old, offset) - 1
        return offset - old[line] + new[line]

    return [(moved(start), moved(end)) for start, end in spans]


def _bodies(code: bytes) -> Iterator[_Body]:
    position = counted = 0
    line = 1
    while found := _next_def().match(code, position):
        position = found.end()
        if function := _function(found[1]).match(code, position):
            start, position = function.span(1)
            if position - start >= _SHORTEST_BODY and code.find(b"\n", start, position) > 0:
                line += code.count(b"\n", counted, counted := found.end())
                end = position
                while code[end - 1] in b" \t":
                    end -= 1
                yield _Body(line, line + code.count(b"\n", counted, start), start, end, found[1])


@cache
def _next_def() -> re.Pattern[bytes]:
    return re.compile(
        rb"(?:[^'\"#\n]++|\n(?![ \t]*+def )|#[^\n]*+|%b)*+\n([ \t]*+)def " % STRING,
        re.DOTALL,
    )


@cache
def _function(indent: bytes) -> re.Pattern[bytes]:
    """The rest of a header, and then the lines that are indented further than it."""
    header = rb"(?:[^'\"#\r\n:]++|:(?![ \t]*+[#\r\n])|%b|%b(?=%b[ \t)\]]))*+:[^\n]*+\n"
    body = rb"((?:%b)?(?=%b[ \t])(?:[^'\"#\r\n\\]++|%b(?=%b[ \t]++[^#])|%b|\\\r?\n)++)%b"
    return re.compile(
        header % (STRING, _LINE_ENDS, indent)
        + body % (_LINE_ENDS, indent, _LINE_ENDS, indent, STRING, _REST),
        re.DOTALL,
    )


def _with_stubs(code: bytes, bodies: list[_Body]) -> Iterator[bytes]:
    """Each body becomes a pair of brackets that ends where it ended, so that every position holds."""
    position = 0
    for _, _, start, end, indent in bodies:
        column = end - code.rfind(b"\n", 0, end) - 1
        yield code[position:start]
        yield b"%b (%b%b)" % (indent, b"\n" * code.count(b"\n", start, end), b" " * (column - 1))
        position = end
    yield code[position:]
