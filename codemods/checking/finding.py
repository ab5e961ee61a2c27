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


def place_in(document: Document, starts: list[int], start: int, end: int, lines: tuple[int, int]) -> Place:
    line, cell = min(bisect_right(starts, start), len(starts) - 1), None
    line_start = starts[line - 1]
    text = document.code[line_start : starts[line]].rstrip(b"\r\n")
    if document.is_notebook:
        from jaxfix.codemods.sources.notebook import cell_at

        cell, cell_start = cell_at(document.code, start)
        line -= bisect_right(starts, cell_start) - 1
    column = len(text[: start - line_start].decode()) + 1
    width = len(text[start - line_start : end - line_start].decode(errors="ignore"))
    return Place(document.path, start, end, line, column, cell, text.decode(), width, lines)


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
