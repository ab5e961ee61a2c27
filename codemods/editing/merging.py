"""Carrying someone else's edits to a file over to another version of it."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import accumulate

from jaxfix.codemods.editing.fix import Declined, Edit, apply_edits


def merged(base: bytes, ours: bytes, theirs: bytes) -> bytes | None:
    """Both sides' changes to the lines of `base`, or None if they touch the same line."""
    try:
        return apply_edits(base, [*_line_edits(base, ours), *_line_edits(base, theirs)])
    except Declined:
        return None


def differ_in_layout_only(one: bytes, other: bytes) -> bool:
    try:
        return ast.dump(ast.parse(one)) == ast.dump(ast.parse(other))
    except (SyntaxError, ValueError, RecursionError):
        return False


def _line_edits(before: bytes, after: bytes) -> Iterator[Edit]:
    old, new = before.splitlines(keepends=True), after.splitlines(keepends=True)
    starts = [0, *accumulate(map(len, old))]
    for tag, first, end, new_first, new_end in SequenceMatcher(None, old, new).get_opcodes():
        if tag != "equal":
            yield Edit("", starts[first], starts[end], b"".join(new[new_first:new_end]))
