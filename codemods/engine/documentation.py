"""Which files have examples to fix under --docs, and which look stale without it."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable
from contextlib import suppress

from jaxfix.codemods.checking.finding import Finding
from jaxfix.codemods.sources import discovery
from jaxfix.codemods.sources.document import Document, decode, is_page, is_plain_text, read_bytes
from jaxfix.codemods.sources.errors import SourceError
from jaxfix.codemods.sources.patterns import CELL_MARK

_HISTORY = re.compile(r"(?i)change|history|news|release|migrat|upgrad")  # pages that show old code on purpose


def is_manual(path: str) -> bool:
    return is_page(path) and not _HISTORY.match(os.path.basename(path))


def examples_of(
    path: str, given: Document | None = None, containing: Iterable[bytes] = (b"",)
) -> Document | None:
    """The file with its examples as code. None if it has none, or none of some texts, or cannot be read."""
    with suppress(SourceError):
        document = given or decode(path, read_bytes(path))
        if not is_plain_text(path) and any(text in document.code for text in containing):
            from jaxfix.codemods.sources.examples import with_examples

            return with_examples(document)
    return None


def stale_examples(
    findings: Iterable[Finding], folders: Iterable[str], is_excluded: Callable[[str], bool]
) -> list[str]:
    """The pages, and the files with findings, whose examples spell a dotted name as a finding does."""
    places = [finding.place for finding in findings if not is_page(finding.place.path)]
    starts = (re.match(r"\w+(\.\w+)+$", p.source_line[p.column - 1 :][: p.width]) for p in places)
    if not (names := {found[0].encode() for found in starts if found}):
        return []
    use = re.compile(rb"(?<![\w.])(?:%b)\b" % b"|".join(map(re.escape, names)))
    pages = (path for top in folders for path in discovery.walk(top, is_excluded, is_wanted=is_manual))
    paths = {*pages, *(place.path for place in places)}
    documents = filter(None, (examples_of(path, containing=names) for path in sorted(paths)))
    return [found.path for found in documents if use.search(found.code, found.code.find(CELL_MARK))]
