"""Black's line breaks for one statement of a file, whatever the file's indentation and line endings."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from itertools import accumulate, groupby
from typing import NamedTuple

from jaxfix.codemods.analysis.module import Module
from jaxfix.codemods.editing.fix import Edit
from jaxfix.codemods.editing.merging import differ_in_layout_only
from jaxfix.codemods.sources.masking import Token, tokens

PRAGMA = re.compile(rb"#.*\b(?:noqa|type:|pylint:|pyright:|pytype:|fmt:|isort:|pragma:|jaxfix:)")
_SWITCH = re.compile(rb"(?m)^[ \t]*# ?(?:fmt|yapf): ?(on|off|enable|disable)\b")
_HANGING = re.compile(rb"(?m)^( *)[^\s#][^\r\n]*[(\[{]\r?\n(?=\1( +))")

DEPTH = {b"(": 1, b"[": 1, b"{": 1, b")": -1, b"]": -1, b"}": -1}
# Round some items, and too long for Black to join them to.
_BRACKETS = {b"(": ("items(\n", "\n)\n"), b"[": ("items = [\n", "\n]\n"), b"{": ("items = {\n", "\n}\n")}
_STEP = "    "


class Style(NamedTuple):
    limit: int
    brackets_with: bool = False  # `with (a, b):` needs Python 3.10
    step: str = _STEP  # how much deeper the lines in a bracket stand


def step_of(module: Module, indent_width: int | None) -> str:
    """Two spaces for blocks go with two in brackets under ruff, and with four under Pyink and YAPF."""
    if module.indent_unit == "\t":
        return "\t"
    steps = Counter(len(found[2]) for found in _HANGING.finditer(module.code))
    is_narrow = (
        steps[2] >= steps[4] if indent_width == 2 else steps[2] > steps[4] and module.indent_unit != _STEP
    )
    return "  " if is_narrow else _STEP


class LogicalLine:
    """A simple statement, a decorator, or the header of a block."""

    def __init__(self, module: Module, own: Sequence[Token]) -> None:
        self._module, self.tokens = module, own
        self.lines = range(module.line_of(own[0].start), module.line_of(own[-1].end - 1) + 1)

    @classmethod
    def at(cls, module: Module, line: int) -> LogicalLine | None:
        statement, start = module.statement_at(line), module.line_starts[line - 1]
        stream = tokens(module.code, *module.lines_span(statement)) if statement else ()
        runs = (list(run) for is_end, run in groupby(stream, lambda t: t.kind == "newline") if not is_end)
        found = next((cls(module, run) for run in runs if run[-1].end > start), None)
        return found if found and line in found.lines else None

    def code_width(self, line: int) -> int:
        """Without any comment."""
        start, end = self._module.line_starts[line - 1 : line + 1]
        last = max((token.end for token in self.tokens if token.end <= end), default=start)
        return len(self._module.code[start:last].decode().expandtabs(len(_STEP)))

    def layout(self, style: Style, line: int | None = None) -> list[Edit] | None:
        """The edit that formats it; or only the least part that holds a line. None if it cannot be made."""
        module, (lines, bracket) = self._module, self._part(line) if line else (self.lines, b"")
        start, end = module.line_starts[lines[0] - 1], module.line_starts[lines[-1]]
        old = module.code[start:end].rstrip(b"\r\n")
        strings = (module.code[t.start : t.end] for t in self.tokens if start < t.end and t.start < end)
        if (
            _SWITCH.search(old)
            or _SWITCH.findall(module.code, 0, start)[-1:] in ([b"off"], [b"disable"])
            or any(start <= at < end for at, _ in module.hidden)
            or any(b"\n" in text or text == b";" for text in strings)
        ):
            return None
        text = re.sub(r"\r\n?", "\n", old.decode())
        indent = text[: len(text) - len(text.lstrip())]
        room = style._replace(limit=style.limit - len(indent.expandtabs(len(_STEP))))
        if (rows := _rows(text.lstrip(), bracket, _BRACKETS.get(bracket, self._frame), room)) is None:
            return None
        new = module.newline.join(row and indent + row for row in rows).encode()
        if new == old:
            return []
        if any(PRAGMA.search(row) and row not in new.splitlines() for row in old.splitlines()):
            return None  # it must stay beside the code that it is about
        edit = Edit(module.path, start, start + len(old), new)
        return [edit] if self._means_the_same(edit) else None

    @property
    def _frame(self) -> tuple[str, str]:
        """What makes a module of it."""
        first, last = self.tokens[0].text, self.tokens[-1].text
        before = {b"elif": "if _:\n    pass\n", b"except": "try:\n    pass\n"}.get(first, "")
        return before, "\ndef _():\n    pass\n" if first == b"@" else "\n    pass\n" if last == b":" else "\n"

    def _part(self, line: int) -> tuple[range, bytes]:
        """The fewest lines round one that are whole items in a bracket, and that bracket if there is one."""
        own, line_of = self.tokens, self._module.line_of
        depths = list(accumulate(DEPTH.get(token.text, 0) for token in own))
        # Each token that ends a line between two items.
        breaks = [
            index
            for index, token in enumerate(own[:-1])
            if depths[index]
            and line_of(token.start) < line_of(own[index + 1].start)
            and (token.text in (b",", *_BRACKETS) or DEPTH.get(own[index + 1].text) == -1)
        ]
        for first in reversed([index for index in breaks if line_of(own[index].start) < line]):
            last = next(
                (i for i in breaks if line_of(own[i].start) >= line and depths[i] == depths[first]), 0
            )
            if last and min(depths[first:last]) == depths[first]:
                opening = max(index for index in range(first + 1) if [0, *depths][index] < depths[first])
                return range(line_of(own[first + 1].start), line_of(own[last].start) + 1), own[opening].text
        return self.lines, b""

    def _means_the_same(self, edit: Edit) -> bool:
        starts, code = self._module.line_starts, self._module.code
        start, end = starts[self.lines[0] - 1], starts[self.lines[-1]]
        before, after = (part.encode() for part in self._frame)
        texts = code[start:end], code[start : edit.start] + edit.text + code[edit.end : end]
        return differ_in_layout_only(*(before + text.strip() + after for text in texts))


def _rows(text: str, bracket: bytes, frame: tuple[str, str], style: Style) -> list[str] | None:
    """Black's steps are four wide. Narrower ones leave room, which it gets as far as the result fits."""

    def with_room(extra: int) -> list[str] | None:
        limit = style.limit + extra + len(_STEP) * bool(bracket)
        if (rows := _formatted(text, frame, style._replace(limit=limit))) and bracket:
            rows = [row.removeprefix(_STEP) for row in rows]
            rows[-1] = rows[-1] if text.endswith(",") else rows[-1].removesuffix(",")
        return rows and [
            re.sub(rf"^(?:{_STEP})+", lambda s: s[0].replace(_STEP, style.step), r) for r in rows
        ]

    rows, saved = with_room(0), len(_STEP) - len(style.step.expandtabs(len(_STEP)))
    depth = max(len(row) - len(row.lstrip()) for row in rows or [""]) // len(style.step) if saved else 0
    wider = filter(None, (with_room(saved * steps) for steps in range(depth, 0, -1)))
    return next((found for found in wider if max(map(len, found)) <= style.limit), rows)


def _formatted(text: str, frame: tuple[str, str], style: Style) -> list[str] | None:
    from black import format_str  # slow to import, and few fixes need it
    from black.mode import Mode, TargetVersion

    python = TargetVersion.PY310 if style.brackets_with else TargetVersion.PY38
    mode = Mode({python}, max(style.limit, 1), string_normalization=False)
    before, after = frame
    try:
        result = format_str(before + text + after, mode=mode)
    except (ValueError, RecursionError):
        return None
    is_framed = result.startswith(before) and result.endswith(after)
    return result[len(before) : -len(after)].split("\n") if is_framed else None
