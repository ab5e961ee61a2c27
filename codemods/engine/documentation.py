"""Which files have examples to fix under --docs, and which look stale without it."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from contextlib import suppress

from jaxfix.codemods.checking.finding import Finding
from jaxfix.codemods.sources.document import Document, decode, is_notebook, is_page, is_plain_text, read_bytes
from jaxfix.codemods.sources.errors import SourceError
from jaxfix.codemods.sources.patterns import CELL_MARK

_HISTORY = re.compile(r"(?i)change|history|news|release|migrat|upgrad")  # pages that show old code on purpose


def is_manual(path: str) -> bool:
    return is_page(path) and not _HISTORY.match(os.path.basename(path))


def examples_of(path: str, given: Document | None = None) -> Document | None:
    """The file with its examples as code. None if it has none, or cannot be read."""
    with suppress(SourceError):
        if not (is_plain_text(path) or is_notebook(path)):
            from jaxfix.codemods.sources.examples import with_examples

            return with_examples(given or decode(path, read_bytes(path)))
    return None


def _holds(path: str, pattern: re.Pattern[bytes]) -> bool:
    with suppress(SourceError):
        return bool(pattern.search(read_bytes(path)))
    return False


def stale_examples(findings: Iterable[Finding], pages: Iterable[str]) -> list[str]:
    """The pages, and the doctests of files with findings, that spell a dotted name as a finding does."""
    places = [finding.place for finding in findings if not is_page(finding.place.path)]
    starts = (re.match(r"\w+(\.\w+)+$", p.source_line[p.column - 1 :][: p.width]) for p in places)
    if not (names := {found[0].encode() for found in starts if found}):
        return []
    spelled = b"|".join(map(re.escape, names))
    use, prompted = re.compile(rb"(?:%b)\b" % spelled), re.compile(rb">>> .*(?:%b)" % spelled)
    documents = filter(None, (examples_of(path) for path in pages if _holds(path, use)))
    modules = {place.path for place in places if not is_notebook(place.path)}
    return sorted(
        [found.path for found in documents if use.search(found.code, found.code.find(CELL_MARK))]
        + [path for path in modules if _holds(path, prompted)]
    )
