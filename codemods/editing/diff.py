"""A unified diff that `git apply` turns into exactly the new bytes."""

from __future__ import annotations

import difflib
import os
import re
from collections.abc import Iterator

_CONTEXT = 3
_ESCAPES = {ord(char): f"\\{name}" for char, name in zip('\t\n\r"\\', 'tnr"\\', strict=True)}


def unified_diff(name: str, before: bytes, after: bytes) -> bytes:
    hunks = b"".join(_hunks(_lines(before), _lines(after)))
    return b"--- %b\n+++ %b\n%b" % (_quoted(f"a/{name}"), _quoted(f"b/{name}"), hunks) if hunks else b""


def _lines(data: bytes) -> list[bytes]:
    """Git ends a line at a line feed and nowhere else."""
    return re.findall(rb"[^\n]*\n|[^\n]+", data)


def _hunks(old: list[bytes], new: list[bytes]) -> Iterator[bytes]:
    for group in difflib.SequenceMatcher(None, old, new).get_grouped_opcodes(_CONTEXT):
        yield b"@@ -%b +%b @@\n" % (_range(group[0][1], group[-1][2]), _range(group[0][3], group[-1][4]))
        for tag, old_start, old_end, new_start, new_end in group:
            marked = [(b" " if tag == "equal" else b"-") + line for line in old[old_start:old_end]]
            marked += [] if tag == "equal" else [b"+" + line for line in new[new_start:new_end]]
            for line in marked:
                yield line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n"


def _range(start: int, end: int) -> bytes:
    return b"%d,%d" % (start + (end > start), end - start)


def _quoted(name: str) -> bytes:
    raw = os.fsencode(name.replace(os.sep, "/"))
    if re.search(rb'[\x00-\x1f\x7f"\\]|\xc2[\x80-\x9f]', raw):
        text = "".join(
            _ESCAPES.get(byte) or (chr(byte) if 32 <= byte < 127 else f"\\{byte:03o}") for byte in raw
        )
        return f'"{text}"'.encode()
    return raw + b"\t" * (b" " in raw)
