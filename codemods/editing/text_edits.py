"""A fix as replacements in the text of its files, for editors and other programs to apply."""

from __future__ import annotations

import difflib
import re
from binascii import crc32
from collections.abc import Iterator
from io import StringIO
from itertools import takewhile
from operator import eq
from typing import NamedTuple

from jaxfix.codemods.analysis.lexical import words_in
from jaxfix.codemods.analysis.project import Project
from jaxfix.codemods.editing.applying import apply_fixes
from jaxfix.codemods.editing.fix import Declined, Edit, Fix, apply_edits
from jaxfix.codemods.editing.layout import WIDEST
from jaxfix.codemods.editing.wrapping import DEPTH
from jaxfix.codemods.sources.document import Document
from jaxfix.codemods.sources.errors import SourceError

_WORD = re.compile(r"\w+|\r\n|.", re.DOTALL)


class TextEdit(NamedTuple):
    path: str
    line: int  # from 1, in the file: for a notebook, in its JSON
    column: int  # from 1, in characters
    end_line: int
    end_column: int  # just after the last character
    text: str


def text_edits(project: Project, fix: Fix) -> list[TextEdit]:
    """What the fix alone would change, imports included. Nothing if it was made for other code."""
    try:
        if any(crc32(project.code(path)) != known for path, known in fix.basis if path in fix.paths):
            return []
        results = _results(project, fix)
    except (Declined, SourceError, RecursionError):
        return []
    return [edit for after in results for edit in _differences(project.document(after.path), after)]


def _results(project: Project, fix: Fix) -> list[Document]:
    """A file may have thousands of findings, so it is parsed again only if more than the edits may change."""
    results = []
    for document in map(project.document, fix.paths):
        edits = [edit for edit in fix.edits if edit.path == document.path]
        lost = words_in(b" ".join(document.code[edit.start : edit.end] for edit in edits))
        lost -= words_in(b" ".join(edit.text for edit in edits))
        has_import = fix.imports or any(entry.bound in lost for entry in project.imports(document.path))
        if has_import or any(_may_be_touched_up(document.code, edit, fix) for edit in edits):
            return [file.after for file in apply_fixes(project, [fix]).values()]
        results.append(document.with_code(apply_edits(document.code, edits)))
    return results


def _may_be_touched_up(code: bytes, edit: Edit, fix: Fix) -> bool:
    """Unless it leaves one short line with closed brackets, and writes no class."""
    before = code[code.rfind(b"\n", 0, edit.start) + 1 : edit.start]
    line = before + edit.text + code[edit.end : code.find(b"\n", edit.end) + 1 or None]
    is_open = sum(DEPTH.get(bytes([byte]), 0) for byte in line) != 0
    return is_open or len(line) > (fix.line_length or WIDEST) or not edit.text.islower()


def _differences(before: Document, after: Document) -> Iterator[TextEdit]:
    old, new = (list(StringIO(d.raw.decode(d.encoding), newline="")) for d in (before, after))
    skipped, old, new = _without_common_ends(old, new)
    for tag, first, last, new_first, new_last in difflib.SequenceMatcher(None, old, new).get_opcodes():
        if tag != "equal":
            words = _WORD.findall("".join(old[first:last]))
            kept, deleted, added = _without_common_ends(
                words, _WORD.findall("".join(new[new_first:new_last]))
            )
            start, end = (
                _end_of(words[:count], skipped + first + 1) for count in (kept, kept + len(deleted))
            )
            yield TextEdit(before.path, *start, *end, "".join(added))


def _without_common_ends(old: list[str], new: list[str]) -> tuple[int, list[str], list[str]]:
    """How many items they start with alike, and what differs."""
    head = _alike(old, new)
    tail = _alike(old[head:][::-1], new[head:][::-1])
    return head, old[head : len(old) - tail], new[head : len(new) - tail]


def _alike(old: list[str], new: list[str]) -> int:
    return sum(takewhile(bool, map(eq, old, new)))


def _end_of(words: list[str], line: int) -> tuple[int, int]:
    lines = re.split(r"\r\n?|\n", "".join(words))
    return line + len(lines) - 1, len(lines[-1]) + 1
