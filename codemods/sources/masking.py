"""Covering what the host's parser cannot read with text of the same length, so that offsets stay true.

Covered: type parameters and `type` statements (3.12, 3.13), f-strings that nest their quotes (3.12),
t-strings and `except A, B` (3.14), and IPython's own lines.
"""

from __future__ import annotations

import ast
import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

from jaxfix.codemods.sources.parsing import Span
from jaxfix.codemods.sources.patterns import CELL_MARK, STRING

_TOKEN = re.compile(
    rb"(?P<string>(?i:[rbuft]{0,2})(?:'''|\"\"\"|'|\"))|(?P<word>[\w\x80-\xff]+)"
    rb"|(?P<blank>[ \t\f]+|\\(?:\r\n?|\n)|\#[^\r\n]*)|(?P<newline>\r\n?|\n)|(?P<mark>!=|.)",
    re.DOTALL,
)
_PLAIN_STRING = re.compile(STRING, re.DOTALL)
_MAGIC = re.compile(
    rb"[ \t]*(?P<line>[%!?]|[\w.*()\[\]]+\?\??[ \t]*\r?$"
    rb"|(?:pip|conda|mamba|uv)[ \t]+(?:install|uninstall|pip|add)\b"
    rb"|(?:pip|conda|cd|ls|pwd|mkdir|cat|rm|cp|mv)[ \t]+[\w/~.-][^=(\n]*$)"
    rb"|(?:[\w.,:() \t]|\[[^\]=\n]*\])++=[ \t]*(?P<value>[%!])",
    re.MULTILINE,
)
_TIMER = re.compile(rb"%(?:time|%?timeit(?:[ \t]+-(?:[nrp][ \t]*\d+|[tcqo]\b))*)[ \t]+")
_INDENTED_CELL = re.compile(rb"(?m)^%b\d+[ a-z]*(?=\n(?:[ \t]*\r?\n)*+[ \t]+[^#\s])" % CELL_MARK)
_REST_OF_LINE = re.compile(rb"(?:\\\r?\n|[^\r\n])*")
_OPENING, _CLOSING = (b"(", b"[", b"{"), (b")", b"]", b"}")


class Token(NamedTuple):
    kind: str
    text: bytes
    start: int
    end: int
    fields: tuple[Span, ...] | None = None  # the expressions of an f-string or t-string


class Masked(NamedTuple):
    code: bytes
    strings: frozenset[int]  # where a list display stands in for an f-string
    bounds: tuple[Span, ...]  # covered expressions: the bounds and defaults of type parameters


def _token_at(code: bytes, position: int) -> Token:
    match = _TOKEN.match(code, position)
    if not match:
        return Token("end", b"", position, position)
    if match.lastgroup != "string":
        return Token(match.lastgroup or "", match[0], position, match.end())
    prefix = match[0].rstrip(b"'\"").lower()
    fields: list[Span] | None = [] if b"f" in prefix or b"t" in prefix else None
    quote = match[0][len(prefix) :]
    plain = _PLAIN_STRING.match(code, position + len(prefix)) if fields is None else None
    end = plain.end() if plain else _string_end(code, match.end(), quote, fields, b"r" in prefix)
    is_closed = code.endswith(quote, match.end(), end)  # if not, it stays for the parser to refuse
    return Token(
        "string", match[0], position, end, tuple(fields) if fields is not None and is_closed else None
    )


def _string_end(code: bytes, position: int, quote: bytes, fields: list[Span] | None, raw: bool) -> int:
    while position < len(code) and not code.startswith(quote, position):
        pair = code[position : position + 2]
        if len(quote) == 1 and pair[:1] in b"\r\n":
            return position
        if fields is not None and not raw and code.startswith(b"\\N{", position):
            position = code.find(b"}", position) + 1 or len(code)
        elif pair[:1] == b"\\" and pair != b"\\{":
            position += 3 if code.startswith(b"\\\r\n", position) else 2
        elif fields is not None and pair[:1] == b"{":
            position = position + 2 if pair == b"{{" else _field_end(code, position + 1, fields)
        else:
            position += 1
    return min(position + len(quote), len(code))


def _field_end(code: bytes, start: int, fields: list[Span]) -> int:
    depth, end, token = 0, start, _token_at(code, start)
    while token.kind != "end" and (depth or token.text not in (b"}", b"!", b":")):
        depth += (token.text in _OPENING) - (token.text in _CLOSING)
        if token.kind not in ("blank", "newline") and token.text != b"=":
            end = token.end
        token = _token_at(code, token.end)
    fields.append((start, end))
    position = token.start
    while position < len(code) and code[position] != ord("}"):
        position = _field_end(code, position + 1, fields) if code[position] == ord("{") else position + 1
    return position + 1


def tokens(code: bytes, start: int = 0, end: int | None = None) -> Iterator[Token]:
    """Strings, words, marks, and the newlines that end a statement."""
    depth = 0
    while start < (len(code) if end is None else end):
        token = _token_at(code, start)
        start = token.end
        depth += (token.text in _OPENING) - (token.text in _CLOSING)
        if token.kind != "blank" and not (token.kind == "newline" and depth > 0):
            yield token


