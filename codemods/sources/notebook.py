"""A notebook's Python cells as one script, and that script written back with all other bytes kept."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from functools import lru_cache
from io import StringIO
from typing import Any, NamedTuple

from jaxfix.codemods.sources.cells import Cell, joined, split
from jaxfix.codemods.sources.errors import CellError, SourceError
from jaxfix.codemods.sources.parsing import validate

_PYTHON_CELL_MAGICS = frozenset({"capture", "debug", "prun", "time", "timeit"})
_PUNCTUATION = re.compile(r"[\s,:]*")
_STRING = re.compile(r'"(?:[^"\\]|\\.)*"')
_STRING_UNIT = re.compile(r"\\u[dD][89abAB]..\\u[dD][c-fC-F]..|\\u....|\\.|[^\x00-\x7f]")
_DECODER = json.JSONDecoder()


class _Stored(NamedTuple):
    cell: Cell
    start: int  # of its source in the JSON
    end: int
    fault: str = ""  # why it cannot be parsed


def code_of(raw: bytes) -> bytes:
    try:
        return joined([stored.cell for stored in _cells(_text(raw))]).encode()
    except UnicodeError:
        raise SourceError("not a valid notebook: a cell holds half a surrogate pair") from None


def broken_cells(raw: bytes) -> list[tuple[str, str]]:
    """The JSON of the source, and the cause, for each cell that cannot be parsed, and should."""
    text = _text(raw)
    return [
        (text[start:end], fault)
        for cell, start, end, fault in _cells(text)
        if fault and not cell.is_meant_to_fail
    ]


def store(raw: bytes, code: bytes) -> bytes:
    """The notebook with its cells' sources taken from `code`."""
    text = _text(raw)
    cells = _cells(text)
    sources = split(code, [stored.cell for stored in cells])
    escaped = text.isascii() and "\\u" in text
    pieces, position = [], 0
    for (cell, start, end, fault), new in zip(cells, sources, strict=True):
        if new != cell.source:
            if fault:
                raise CellError("the new code would stand in a cell that does not parse")
            pieces += [text[position:start], _restyled(new, text[start:end], escaped)]
            position = end
    return "".join([*pieces, text[position:]]).encode()


def _text(raw: bytes) -> str:
    try:
        return raw.decode()
    except UnicodeError:
        raise SourceError("cannot be decoded: a notebook must be UTF-8") from None


@lru_cache(maxsize=2)
def _cells(text: str) -> list[_Stored]:
    start = int(text.startswith("\ufeff"))
    try:
        document = json.loads(text[start:])
        if not _is_python(document.get("metadata", {})):
            return []
        if "cells" not in document:
            raise SourceError("not a notebook of format 4: it has no cells")
        cells_at = {key: at for key, at, _ in _members(text, text.index("{", start))}["cells"]
        return list(map(_checked, _python_cells(text, document["cells"], cells_at)))
    except (ValueError, RecursionError) as error:
        raise SourceError(f"not a valid notebook: broken JSON ({error})") from None
    except (AttributeError, KeyError, TypeError):
        raise SourceError("not a valid notebook: its JSON has another structure") from None


def _is_python(metadata: dict[str, Any]) -> bool:
    info, kernel = (metadata.get(key) or {} for key in ("language_info", "kernelspec"))
    language = info.get("name") or kernel.get("language")
    return "python" in (language or "python").lower()


def _python_cells(text: str, cells: list[Any], cells_at: int) -> Iterator[_Stored]:
    for number, (cell, (_, at, _)) in enumerate(zip(cells, _members(text, cells_at), strict=True), 1):
        if cell["cell_type"] not in ("code", "markdown", "raw"):
            raise SourceError(f"not a valid notebook: cell {number} has the type {cell['cell_type']!r}")
        if cell["cell_type"] == "code":
            source = "".join(cell["source"])
            magic = re.match(r"(?:\s|#[^\n]*+)*+%%(\w+)", source)  # Colab allows a `#@title` first
            if not magic or magic[1] in _PYTHON_CELL_MAGICS:
                spans = {key: (start, end) for key, start, end in _members(text, at)}
                is_local = bool(magic and magic[1] == "timeit")
                fails = "raises-exception" in ((cell.get("metadata") or {}).get("tags") or ())
                yield _Stored(Cell(number, source, is_local, is_meant_to_fail=fails), *spans["source"])


def _checked(stored: _Stored) -> _Stored:
    try:
        validate(joined([stored.cell]).encode(errors="replace"), notebook=True)
    except SourceError as error:
        return stored._replace(cell=stored.cell.unread(), fault=str(error))
    return stored


def _members(text: str, opening: int) -> Iterator[tuple[str, int, int]]:
    """The key and span of each value in the valid JSON object or array that starts at `opening`."""

    def skip(position: int) -> int:
        gap = _PUNCTUATION.match(text, position)
        return gap.end() if gap else position

    position, key = skip(opening + 1), ""
    while text[position] not in "]}":
        if text[opening] == "{":
            key, position = _DECODER.raw_decode(text, position)
        start = skip(position)
        end = _DECODER.raw_decode(text, start)[1]
        yield key, start, end
        position = skip(end)


def _restyled(source: str, old: str, escaped: bool) -> str:
    """`source` as JSON with the type, indentation and escapes of the JSON value `old`."""
    spellings = {json.loads(f'"{unit}"'): unit for unit in _STRING_UNIT.findall(old)}

    def quote(text: str) -> str:
        units = (spellings.get(char) or json.dumps(char, ensure_ascii=escaped)[1:-1] for char in text)
        return f'"{"".join(units)}"'

    if old.startswith('"'):
        return quote(source)
    kept = {json.loads(line): line for line in _STRING.findall(old)}
    lines = [kept.get(line) or quote(line) for line in StringIO(source)]
    opening, *gaps = _STRING.split(old)
    if not gaps:
        return f"[{', '.join(lines)}]"
    separator = gaps[0] if len(gaps) > 1 else "," + (opening[1:] or " ")
    return opening + separator.join(lines) + gaps[-1]
