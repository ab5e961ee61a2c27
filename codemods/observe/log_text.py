"""A log's lines as the program printed them, out of whatever a terminal or a log store has put round them."""

from __future__ import annotations

import gzip
import io
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, BinaryIO

LONGEST_LINE = 32_768
_LARGEST_DOCUMENT = 2**27  # characters of one JSON value, which is read whole

_COLOUR = re.compile(r"(?:\x1b|\\u001b|\\x1b|#033)\[[0-9;?]*[ -/]*[@-~]|\x1b\][^\x07\x1b]*(?:\x07|\x1b\\)")
_LINK = re.compile(r"\[([^\[\]]{1,400})\]\(https?://[^\s()]{0,400}\)")  # in text copied from Colab
# A whole traceback on one line, as JSON, `repr` and syslog write it.
_FLATTENED = re.compile(r'(?:\\n|#012) *File \\*"|File \\"')
_DOCUMENT = re.compile(r'(?m)^\s*(?:\[\s*\{\s*"|\{\s*\n\s*"|\{"(?:events|entries|cells)":)')
_TEXT_KEYS = "log|textpayload|@?message|logentry|logmessage|msg|line|text|content|traceback"
_TEXT_MEMBER = re.compile(rf'(?i)"(?:{_TEXT_KEYS})":\s*("(?:[^"\\\n]|\\.)*+")')


def lines_of(log: BinaryIO) -> Iterator[str]:
    for line in _unwrapped(log):
        line = _COLOUR.sub("", line) if "[" in line or "\x1b" in line else line
        line = line.replace("\xa0", " ")  # in text copied from a web page
        line = _LINK.sub(r"\1", line) if "](" in line else line
        if "File " in line and _FLATTENED.search(line):
            yield from re.split(r"\\n|#012", line.rstrip().replace('\\"', '"').replace("\\'", "'"))
        else:
            yield line.rstrip()


def _unwrapped(log: Any) -> Iterator[str]:
    log = log if hasattr(log, "peek") else io.BufferedReader(log)
    if log.peek(2)[:2] == b"\x1f\x8b":
        log = gzip.GzipFile(fileobj=log)
    is_wide = log.peek(2)[:2] in (b"\xff\xfe", b"\xfe\xff")  # PowerShell redirects as UTF-16
    text = io.TextIOWrapper(log, "utf-16" if is_wide else "utf-8-sig", errors="replace")
    try:
        head = text.read(200)
        if _DOCUMENT.search(head):
            head += text.read(_LARGEST_DOCUMENT)
            if found := _in_json(head):
                yield from found
                return
            yield from _in_broken_json(head)
        start = io.StringIO(head + text.readline(LONGEST_LINE))
        for part in (start, text):
            while line := part.readline(LONGEST_LINE):
                yield from (line.startswith('{"') and (_in_json(line) or _in_broken_json(line))) or [line]
    except EOFError:
        pass  # it is compressed, and was cut short or is still being written
    finally:
        text.detach()


def _in_json(source: str) -> list[str]:
    """Docker and the cloud's log stores keep output in JSON records, and so does a notebook."""
    with suppress(ValueError, RecursionError):
        texts = _texts(json.loads(source), is_text=False)
        return [line[:LONGEST_LINE] for text in texts for line in text.splitlines() or [""]]
    return []


def _in_broken_json(source: str) -> list[str]:
    """An export that was cut short, or pasted with other text round it."""
    return [line for text in _TEXT_MEMBER.findall(source) for line in _in_json(f'{{"log": {text}}}')]


def _texts(value: Any, *, is_text: bool) -> Iterator[str]:
    if isinstance(value, dict):
        for key, member in value.items():
            yield from _texts(member, is_text=bool(re.fullmatch(_TEXT_KEYS, key.lower())))
    elif isinstance(value, list):
        times = [str(item.get("timestamp", "")) for item in value if isinstance(item, dict)]
        is_newest_first = bool(times) and times[0] > times[-1]
        for item in reversed(value) if is_newest_first else value:
            yield from _texts(item, is_text=is_text)
    elif isinstance(value, str) and (is_text or 'File "' in value):
        yield from (value.startswith('{"') and _in_json(value)) or [value]
