"""Comparing two versions of a file, and merging their changes."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from difflib import SequenceMatcher
from itertools import accumulate

from jaxfix.codemods.editing.fix import Declined, Edit, apply_edits


def merged(base: bytes, ours: bytes, theirs: bytes) -> bytes | None:
    """Both sides' changes to the lines of `base`, or None if they touch the same line."""
    try:
        return apply_edits(base, [*differences("", base, ours), *differences("", base, theirs)])
    except Declined:
        return None


def differ_in_layout_only(one: bytes, other: bytes) -> bool:
    try:
        return ast.dump(ast.parse(one)) == ast.dump(ast.parse(other))
    except (SyntaxError, ValueError, RecursionError):
        return False


def differences(
    path: str,
    before: bytes,
    after: bytes,
    split: Callable[[bytes], list[bytes]] = lambda text: text.splitlines(keepends=True),
) -> Iterator[Edit]:
    """Edits of whole lines, or of other pieces, that turn one text into the other."""
    old, new = split(before), split(after)
    starts = [0, *accumulate(map(len, old))]
    for tag, first, end, new_first, new_end in SequenceMatcher(None, old, new).get_opcodes():
        if tag != "equal":
            yield Edit(path, starts[first], starts[end], b"".join(new[new_first:new_end]))
