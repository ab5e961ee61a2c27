"""A fix as plain data: byte edits and import changes, applied whole or not at all."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from jaxfix.codemods.analysis.versions import Version

Grade = Literal["safe", "unsafe"]


class Declined(Exception):
    """No right rewrite can be made.

    The message says why, as a clause that can follow a colon. `reason` is a stable code for the same.
    """

    def __init__(self, message: str, reason: str) -> None:
        super().__init__(message, reason)
        self.message, self.reason = message, reason

    def __str__(self) -> str:
        return self.message


class Edit(NamedTuple):
    path: str
    start: int
    end: int
    text: bytes


class ImportChange(NamedTuple):
    """`from module import name as alias`, or `import module as alias`, to add or drop at an offset."""

    path: str
    at: int
    module: str
    name: str = ""
    alias: str = ""
    drop: bool = False

    @property
    def bound(self) -> str:
        return self.alias or self.name or self.module.partition(".")[0]

    @property
    def value(self) -> str:
        """What `bound` stands for."""
        return f"{self.module}.{self.name}" if self.name else self.module if self.alias else self.bound

    @property
    def clause(self) -> str:
        return (self.name or self.module) + (f" as {self.alias}" if self.alias else "")

    @property
    def statement(self) -> str:
        return f"from {self.module} import {self.clause}" if self.name else f"import {self.clause}"


class Fix(NamedTuple):
    grade: Grade
    edits: tuple[Edit, ...]
    imports: tuple[ImportChange, ...] = ()
    claims: tuple[Edit, ...] = ()  # spans that it relies on, which no other fix may edit in the same pass
    needs: Version | None = None  # the oldest JAX on which the result runs, where that is a new demand
    basis: tuple[tuple[str, int], ...] = ()  # each file's path, and the hash of the code that it was made for
    is_observed: bool = False  # it rests on facts: a rerun that proves it makes it safe
    next_tries: tuple[tuple[str, Fix], ...] = ()  # if a rerun disproves it: each with its finding's message
    line_length: int | None = None  # a line that it pushes past this is wrapped
    indent_width: int | None = None

    def observed(self, *next_tries: tuple[str, Fix]) -> Fix:
        """Unsafe until a rerun proves it. Not for a fix with a risk that no rerun could rule out."""
        return self._replace(grade="unsafe", is_observed=True, next_tries=next_tries)

    @property
    def paths(self) -> list[str]:
        return sorted({edit.path for edit in self.edits} | {change.path for change in self.imports})


def overlap(one: Edit, other: Edit) -> bool:
    """Two insertions at one place overlap too, since their order would be a guess."""
    if one.start == one.end and other.start == other.end:
        return one.start == other.start
    return one.start < other.end and other.start < one.end


def apply_edits(code: bytes, edits: Iterable[Edit]) -> bytes:
    pieces, position = [], 0
    for edit in sorted(set(edits)):
        if edit.start < position:
            raise Declined("two of its edits overlap", reason="overlapping-edits")
        pieces += [code[position : edit.start], edit.text]
        position = edit.end
    return b"".join([*pieces, code[position:]])


def offset_after(offset: int, edits: Sequence[Edit]) -> int:
    """Where an offset stands once sorted edits are applied. One inside an edit goes to that edit's start."""
    moved = offset
    for edit in edits:
        if edit.end > offset:
            return moved - max(0, offset - edit.start)
        moved += len(edit.text) - (edit.end - edit.start)
    return moved


def offset_before(offset: int, edits: Sequence[Edit]) -> int:
    """The inverse of `offset_after`."""
    for edit in edits:
        if offset < edit.start + len(edit.text):
            return min(offset, edit.start)
        offset -= len(edit.text) - (edit.end - edit.start)
    return offset
