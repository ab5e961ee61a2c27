"""Pieces of code from one file, such as a notebook's cells, joined into a script and split again."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from jaxfix.codemods.sources.errors import CellError
from jaxfix.codemods.sources.patterns import CELL_MARK

_MAY_FAIL = " raises"
_MARK_LINE = re.compile(rb"(?m)^%b(\d+)(?:%b)?\n" % (CELL_MARK, _MAY_FAIL.encode()))
_FUNCTION, INDENT = "def _cell():\n", "    "


class Cell(NamedTuple):
    number: int
    source: str
    is_local: bool = False  # it stands in a function, so that what it binds stays there
    continues: bool = False  # the function is that of the cell before it
    is_meant_to_fail: bool = False

    def unread(self) -> Cell:
        """What does not parse stands as a magic of its words, so that the imports it may use are kept."""
        return self._replace(source=" ".join(["%broken", *re.findall(r"\w+", self.source)]))

    @property
    def header(self) -> str:
        return _FUNCTION if self.is_local and not self.continues else ""


def joined(cells: Sequence[Cell]) -> str:
    return "".join(
        f"{CELL_MARK.decode()}{cell.number}{_MAY_FAIL * cell.is_meant_to_fail}\n{cell.header}"
        + (re.sub(r"(?m)^(?=.)", INDENT, cell.source) if cell.is_local else cell.source)
        + "\n"
        for cell in cells
    )


def split(code: bytes, cells: Sequence[Cell]) -> list[str]:
    """The source of each cell in a script that `joined` made, and that fixes have changed since."""
    before, *parts = _MARK_LINE.split(code)
    if [int(number) for number in parts[::2]] != [cell.number for cell in cells]:
        raise CellError("it would join cells or examples")
    sources = []
    for cell, part in zip(cells, parts[1::2], strict=True):
        source, before = (before + part).decode().removesuffix("\n"), b""
        if not source.startswith(cell.header):
            raise CellError("it would add code outside any cell or example")
        source = source.removeprefix(cell.header)
        sources.append(re.sub(f"(?m)^{INDENT}", "", source) if cell.is_local else source)
    return sources


def is_in_failing_cell(code: bytes, offset: int) -> bool:
    """Whether the cell that holds an offset is tagged `raises-exception`."""
    line = _MARK_LINE.match(code, max(code.rfind(CELL_MARK, 0, offset), 0))
    return bool(line and _MAY_FAIL.encode() in line[0])


def cell_at(code: bytes, offset: int) -> tuple[int, int, int]:
    """The number of the cell that holds an offset, where its source starts, and how far it is indented."""
    line = _MARK_LINE.match(code, max(code.rfind(CELL_MARK, 0, offset + len(CELL_MARK)), 0))
    if line and code.startswith(_FUNCTION.encode(), line.end()):
        return int(line[1]), line.end() + len(_FUNCTION), len(INDENT)
    return (int(line[1]), line.end(), 0) if line else (1, 0, 0)
