"""Breaking a line that a fix has made too long, where Black would: at its last bracket, then at commas."""

from __future__ import annotations

import re
from collections.abc import Iterator

from jaxfix.codemods.analysis.module import Module
from jaxfix.codemods.editing.fix import Edit
from jaxfix.codemods.sources.masking import Token, tokens

PRAGMA = re.compile(rb"#.*\b(?:noqa|type:|pylint:|pyright:|pytype:|fmt:|isort:|pragma:|jaxfix:)")
_DEPTH = {b"(": 1, b"[": 1, b"{": 1, b")": -1, b"]": -1, b"}": -1}


def line_breaks(module: Module, line: int, limit: int) -> list[Edit]:
    """None for a line that a tool's comment speaks of, or that a string or a magic runs through."""
    start, end = module.line_starts[line - 1 : line + 1]
    statement = module.statement_at(line)
    if statement is None or any(start <= at < end for at, _ in module.hidden):
        return []
    found = [
        t
        for t in tokens(module.code, module.lines_span(statement)[0], end)
        if t.kind not in ("blank", "newline")
    ]
    own = [token for token in found if token.end > start]
    if (
        not own
        or own[0].start < start
        or own[-1].end >= end + 1
        or PRAGMA.search(module.code, own[-1].end, end)
    ):
        return []
    is_inside = sum(_DEPTH.get(token.text, 0) for token in found[: -len(own)]) > 0
    return list(_Breaker(module, limit).breaks(own, module.code[start : own[0].start].decode(), is_inside))


class _Breaker:
    def __init__(self, module: Module, limit: int) -> None:
        self.module, self.limit = module, limit
        self.step = "\t" if module.indent_unit == "\t" else "    "

    def fits(self, row: list[Token], indent: str) -> bool:
        return (
            len((indent + self.module.code[row[0].start : row[-1].end].decode()).expandtabs(4)) <= self.limit
        )

    def gap(self, start: int, end: int, indent: str, before: str = "", after: str = "") -> Edit:
        return Edit(self.module.path, start, end, (before + self.module.newline + indent + after).encode())

    def breaks(self, row: list[Token], indent: str, is_inside: bool) -> Iterator[Edit]:
        if self.fits(row, indent):
            return
        words, inner = [token.text for token in row], indent + self.step
        if is_inside and len(items := _items(row)) > 1:
            for item, following in zip(items, [*items[1:], None], strict=True):
                yield from self.breaks(item, indent, True)
                yield from [self.gap(item[-1].end, following[0].start, indent)] if following else ()
        elif words[0] == b"from" and b"import" in words and not {b"(", b";", b"*"} & set(words):
            names = row[words.index(b"import") + 1 :]
            yield self.gap(names[0].start, names[0].start, inner, before="(")
            yield from (
                self.gap(i[-1].end, names[names.index(i[-1]) + 1].start, inner) for i in _items(names)[:-1]
            )
            yield self.gap(row[-1].end, row[-1].end, indent, before=",", after=")")
        elif pairs := [pair for pair in _bracket_pairs(row) if self.fits(row[: pair[0] + 1], indent)]:
            first, last = pairs[0] if b"def" in words[:2] else pairs[-1]
            body = row[first + 1 : last]
            is_exploded = not self.fits(body, inner) and (len(_items(body)) > 1 or b"def" in words[:2])
            yield self.gap(row[first].end, body[0].start, inner)
            yield from self.breaks(body, inner, True)
            yield self.gap(
                body[-1].end, row[last].start, indent, "," * (is_exploded and body[-1].text != b",")
            )
            yield from self.breaks(row[last:], indent, False)


def _bracket_pairs(row: list[Token]) -> list[tuple[int, int]]:
    """The outermost pairs that open and close in a row and hold something."""
    pairs: list[tuple[int, int]] = []
    opened: list[int] = []
    for index, token in enumerate(row):
        if _DEPTH.get(token.text) == 1:
            opened.append(index)
        elif token.text in _DEPTH and opened and (first := opened.pop()) < index - 1:
            pairs = [*(pair for pair in pairs if pair[0] < first), (first, index)]
    return pairs


def _items(row: list[Token]) -> list[list[Token]]:
    """A row cut after each of its own commas. Those of a lambda or a comprehension separate no items."""
    items: list[list[Token]] = [[]]
    depth, is_in_lambda = 0, False
    for token in row:
        items[-1].append(token)
        depth += _DEPTH.get(token.text, 0)
        if depth < 0 or (depth == 0 and token.text == b"for"):
            return [row]
        if depth == 0 and token.text in (b"lambda", b":"):
            is_in_lambda = token.text == b"lambda"
        elif depth == 0 and token.text == b"," and not is_in_lambda:
            items.append([])
    return [item for item in items if item]
