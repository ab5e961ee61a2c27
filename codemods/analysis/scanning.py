"""Reading a file's bytes closely enough to tell whether parsing it can pay."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from typing import NamedTuple

from jaxfix.codemods.analysis.lexical import word_offsets
from jaxfix.codemods.sources.patterns import BRACKETS, STRING

_PROSE = rb"""^(?:\"\"\"|''')|://|\w \w+ \w"""
_ALIAS_AFTER = re.compile(rb"\s+as\s+(\w+)")
_ON_THE_WAY = re.compile(rb"[ \t(]*[\w.]*")
_LOOK_BACK = 120
_OPERAND = re.compile(rb"[\w.]++(?:%b)?\Z" % BRACKETS)
_SOLE_ARGUMENT = re.compile(rb"[\w.]++(?=\))")  # the commonest, read in one step
_LEADING_NAME = re.compile(rb"[A-Za-z_][\w.]*+(?!\()")
# The value runs to the end of the line, or through the next lines if it ends in an open bracket.
_ASSIGNMENT = re.compile(rb" = (?=([^\n]*+(?:(?<=[(\[{,])\n[^\n]*+){0,20}))")
_TARGET = re.compile(rb"(\w+)(?:: [^=]*)?\Z")
_SHORT_FILE = 4_000  # bytes


class CallText(NamedTuple):
    """A call's arguments as they are written. The keyword `**` stands for a spread mapping."""

    end: int  # of the function's name
    positional: list[bytes]
    keywords: dict[str, bytes]


@cache
def _comments_and_strings() -> re.Pattern[bytes]:
    return re.compile(rb"#[^\r\n]*|" + STRING, re.DOTALL)


@cache
def _tokens() -> re.Pattern[bytes]:
    flat = rb"[(\[][^][(){}'\"#]*+[)\]]|"  # brackets with nothing that needs reading
    return re.compile(
        flat + rb"[][(){},]|\*\*|=+|lambda(?<!\wlambda) [\w, */=.]*:|#[^\r\n]*|" + STRING, re.DOTALL
    )


def without_prose(code: bytes) -> bytes:
    """Without comments, docstrings and sentences. F-strings stay, and strings that may be names or types."""

    def kept(match: re.Match[bytes]) -> bytes:
        text, prefix = match[0], code[max(0, match.start() - 2) : match.start()].lower()
        if text.startswith(b"#"):
            return b""
        return text if b"f" in prefix or b"t" in prefix or not re.search(_PROSE, text) else b'""'

    return _comments_and_strings().sub(kept, code)


@lru_cache(maxsize=64)  # many recipes ask about the same few words
def calls_of(code: bytes, word: str) -> list[CallText]:
    """The calls of anything spelled with a word or an alias of it, direct or through `partial`."""
    words, found = [word], []
    for current in words:
        for start in word_offsets(code, current):
            end = start + len(current.encode())
            following = code[end : end + _LOOK_BACK].lstrip(b" \t\r\n\\)")[:1]
            is_partial = following == b"," and b"artial" in code[max(0, start - _LOOK_BACK) : start]
            if following == b"(" or is_partial:
                found.append(CallText(end, *arguments_from(code, code.index(following, end) + 1)))
            if code[end : end + 1] != b"(" and (alias := _alias(code, start, end)) not in ("", *words):
                words.append(alias)
    return found


def _alias(code: bytes, start: int, end: int) -> str:
    before = code[max(0, start - _LOOK_BACK) : start].replace(b"artial(", b"artial.")
    if after := _ALIAS_AFTER.match(code, end):
        return after[1].decode()
    target, sign, between = before.rpartition(b"=")
    assigned = (
        sign and _ON_THE_WAY.fullmatch(between) and _TARGET.search(target.rpartition(b"\n")[2].rstrip())
    )
    return assigned[1].decode() if assigned else ""


def arguments_from(code: bytes, start: int) -> tuple[list[bytes], dict[str, bytes]]:
    """The texts between the commas, from an offset to the closing bracket: by position, and by keyword."""
    if sole := _SOLE_ARGUMENT.match(code, start):
        return [sole[0]], {}
    positional, keywords, depth, keyword = [], {}, 0, ""
    for match in _tokens().finditer(code, start):
        token = match[0]
        if token in b"([{":
            depth += 1
        elif depth:
            depth -= token in b")]}"
        elif token in b",)]}":
            text = code[start : match.start()].strip()
            if keyword:
                keywords[keyword] = text
            elif text:
                positional.append(text)
            if token != b",":
                break
            start, keyword = match.end(), ""
        elif token == b"=" or token == b"**":
            before = code[start : match.start()].strip()
            if not keyword and (before.decode("latin-1").isidentifier() if token == b"=" else not before):
                start, keyword = match.end(), (before or token).decode("latin-1")
        elif token.startswith(b"#") and not code[start : match.start()].strip():
            start = match.end()
    return positional, keywords


def operand_before(code: bytes, at: int) -> list[bytes]:
    """The dotted name or the call that ends at an offset, if one does."""
    return _OPERAND.findall(code[max(code.rfind(b"\n", 0, at), at - 80, 0) : at])


def may_be_written_as(code: bytes, texts: Iterable[bytes], spelling: re.Pattern[bytes]) -> bool:
    """Whether a pattern is in one of some expressions, or is assigned to the name that one starts with."""
    for text in texts:
        name = _LEADING_NAME.match(text)
        values = _assigned(code).get(name[0].rpartition(b".")[2], ()) if name else ()
        if spelling.search(text) or any(map(spelling.search, values)):
            return True
    return False


def may_hold(code: bytes, texts: Sequence[bytes], spelling: re.Pattern[bytes]) -> bool:
    """The same, but a short file gets the benefit of the doubt, since it costs little to analyse."""
    return bool(texts) and (len(code) < _SHORT_FILE or may_be_written_as(code, texts, spelling))


@lru_cache(maxsize=1)
def _assigned(code: bytes) -> dict[bytes, set[bytes]]:
    """The texts that are assigned, by the last word of each target."""
    found: dict[bytes, set[bytes]] = {}
    for match in _ASSIGNMENT.finditer(code):
        left = code[code.rfind(b"\n", 0, match.start()) + 1 : match.start()].rpartition(b"=")[2]
        targets = left.partition(b":")[0].split(b",")
        values = arguments_from(match[1] + b")", 0)[0] if len(targets) > 1 else [match[1]]
        for target, value in zip(targets, values, strict=False) if len(values) == len(targets) else ():
            found.setdefault(target.partition(b"[")[0].rpartition(b".")[2].strip(), set()).add(value)
    return found