def _blank(out: bytearray, start: int, end: int) -> None:
    out[start:end] = re.sub(rb"[^\r\n]", b" ", out[start:end])


def mask_new_syntax(code: bytes) -> Masked:
    out, strings, bounds = bytearray(code), set[int](), list[Span]()
    stream = [*tokens(code), *[Token("end", b"", 0, 0)] * 3]
    _mask_strings(code, out, stream, strings)
    for index, token in enumerate(stream):
        if token.text not in (b"type", b"def", b"class", b"except"):
            continue
        starts_statement = index == 0 or stream[index - 1].text[:1] in b"\r\n;:"
        is_alias = token.text == b"type" and starts_statement and stream[index + 1].kind == "word"
        if (is_alias or token.text in (b"def", b"class")) and stream[index + 2].text == b"[":
            _mask_type_parameters(stream, index, out, bounds)
        if is_alias and stream[index + 2].text in (b"[", b"="):
            name = stream[index + 1]
            out[token.start : name.end] = name.text.ljust(name.end - token.start)
        if token.text == b"except":
            for comma in _top_level(stream, index + 1, b":"):
                if comma.text == b",":
                    out[comma.start] = ord("|")
    return Masked(bytes(out), frozenset(strings), tuple(bounds))


def _mask_strings(code: bytes, out: bytearray, stream: Iterable[Token], strings: set[int]) -> None:
    """Turn each run of adjacent literals that has an f-string in it into a list of its expressions."""
    run: list[Token] = []
    for token in [*stream, Token("end", b"", 0, 0)]:
        if token.kind == "string":
            run.append(token)
            continue
        if run and any(literal.fields is not None for literal in run):
            _blank(out, run[0].start, run[-1].end)
            out[run[0].start], out[run[-1].end - 1] = b"[]"
            strings.add(run[0].start)
            for first, last in (field for literal in run for field in literal.fields or ()):
                out[first : last + 1] = (code[first:last] + b",")[: len(out) - first]
                _mask_strings(code, out, tokens(code, first, last), strings)
                # The line break stays, so the comma moves on.
                if code[last : last + 1] in (b"\r", b"\n") and (gap := out.find(b" ", last)) >= 0:
                    out[last], out[gap] = code[last], ord(",")
        run = []


def _top_level(stream: list[Token], index: int, closer: bytes) -> Iterator[Token]:
    """The tokens outside brackets from `index` up to and including `closer`."""
    depth = 0
    while stream[index].kind not in ("end", "newline"):
        token = stream[index]
        if depth == 0:
            yield token
            if token.text == closer:
                return
        depth += (token.text in _OPENING) - (token.text in _CLOSING)
        index += 1


def _mask_type_parameters(stream: list[Token], index: int, out: bytearray, bounds: list[Span]) -> None:
    opening = stream[index + 2]
    marks = [token for token in _top_level(stream, index + 3, b"]") if token.text in (b",", b":", b"=", b"]")]
    if not marks:
        return
    bounds += [(a.end, b.start) for a, b in pairwise(marks) if a.text != b","]
    closing = marks[-1]
    following = stream[stream.index(closing, index) + 1]
    _blank(out, opening.start, closing.end)
    if following.text == b"(":
        out[opening.start], out[following.start] = b"( "
    elif stream[index].text == b"class":
        out[opening.start], out[closing.start] = b"()"
    elif re.search(rb"[\r\n]", out[opening.start : closing.start]):
        out[opening.start], out[closing.start] = b"[]"
        out[out.index(b" ", opening.start)] = ord("0")


def _cover_for(magic: bytes, *, is_statement: bool) -> bytes:
    """What replaces a magic. After `%time` or `%timeit` the Python stays, as the end of one statement."""
    if timer := _TIMER.match(magic):
        with suppress(SyntaxError, ValueError, RecursionError, MemoryError), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            match ast.parse(magic[timer.end() :]).body:
                case [ast.Expr()]:
                    return (b"0," if is_statement else b"").ljust(timer.end())
                case [ast.Assign()] if not magic.startswith(b"%timeit"):  # which keeps no variable
                    return b"_=".ljust(timer.end())
    return b"0" + re.sub(rb"[^\r\n]", b" ", magic[1:])


def mask_magics(code: bytes) -> tuple[bytes, list[Span]]:
    """Cover IPython's magics, shell escapes and help requests. Also returns the spans covered."""
    out, covered = bytearray(code), []
    for mark in _INDENTED_CELL.finditer(code):  # IPython takes a cell's common indentation off
        out[mark.start() : mark.end()] = b"if 1:".ljust(len(mark[0]))
        covered.append(mark.span())
    position, depth, starts_statement = 0, 0, True
    while position < len(code):
        magic = _MAGIC.match(code, position) if starts_statement else None
        if magic and (rest := _REST_OF_LINE.match(code, magic.start(magic.lastgroup or 0))):
            start, position = rest.span()
            cover = _cover_for(rest[0], is_statement=bool(magic["line"]))
            out[start : start + len(cover)] = cover
            covered.append((start, start + len(cover)))
        token = _token_at(code, position)
        depth = max(0, depth + (token.text in _OPENING) - (token.text in _CLOSING))
        position, starts_statement = token.end, token.kind == "newline" and not depth
    return bytes(out), covered
