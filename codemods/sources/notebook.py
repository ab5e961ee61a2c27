"""A notebook's Python cells as one script, and that script written back with all other bytes kept."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from jaxfix.codemods.sources.errors import SourceError
from jaxfix.codemods.sources.patterns import CELL_MARK

_CELL_LINE = re.compile(b"(?m)^" + CELL_MARK + rb"(\d+)\n")
_PYTHON_CELL_MAGICS = frozenset({"capture", "debug", "prun", "time", "timeit"})
_PUNCTUATION = re.compile(r"[\s,:]*")
_STRING = re.compile(r'"(?:[^"\\]|\\.)*"')
_STRING_UNIT = re.compile(r"\\u[dD][89abAB]..\\u[dD][c-fC-F]..|\\u....|\\.|[^\x00-\x7f]")
_DECODER = json.JSONDecoder()


class _Cell(NamedTuple):
    number: int
    source: str
    start: int
    end: int


def code_of(raw: bytes) -> bytes:
    script = "".join(f"{CELL_MARK.decode()}{cell.number}\n{cell.source}\n" for cell in _cells(_text(raw)))
    try:
        return script.encode()
    except UnicodeError:
        raise SourceError("not a valid notebook: a cell holds half a surrogate pair") from None


def store(raw: bytes, code: bytes) -> bytes:
    """The notebook with its cells' sources taken from `code`."""
    text = _text(raw)
    cells = _cells(text)
    before, *parts = _CELL_LINE.split(code)
    if before or [int(number) for number in parts[::2]] != [cell.number for cell in cells]:
        raise SourceError("cannot be written: a fix would join notebook cells")
    escaped = text.isascii() and "\\u" in text
    for cell, source in reversed(list(zip(cells, parts[1::2], strict=True))):
        new = source.decode().removesuffix("\n")
        if new != cell.source:
            text = (
                text[: cell.start] + _restyled(new, text[cell.start : cell.end], escaped) + text[cell.end :]
            )
    return text.encode()


def cell_at(code: bytes, offset: int) -> tuple[int, int]:
    """The number of the cell that holds an offset, and the offset at which its source starts."""
    line = _CELL_LINE.match(code, max(code.rfind(CELL_MARK, 0, offset + len(CELL_MARK)), 0))
    return (int(line[1]), line.end()) if line else (1, 0)


def _text(raw: bytes) -> str:
    try:
        return raw.decode()
    except UnicodeError:
        raise SourceError("cannot be decoded: a notebook must be UTF-8") from None


def _cells(text: str) -> list[_Cell]:
    start = int(text.startswith("\ufeff"))
    try:
        document = json.loads(text[start:])
        if not _is_python(document.get("metadata", {})):
            return []
        if "cells" not in document:
            raise SourceError("not a notebook of format 4: it has no cells")
        cells_at = {key: at for key, at, _ in _members(text, text.index("{", start))}["cells"]
        return list(_python_cells(text, document["cells"], cells_at))
    except (ValueError, RecursionError) as error:
        raise SourceError(f"not a valid notebook: broken JSON ({error})") from None
    except (AttributeError, KeyError, TypeError):
        raise SourceError("not a valid notebook: its JSON has another structure") from None


def _is_python(metadata: dict[str, Any]) -> bool:
    info, kernel = (metadata.get(key) or {} for key in ("language_info", "kernelspec"))
    language = info.get("name") or kernel.get("language")
    return "python" in (language or "python").lower()


def _python_cells(text: str, cells: list[Any], cells_at: int) -> Iterator[_Cell]:
    for number, (cell, (_, at, _)) in enumerate(zip(cells, _members(text, cells_at), strict=True), 1):
        if cell["cell_type"] == "code":
            source = "".join(cell["source"])
            magic = re.match(r"(?:\s|#[^\n]*+)*+%%(\w+)", source)  # Colab allows a `#@title` first
            if not magic or magic[1] in _PYTHON_CELL_MAGICS:
                spans = {key: (start, end) for key, start, end in _members(text, at)}
                yield _Cell(number, source, *spans["source"])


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
    lines = [kept.get(line) or quote(line) for line in re.findall(r"[^\n]*\n|[^\n]+", source)]
    opening, *gaps = _STRING.split(old)
    if not gaps:
        return f"[{', '.join(lines)}]"
    separator = gaps[0] if len(gaps) > 1 else "," + (opening[1:] or " ")
    return opening + separator.join(lines) + gaps[-1]
