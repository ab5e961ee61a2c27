"""Diffs for `git apply`, and the same diffs coloured for a person."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterable, Iterator
from itertools import groupby

from jaxfix.cli.terminal import Output
from jaxfix.codemods.editing.diff import unified_diff
from jaxfix.codemods.engine.outcome import Outcome
from jaxfix.codemods.engine.pipeline import Change
from jaxfix.codemods.sources.discovery import relative_path
from jaxfix.codemods.sources.patterns import CELL_MARK

_LONGEST_MARKED = 4000  # comparing words is quadratic
_COLOURS = {"-": "red", "+": "green", "@": "cyan"}


def patch_of(outcome: Outcome) -> bytes:
    changes = outcome.changes.values()
    return b"".join(
        unified_diff(relative_path(old.path, outcome.top), old.raw, new.raw) for old, new in changes
    )


def show_changes(output: Output, changes: Iterable[Change], top: str = ".") -> None:
    """A notebook is shown as its code, and not as JSON."""
    for old, new in changes:
        texts = (document.code if document.prose is None else document.raw for document in (old, new))
        patch = unified_diff(relative_path(old.path, top), *texts).decode(errors="replace")
        lines = [
            line.removesuffix("\r").replace(CELL_MARK.decode(), "# cell ") for line in patch.split("\n")[:-1]
        ]
        for header in lines[:2]:
            output.line(output.styled(header, bold=True))
        for line in _coloured(output, lines[2:]):
            output.line(line)


def _coloured(output: Output, lines: list[str]) -> Iterator[str]:
    for is_change, group in groupby(lines, key=lambda line: line[:1] in "-+"):
        run = list(group)
        if is_change:
            old, new = ([line for line in run if line.startswith(sign)] for sign in "-+")
            yield from _marked(output, old, new, "red")
            yield from _marked(output, new, old, "green")
        else:
            yield from (output.styled(line, _COLOURS.get(line[:1])) for line in run)


def _marked(output: Output, lines: list[str], others: list[str], colour: str) -> Iterator[str]:
    """Lines with the words that the other side lacks in reverse video."""
    words, theirs = _words(lines), _words(others)
    shared = set(range(len(words)))
    if theirs and len(words) + len(theirs) < _LONGEST_MARKED:
        blocks = difflib.SequenceMatcher(None, words, theirs, autojunk=False).get_matching_blocks()
        shared = {index for start, _, size in blocks for index in range(start, start + size)}
    position = 0
    for line in lines:
        end = words.index("\n", position)
        pieces = groupby(range(position, end), key=lambda index: index not in shared)
        texts = [("".join(words[index] for index in indices), is_new) for is_new, indices in pieces]
        styled = (
            output.styled(text, colour, reverse=is_new and not text.isspace()) for text, is_new in texts
        )
        yield output.styled(line[0], colour) + "".join(styled)
        position = end + 1


def _words(lines: list[str]) -> list[str]:
    return [word for line in lines for word in (*re.findall(r"\w+|\s+|.", line[1:]), "\n")]
