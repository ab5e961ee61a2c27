"""Reading a file's bytes closely enough to tell whether parsing it can pay."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from jaxfix.codemods.analysis.lexical import word_offsets
from jaxfix.codemods.sources.patterns import STRING

_PROSE = rb"""^(?:\"\"\"|''')|://|\w \w+ \w"""
_ALIAS_AFTER = re.compile(rb"\s+as\s+(\w+)")
_ALIAS_BEFORE = re.compile(rb"(\w+)(?:[ \t]*:[^=\r\n]*)?[ \t]*=[ \t(]*[\w.]*$")
_LOOK_BACK = 120


class Shape(NamedTuple):
    """A call's arguments. The keyword `**` stands for a spread mapping."""

    positional: int
    keywords: list[str]


@cache
def _comments_and_strings() -> re.Pattern[bytes]:
    return re.compile(rb"#[^\r\n]*|" + STRING, re.DOTALL)


@cache
def _tokens() -> re.Pattern[bytes]:
    flat = rb"[(\[][^][(){}'\"#]*+[)\]]|"  # brackets with nothing that needs reading
    return re.compile(
        flat + rb"[][(){},]|\*\*|=+|lambda(?<!\wlambda) [\w, *]*:|#[^\r\n]*|" + STRING, re.DOTALL
    )


def without_prose(code: bytes) -> bytes:
    """Without comments, docstrings and sentences. F-strings stay, and strings that may be names or types."""

    def kept(match: re.Match[bytes]) -> bytes:
        text, prefix = match[0], code[max(0, match.start() - 2) : match.start()].lower()
        if text.startswith(b"#"):
            return b""
        return text if b"f" in prefix or b"t" in prefix or not re.search(_PROSE, text) else b'""'

    return _comments_and_strings().sub(kept, code)


def call_shapes(code: bytes, word: str) -> Iterator[Shape]:
    """The calls of anything spelled with a word or an alias of it, direct or through `partial`."""
    words = [word]
    for current in words:
        for start in word_offsets(code, current):
            end = start + len(current.encode())
            following = code[end : end + _LOOK_BACK].lstrip(b" \t\r\n\\)")[:1]
            if following == b"(":
                yield _shape(code, code.index(b"(", end) + 1)
            elif following == b"," and b"artial" in code[max(0, start - _LOOK_BACK) : start]:
                yield _shape(code, code.index(b",", end) + 1)
            if following != b"(" or code[end : end + 1] != b"(":
                before = code[max(0, start - _LOOK_BACK) : start].replace(b"artial(", b"artial.")
                alias = _ALIAS_AFTER.match(code, end) or (b"=" in before and _ALIAS_BEFORE.search(before))
                if alias and (name := alias[1].decode()) not in words:
                    words.append(name)


def _shape(code: bytes, start: int) -> Shape:
    positional, keywords, depth, is_named = 0, [], 0, False
    for match in _tokens().finditer(code, start):
        token = match[0]
        if token in b"([{":
            depth += 1
        elif depth:
            depth -= token in b")]}"
        elif token in (b",", b")"):
            positional += not is_named and bool(code[start : match.start()].strip())
            if token == b")":
                break
            start, is_named = match.end(), False
        elif token == b"=" or token == b"**":
            before = code[start : match.start()].strip()
            if before.isascii() and (before.decode().isidentifier() if token == b"=" else not before):
                keywords.append((before or token).decode())
                is_named = True
        elif token.startswith(b"#") and not code[start : match.start()].strip():
            start = match.end()
    return Shape(positional, keywords)
