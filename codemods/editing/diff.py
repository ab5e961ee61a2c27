"""A unified diff that `git apply` turns into exactly the new bytes."""

from __future__ import annotations

import difflib
import os
import re
from collections.abc import Iterator
from io import BytesIO

_CONTEXT = 3
_AGREED, _LONGEST_STRETCH = 5, 300  # lines
_ESCAPES = {ord(char): f"\\{name}" for char, name in zip('\t\n\r"\\', 'tnr"\\', strict=True)}


def unified_diff(name: str, before: bytes, after: bytes) -> bytes:
    hunks = b"".join(_hunks(list(BytesIO(before)), list(BytesIO(after))))  # git ends lines only at \n
    return b"--- %b\n+++ %b\n%b" % (_quoted(f"a/{name}"), _quoted(f"b/{name}"), hunks) if hunks else b""


class _Matcher(difflib.SequenceMatcher[bytes]):
    """Leaves only short stretches to difflib, which is slow on lines that repeat, as a notebook's do."""

    def __init__(self, old: list[bytes], new: list[bytes]) -> None:
        super().__init__(a=[], b=[])
        self.old, self.new = old, new

    def get_matching_blocks(self) -> list[difflib.Match]:
        old, new, blocks, i, j = self.old, self.new, [], 0, 0
        while i < len(old) and j < len(new):
            start = i
            while i < len(old) and j < len(new) and old[i] == new[j]:
                i, j = i + 1, j + 1
            blocks += [difflib.Match(start, j - (i - start), i - start)] * (i > start)
            k, m = self._next_match(i, j)
            if min(k - i, m - j) < _LONGEST_STRETCH:
                found = difflib.SequenceMatcher(None, old[i:k], new[j:m]).get_matching_blocks()
                blocks += [difflib.Match(i + a, j + b, size) for a, b, size in found[:-1]]
            i, j = k, m
        return [*blocks, difflib.Match(len(old), len(new), 0)]

    def _next_match(self, i: int, j: int) -> tuple[int, int]:
        """The nearest place from which both sides agree for some lines."""
        in_old, in_new = dict[bytes, int](), dict[bytes, int]()
        for step in range(max(len(self.old) - i, len(self.new) - j)):
            old, new = (
                b"".join(lines[at + step : at + step + _AGREED])
                for lines, at in ((self.old, i), (self.new, j))
            )
            in_old.setdefault(old, i + step)
            in_new.setdefault(new, j + step)
            for text in (old, new):
                if text and text in in_old and text in in_new:
                    return in_old[text], in_new[text]
        return len(self.old), len(self.new)


def _hunks(old: list[bytes], new: list[bytes]) -> Iterator[bytes]:
    for group in _Matcher(old, new).get_grouped_opcodes(_CONTEXT):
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
