"""Keeping continuation lines under the bracket that they were aligned with, once a fix has moved it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from jaxfix.codemods.analysis.module import Module
from jaxfix.codemods.editing.fix import Edit
from jaxfix.codemods.editing.wrapping import DEPTH
from jaxfix.codemods.sources.masking import Token


@dataclass
class _Bracket:
    offset: int
    shift: int  # of the lines inside it
    is_settled: bool = False  # its first continuation line shows whether they are aligned


def column_at(code: bytes, offset: int) -> int:
    return len(code[code.rfind(b"\n", 0, offset) + 1 : offset].decode(errors="replace"))


def shifts(module: Module, tokens: Sequence[Token], old_column: Callable[[int], int]) -> dict[int, int]:
    """By how many columns each line of a statement must move."""
    found: dict[int, int] = {}
    opened: list[_Bracket] = []
    for previous, token in zip([tokens[0], *tokens], tokens, strict=False):
        last_line, line = module.line_of(previous.end - 1), module.line_of(token.start)
        if line > last_line and opened:
            bracket = opened[-1]
            is_hanging, was = previous.start == bracket.offset, old_column(bracket.offset)
            if not (bracket.is_settled or is_hanging) and column_at(module.code, token.start) == was + 1:
                bracket.shift += column_at(module.code, bracket.offset) - was
            bracket.is_settled = True
            found |= dict.fromkeys(range(last_line + 1, line + 1), bracket.shift)
        if DEPTH.get(token.text) == 1:
            opened.append(_Bracket(token.start, found.get(line, 0)))
        elif token.text in DEPTH and opened:
            opened.pop()
    return {line: shift for line, shift in found.items() if shift}


def moved(module: Module, line: int, shift: int) -> list[Edit]:
    start, end = module.line_starts[line - 1 : line + 1]
    text = module.code[start:end]
    if text.isspace() or not text.startswith(b" " * max(1, -shift)):
        return []
    return [Edit(module.path, start, start + max(0, -shift), b" " * shift)]
