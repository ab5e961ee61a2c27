"""What a rule returns: plain data that holds no syntax tree."""

from __future__ import annotations

from bisect import bisect_right
from collections import Counter
from typing import Literal, NamedTuple

from jaxfix.codemods.editing.fix import Declined, Fix
from jaxfix.codemods.sources.document import Document

Severity = Literal["error", "warning"]  # an error fails on the target


class Place(NamedTuple):
    path: str
    start: int  # offsets into the document's code
    end: int
    line: int  # from 1; in a notebook, within the cell
    column: int  # from 1, in characters
    cell: int | None
    source_line: str
    width: int  # how many of that line's characters it covers
    lines: tuple[int, int]  # the first and last line, in the code, of its statement without any block
    end_line: int = 0
    end_column: int = 0  # just after its last character


def place_in(document: Document, starts: list[int], start: int, end: int, lines: tuple[int, int]) -> Place:
    line, column, cell, text = _position(document, starts, start)
    end_line, end_column, *_ = _position(document, starts, end)
    width = (end_column if end_line == line else len(text) + 1) - column
    return Place(document.path, start, end, line, column, cell, text, width, lines, end_line, end_column)


def _position(document: Document, starts: list[int], offset: int) -> tuple[int, int, int | None, str]:
    """The line, column, cell and line of text, as the user sees the file."""
    line, cell = min(bisect_right(starts, offset), len(starts) - 1), None
    code = document.code[starts[line - 1] : starts[line]].rstrip(b"\r\n")
    text = shown = code.decode()
    if document.is_notebook:
        from jaxfix.codemods.sources.cells import cell_at

        cell, cell_start, indent = cell_at(document.code, offset)
        shown, row = text[indent:], line - bisect_right(starts, cell_start) + 1
    elif document.prose is not None:
        from jaxfix.codemods.sources.examples import positions

        row, shown = positions(document.code, document.prose).get(line, (1, text))
    else:
        row = line
    column = len(code[: offset - starts[line - 1]].decode(errors="ignore")) + 1
    return row, column + len(shown) - len(text), cell, shown


class Related(NamedTuple):
    place: Place
    label: str


class Alternative(NamedTuple):
    """Another right fix, which the prompt can switch to."""

    label: str
    message: str
    fix: Fix


class Finding(NamedTuple):
    rule: str
    place: Place
    message: str
    fix: Fix | None = None
    related: tuple[Related, ...] = ()
    alternative: Alternative | None = None
    reason: str = ""  # a stable code for why there is no fix, or only an unsafe one
    severity: Severity = "error"
    once: str = ""  # findings with the same key are reported as one, with their number

    def without_fix(self, why: Declined) -> Finding:
        message = f"{self.message} Not fixed: {why}."
        return self._replace(message=message, fix=None, alternative=None, reason=why.reason)

    @property
    def paths(self) -> set[str]:
        """Its own file, and those that its fixes change."""
        fixes = (self.fix, self.alternative and self.alternative.fix)
        return {self.place.path, *(path for fix in fixes if fix for path in fix.paths)}

    @property
    def order(self) -> tuple[str, int, str, str]:
        return self.place.path, self.place.start, self.rule, self.message


def merged(findings: list[Finding]) -> list[Finding]:
    """With only the first of those that share a `once` key."""
    counts, kept = Counter(finding.once for finding in findings), []
    for finding in findings:
        count = counts.pop(finding.once, 0) if finding.once else 1
        if count:
            more = f" This is the first of {count} places." * (count > 1)
            kept.append(finding._replace(message=finding.message + more))
    return kept
