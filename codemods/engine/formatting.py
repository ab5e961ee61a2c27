"""Passing the files that were changed through the user's formatter."""

from __future__ import annotations

import ast
import os
import re
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

from jaxfix.codemods.analysis.lexical import word_offsets
from jaxfix.codemods.checking.finding import Finding, Place, place_in
from jaxfix.codemods.engine.outcome import Outcome
from jaxfix.codemods.engine.pipeline import Change
from jaxfix.codemods.observe.process import run_command
from jaxfix.codemods.sources.document import Document, decode, is_notebook, is_page, is_plain_text
from jaxfix.codemods.sources.errors import SourceError
from jaxfix.codemods.sources.parsing import line_starts, parse

TIMEOUT = 120  # seconds for one file
_WORD = re.compile(rb"(?<!\w)[A-Za-z_]\w*")


def formatted(outcome: Outcome, command: str, *, is_written: bool) -> tuple[Outcome, dict[str, str]]:
    """Also returns the cause for each file that the formatter failed on, which keeps its fixes."""
    steps: dict[str, Change] = {}
    failures: dict[str, str] = {}
    paths = [p for p in outcome.changes if not (is_notebook(p) or is_page(p) or is_plain_text(p))]
    for index, path in enumerate(paths):
        fixed = outcome.changes[path].after
        try:
            steps[path] = Change(fixed, _format(command, fixed))
        except SourceError as error:
            failures[path] = str(error)
        except TimeoutError:  # waiting as long for each file could take hours
            failures[path] = f"it did not end in {TIMEOUT} seconds"
            failures |= dict.fromkeys(paths[index + 1 :], "it was not run again after it hung")
            break
    changes = {path: Change(outcome.changes[path].before, step.after) for path, step in steps.items()}
    moved = {_moved(finding, steps) if is_written else finding: finding for finding in outcome.remaining}
    return outcome._replace(
        changes=outcome.changes | changes,
        remaining=list(moved),
        as_before=lambda finding: outcome.as_before(moved.get(finding, finding)),
    ), failures


def _format(command: str, document: Document) -> Document:
    with TemporaryDirectory() as folder:
        source, output, errors = (Path(folder, name) for name in ("source", "output", "errors"))
        source.write_bytes(document.raw)
        with output.open("wb") as out, errors.open("wb") as err:
            env = os.environ | {"JAXFIX_FILE": document.path}
            status = run_command(command, env, out, TIMEOUT, str(source), err)
        if status is None:
            raise TimeoutError
        if status:
            said = errors.read_bytes().decode(errors="replace").strip().splitlines()[-1:]
            raise SourceError(": ".join([f"it ended with exit code {status}", *said])[:300])
        printed = output.read_bytes()
    try:
        result = decode(document.path, printed)
        is_same = bool(printed.strip()) and _substance(result) == _substance(document)
    except SourceError as error:
        raise SourceError(f"its output {error}") from None
    if not is_same:
        raise SourceError("its output is not the same code (it must read stdin and write stdout)")
    return result


def _substance(document: Document) -> Counter[object]:
    """What no formatter changes. Imports may be merged and sorted, and strings requoted or joined."""
    found, imports = Counter[object](), set[object]()
    for node in ast.walk(parse(document.code).tree):
        match node:
            case ast.alias(name, alias):
                imports.add((name, alias))
            case ast.Name(word) | ast.Attribute(_, word) | ast.Constant(int(word) | float(word)):
                found[word] += 1
            case ast.stmt() if not isinstance(node, ast.Import | ast.ImportFrom | ast.Pass):
                found[type(node)] += 1
    return found + Counter(imports)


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
