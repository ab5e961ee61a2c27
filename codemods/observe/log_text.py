"""A log's lines as the program printed them, out of whatever a terminal or a log store has put round them."""

from __future__ import annotations

import gzip
import io
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, groupby, islice
from typing import Any, BinaryIO, TextIO

from jaxfix.codemods.sources.document import marked_encoding

LONGEST_LINE = 32_768
_SORTED_TOGETHER, _DEEPEST = 10_000, 40  # records, and levels of JSON
_LARGEST_DOCUMENT = 2**27  # characters of one JSON value, which is read whole

_COLOUR = re.compile(r"(?:\x1b|\\u001b|\\x1b|#033)\[[0-9;?]*[ -/]*[@-~]|\x1b\][^\x07\x1b]*(?:\x07|\x1b\\)")
# In text copied from Colab, and in the tracebacks that VS Code saves.
_LINK = re.compile(r"\[([^\[\]]{1,400})\]\(https?://[^\s()]{0,400}\)|<a href=[^>]{0,600}>([^<]{0,400})</a>")
# A whole traceback on one line, as JSON, `repr` and syslog write it.
_FLATTENED = re.compile(r'(?:\\n|#012) *File \\*"|File \\"')
_DOCUMENT = re.compile(r'(?m)^\s*(?:\[\s*\{\s*"|\{\s*\n\s*"|\{"(?:events|entries|cells|data|results|hits)":)')
_RECORD = re.compile(r'\{\s*"')
_TIME_KEYS = ("timestamp", "@timestamp", "time", "ts", "TimeGenerated")
_TEXT_KEYS = "log|textpayload|@?message|logentry|logmessage|msg|line|text|content|traceback"
_TEXT_MEMBER = re.compile(rf'(?i)"(?:{_TEXT_KEYS})":\s*("(?:[^"\\\n]|\\.)*+")')


def lines_of(log: BinaryIO) -> Iterator[str]:
    for line in _unwrapped(log):
        line = _COLOUR.sub("", line) if "[" in line or "\x1b" in line else line
        line = line.replace("\xa0", " ")  # in text copied from a web page
        line = _LINK.sub(r"\1\2", line) if "](" in line or "</a>" in line else line
        if "File " in line and _FLATTENED.search(line):
            yield from re.split(r"\\n|#012", line.rstrip().replace('\\"', '"').replace("\\'", "'"))
        else:
            yield line.rstrip()


def _unwrapped(log: Any) -> Iterator[str]:
    log = log if hasattr(log, "peek") else io.BufferedReader(log)
    if log.peek(2)[:2] == b"\x1f\x8b":
        log = gzip.GzipFile(fileobj=log)
    text = io.TextIOWrapper(log, marked_encoding(log.peek(3)), errors="replace")
    try:
        yield from _lines(text)
    except EOFError:
        pass  # it is compressed, and was cut short or is still being written
    finally:
        text.detach()


def _lines(text: TextIO) -> Iterator[str]:
    head = text.read(200)
    if _DOCUMENT.search(head):
        head += text.read(_LARGEST_DOCUMENT)
        if found := list(_texts(_decoded(head))):
            yield from found
            return
        yield from _texts(_salvaged(head))
    parts = io.StringIO(head + text.readline(LONGEST_LINE)), text
    lines = chain.from_iterable(iter(partial(part.readline, LONGEST_LINE), "") for part in parts)
    for is_json, run in groupby(lines, key=lambda line: bool(_RECORD.match(line))):
        if not is_json:
            yield from run
        while is_json and (batch := list(islice(run, _SORTED_TOGETHER))):
            yield from _texts([_decoded(line) or _salvaged(line) or {"log": line} for line in batch])


def _decoded(source: str) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(source)
    return None


def _salvaged(source: str) -> list[Any]:
    """The records of an export that was cut short, or pasted with other text round it."""
    return [{"log": _decoded(text)} for text in _TEXT_MEMBER.findall(source)]


def _texts(value: Any, *, is_text: bool = False, depth: int = 0) -> Iterator[str]:
    """Docker and the cloud's log stores keep output in JSON records, and so does a notebook."""
    if depth > _DEEPEST:
        return
    if isinstance(value, dict):
        for key, member in value.items():
            yield from _texts(member, is_text=bool(re.fullmatch(_TEXT_KEYS, key.lower())), depth=depth + 1)
    elif isinstance(value, list):
        for record in _in_order([_as_record(item) for item in value]):
            yield from _texts(record, is_text=is_text, depth=depth + 1)
    elif isinstance(value, str) and (is_text or 'File "' in value):
        inner = list(_texts(_decoded(value), depth=depth + 1)) if _RECORD.match(value) else []
        yield from inner or (line[:LONGEST_LINE] for line in value.splitlines() or [""])


def _as_record(item: Any) -> Any:
    match item:
        case [str(time), str(line)] if time.isdigit():  # Loki's
            return {"time": time, "line": line}
        case [{"field": _}, *_]:  # CloudWatch Insights'
            return {str(cell.get("field")): cell.get("value") for cell in item if isinstance(cell, dict)}
    return item


def _in_order(records: list[Any]) -> list[Any]:
    """By time, if each has one. Lines of one instant keep the direction of the whole."""
    pairs = [(_time(record), record) for record in records]
    if not pairs or not all(time for time, _ in pairs):
        return records
    pairs = pairs[::-1] if pairs[0][0] > pairs[-1][0] else pairs
    return [record for _, record in sorted(pairs, key=lambda pair: pair[0])]


def _time(record: Any) -> str:
    """Text that sorts as the time does, however many decimals it has."""
    times = (str(record[key]) for key in _TIME_KEYS if key in record) if isinstance(record, dict) else ()
    return next((time.rstrip("Z") for time in times if re.match(r"\d{4}", time)), "")
