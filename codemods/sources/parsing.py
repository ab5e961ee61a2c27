"""Parsing any Python up to 3.14 with the host's `ast`, with true positions."""

from __future__ import annotations

import ast
import sys
import warnings
from bisect import bisect_right
from itertools import accumulate
from symtable import symtable
from typing import NamedTuple

from jaxfix.codemods.sources.errors import SourceError
from jaxfix.codemods.sources.patterns import CELL_MARK

Span = tuple[int, int]

BLOCK_FIELDS = ("body", "handlers", "orelse", "finalbody", "cases")
_SMALL_FILE = 200_000  # bytes


class Parsed(NamedTuple):
    tree: ast.Module
    hidden: tuple[Span, ...] = ()  # IPython's lines: they may use names, but are not in the tree
    bounds: tuple[Span, ...] = ()  # expressions in type parameters that the host could not read


def line_starts(code: bytes) -> list[int]:
    """The offset of each line, and then the length. Bytes split only where Python's lines do."""
    return [0, *accumulate(map(len, code.splitlines(keepends=True)))]


def parse(code: bytes, *, notebook: bool = False) -> Parsed:
    masked, hidden = code, list[Span]()
    if notebook:
        from jaxfix.codemods.sources.masking import mask_magics

        masked, hidden = mask_magics(code)
    try:
        try:
            return Parsed(_parse(masked), tuple(hidden))
        except SyntaxError as error:
            if "too many" in error.msg:
                raise
            return _parse_masked(masked)._replace(hidden=tuple(hidden))
    except SyntaxError as error:
        place = _describe_line(code, error.lineno or 1, notebook)
        raise SourceError(f"cannot be parsed: syntax error at {place}: {error.msg}") from None
    except (RecursionError, MemoryError) as error:
        if isinstance(error, MemoryError) and not _is_full_stack(error, code):
            raise SourceError("cannot be parsed: there is not enough memory") from None
        raise SourceError("cannot be parsed: it is nested too deeply for Python's parser") from None
    except ValueError as error:
        raise SourceError(f"cannot be parsed: {error}") from None


def _is_full_stack(error: MemoryError, code: bytes) -> bool:
    """The parser's own stack overflows with a MemoryError too, which has a message only from Python 3.12."""
    return bool(error.args) if sys.version_info >= (3, 12) else len(code) < _SMALL_FILE


def validate(code: bytes, *, notebook: bool = False) -> None:
    """Raise what `parse` would. A symbol table takes half the time of a tree, but is stricter."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            symtable(code.decode(), "", "exec")
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        parse(code, notebook=notebook)


def parse_expression(code: bytes, start: int, end: int, starts: list[int]) -> ast.expr | None:
    """The expression in a span of `code`, positioned where it stands there."""
    try:
        tree = _parse_masked(b"(" + code[start:end] + b"\n)").tree
    except (SourceError, SyntaxError, ValueError, RecursionError, MemoryError):
        return None
    if len(tree.body) != 1 or not isinstance(tree.body[0], ast.Expr):
        return None
    line = bisect_right(starts, start)
    shift = start - starts[line - 1] - 1
    for node in ast.walk(tree.body[0].value):
        for row, column in (("lineno", "col_offset"), ("end_lineno", "end_col_offset")):
            if hasattr(node, row):
                if getattr(node, row) == 1:
                    setattr(node, column, getattr(node, column) + shift)
                setattr(node, row, getattr(node, row) + line - 1)
    return tree.body[0].value


def _parse(code: bytes) -> ast.Module:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the analysed code's invalid escapes are not ours to report
        return ast.parse(code.decode())  # as text, so that a coding line is not applied twice


def _parse_masked(code: bytes) -> Parsed:
    from jaxfix.codemods.sources.masking import mask_new_syntax

    masked = mask_new_syntax(code)
    tree, starts = _parse(masked.code), line_starts(code)
    for node in list(ast.walk(tree)) if masked.strings else ():
        if isinstance(node, ast.List) and starts[node.lineno - 1] + node.col_offset in masked.strings:
            values = [ast.copy_location(ast.FormattedValue(item, -1, None), item) for item in node.elts]
            node.__dict__["values"] = values
            node.__class__ = ast.JoinedStr  # type: ignore[assignment]
    return Parsed(tree, bounds=masked.bounds)


def _describe_line(code: bytes, line: int, notebook: bool) -> str:
    if not (notebook and code.startswith(CELL_MARK)):
        return f"line {line}"
    from jaxfix.codemods.sources.cells import cell_at

    starts = line_starts(code)
    cell, first, _ = cell_at(code, starts[min(line, len(starts)) - 1])
    return f"cell {cell}, line {line - bisect_right(starts, first) + 1}"
