"""Passing the files that were changed through the user's formatter."""

from __future__ import annotations

import ast
import os
import re
import subprocess

from jaxfix.codemods.analysis.lexical import word_offsets
from jaxfix.codemods.checking.finding import Finding, Place, place_in
from jaxfix.codemods.engine.outcome import Outcome
from jaxfix.codemods.engine.pipeline import Change
from jaxfix.codemods.sources.document import Document, decode, is_notebook, is_page, is_plain_text
from jaxfix.codemods.sources.errors import SourceError
from jaxfix.codemods.sources.parsing import line_starts, parse

TIMEOUT = 120  # seconds for one file
_WORD = re.compile(rb"(?<!\w)[A-Za-z_]\w*")


def formatted(outcome: Outcome, command: str, *, is_written: bool) -> tuple[Outcome, dict[str, str]]:
    """Also returns the cause for each file that the formatter failed on, which keeps its fixes."""
    steps: dict[str, Change] = {}
    failures: dict[str, str] = {}
    for path, change in outcome.changes.items():
        try:
            if not (is_notebook(path) or is_page(path) or is_plain_text(path)):
                steps[path] = Change(change.after, _format(command, change.after))
        except SourceError as error:
            failures[path] = str(error)
    changes = {path: Change(outcome.changes[path].before, step.after) for path, step in steps.items()}
    moved = {_moved(finding, steps) if is_written else finding: finding for finding in outcome.remaining}
    return outcome._replace(
        changes=outcome.changes | changes,
        remaining=list(moved),
        as_before=lambda finding: outcome.as_before(moved.get(finding, finding)),
    ), failures


def _format(command: str, document: Document) -> Document:
    try:
        done = subprocess.run(
            command,
            shell=True,
            input=document.raw,
            capture_output=True,
            env=os.environ | {"JAXFIX_FILE": document.path},
            timeout=TIMEOUT,
        )
    except subprocess.TimeoutExpired:
        raise SourceError(f"it did not end in {TIMEOUT} seconds") from None
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip().splitlines()[-1:]
        raise SourceError(": ".join([f"it ended with exit code {done.returncode}", *said])[:300])
    try:
        result = decode(document.path, done.stdout)
        is_whole = _size(result) >= max(1, _size(document))
    except SourceError as error:
        raise SourceError(f"its output {error}") from None
    if not is_whole:
        raise SourceError("its output lacks part of the code (it must read stdin and write stdout)")
    return result


def _size(document: Document) -> int:
    """What no formatter reduces. Import statements may be merged, but their names stay."""
    nodes = list(ast.walk(parse(document.code).tree))
    counted = (node for node in nodes if isinstance(node, ast.stmt | ast.Name))
    imports = {(node.name, node.asname) for node in nodes if isinstance(node, ast.alias)}
    return len(imports) + sum(
        not isinstance(node, ast.Import | ast.ImportFrom | ast.Pass) for node in counted
    )


def _moved(finding: Finding, steps: dict[str, Change]) -> Finding:
    """Placed in the formatted files. The edits of its fix, which was not applied, no longer hold there."""
    if finding.fix and not finding.paths.isdisjoint(steps):
        finding = finding._replace(fix=finding.fix._replace(edits=(), imports=()), alternative=None)
    related = tuple(other._replace(place=_moved_place(other.place, steps)) for other in finding.related)
    return finding._replace(place=_moved_place(finding.place, steps), related=related)


def _moved_place(place: Place, steps: dict[str, Change]) -> Place:
    """A formatter keeps the order of words: the third `jax` is still the third."""
    if place.path not in steps:
        return place
    before, after = steps[place.path]
    if not (word := _WORD.search(before.code, place.start)):
        return place
    old, new = (word_offsets(document.code, word[0].decode()) for document in (before, after))
    start = dict(zip(old, new, strict=False)).get(word.start())
    if start is None:
        return place
    end = min(start + place.end - place.start, len(after.code))
    return place_in(after, line_starts(after.code), start, end, place.lines)
