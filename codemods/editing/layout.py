"""The layout of the statements that fixes have changed.

What a formatter had laid out stays formatted. Elsewhere, a line that grew too long is broken, and
lines that stood under a bracket follow it.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from jaxfix.codemods.analysis.module import Module
from jaxfix.codemods.analysis.project import Project
from jaxfix.codemods.editing import alignment
from jaxfix.codemods.editing.fix import Edit, Fix, offset_before
from jaxfix.codemods.editing.merging import differences
from jaxfix.codemods.editing.wrapping import LogicalLine, Style, step_of
from jaxfix.codemods.sources.parsing import Span

WIDEST = 120  # where the project sets no limit
_NEEDS_PYTHON_310 = (0, 4, 31)
_WORDS_AND_GAPS = re.compile(rb"[\w\x80-\xff]+|[^\w\x80-\xff]+")


class Layout:
    def __init__(
        self, project: Project, module: Module, steps: list[list[Edit]], fixes: Sequence[Fix]
    ) -> None:
        """`steps` made the module from the project's file."""
        self._project, self._module, self._steps = project, module, steps
        self._limit = next((fix.line_length for fix in fixes if fix.line_length), None)
        is_modern = any(fix.needs and fix.needs >= _NEEDS_PYTHON_310 for fix in fixes)
        step = step_of(project.load(module.path), next((fix.indent_width for fix in fixes), None))
        self._style = Style(self._limit or WIDEST, is_modern, step)

    def edits(self, written: Sequence[Span]) -> Iterator[Edit]:
        """They change only what stands between words, so that the findings there keep their places."""
        module, done = self._module, 0
        lines = {n for start, end in written for n in range(module.line_of(start), module.line_of(end) + 1)}
        for line in sorted(lines):
            if line > done and (logical := LogicalLine.at(module, line)):
                done = logical.lines[-1]
                for path, start, end, text in self._laid_out(logical, lines):
                    for edit in differences(path, module.code[start:end], text, _WORDS_AND_GAPS.findall):
                        yield edit._replace(start=start + edit.start, end=start + edit.end)

    def _laid_out(self, logical: LogicalLine, written: set[int]) -> list[Edit]:
        shifts = alignment.shifts(self._module, logical.tokens, self._old_column)
        widths = {
            n: logical.code_width(n) + shifts.get(n, 0) for n in logical.lines if n in written or n in shifts
        }
        long = [line for line, width in widths.items() if width > self._style.limit]
        start, end = self._module.line_starts[logical.lines[0] - 1 : logical.lines[0] + 1]
        is_wide = len(self._module.code[start:end].decode().rstrip()) > self._style.limit  # with its comment
        if (
            self._limit
            and (long or is_wide or len(logical.lines) > 1)
            and (style := self._old_style(logical))
        ):
            return logical.layout(style) or []
        grown = [line for line in long if not self._was_too_long(line)]
        if len(grown) == 1 and not shifts and (part := logical.layout(self._style, grown[0])) is not None:
            return part
        if grown and (whole := logical.layout(self._style)):
            return whole
        return [edit for line, shift in shifts.items() for edit in alignment.moved(self._module, line, shift)]

    def _old_style(self, logical: LogicalLine) -> Style | None:
        """One in which Black would have left the old code as it was. New code has the project's."""
        old = self._project.load(self._module.path)
        start, end = logical.tokens[0].start, logical.tokens[-1].end
        is_added = self._origin(start) == self._origin(end)
        if is_added and self._module.code[start:end].splitlines()[0] not in old.code:  # and not merely moved
            return self._style
        before = LogicalLine.at(old, old.line_of(self._origin(start)))
        styles = dict.fromkeys([self._style, self._style._replace(brackets_with=True)])
        return next((style for style in styles if before and before.layout(style) == []), None)

    def _was_too_long(self, line: int) -> bool:
        """Then its length is its author's choice, also if a fix has moved it here."""
        old, limit = self._project.code(self._module.path), self._style.limit
        start, end = self._module.line_starts[line - 1 : line + 1]
        was = old[old.rfind(b"\n", 0, self._origin(start)) + 1 :].partition(b"\n")[0].rstrip()
        text = self._module.code[start:end].strip()
        moved = rb"(?m)^(?=.{%d})[ \t]*%b" % (limit + 1, re.escape(text))
        return len(was.decode()) > limit or bool(re.search(moved, old))

    def _old_column(self, offset: int) -> int:
        return alignment.column_at(self._project.code(self._module.path), self._origin(offset))

    def _origin(self, offset: int) -> int:
        for step in reversed(self._steps):
            offset = offset_before(offset, step)
        return offset
