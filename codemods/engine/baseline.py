"""The findings that a repository has accepted for now. Each is known by its file, rule and line of code."""

from __future__ import annotations

import json
import os
from collections import Counter
from collections.abc import Collection, Iterable
from contextlib import suppress

from jaxfix.codemods.checking.finding import Finding
from jaxfix.codemods.engine.errors import UsageError
from jaxfix.codemods.engine.outcome import Outcome
from jaxfix.codemods.sources.discovery import display_name, relative_path
from jaxfix.codemods.sources.document import plain_line, read_bytes
from jaxfix.codemods.sources.errors import SourceError

VERSION = 1
_SIZE_LIMIT, _LONGEST_LINE = 200_000_000, 200

Baseline = Counter[tuple[str, str, str]]


def _key(finding: Finding) -> tuple[str, str, str]:
    return finding.place.path, finding.rule, plain_line(finding.place.source_line)[:_LONGEST_LINE].rstrip()


def _has_conflict(path: str) -> bool:
    with suppress(SourceError):
        return b'"jaxfix-baseline"' in (raw := read_bytes(path, _SIZE_LIMIT)) and b"\n<<<<<<< " in raw
    return False


def read(path: str) -> Baseline:
    """Its paths start at its own folder, so that it means the same from any working folder."""
    folder, name = os.path.dirname(path), display_name(path)
    try:
        data = json.loads(read_bytes(path, _SIZE_LIMIT))
        if data["jaxfix-baseline"] > VERSION:
            raise UsageError(f"{name}: a baseline of version {data['jaxfix-baseline']} needs a newer jaxfix")
        return Counter(
            (os.path.normpath(os.path.join(folder, file)), rule, plain_line(line))
            for file, rules in data["findings"].items()
            for rule, lines in rules.items()
            for line in list.copy(lines)  # a string is no list of lines
        )
    except SourceError as error:
        raise UsageError(f"{name}: the baseline {error}; --write-baseline makes one") from None
    except json.JSONDecodeError as error:
        if _has_conflict(path):
            raise UsageError(f"{name}: it has a merge conflict; --write-baseline makes it afresh") from None
        raise UsageError(f"{name}: not a baseline: {error}") from None
    except (AttributeError, KeyError, RecursionError, TypeError, UnicodeError):
        raise UsageError(f"{name}: not a baseline, which --write-baseline makes") from None


def write(path: str, findings: Iterable[Finding], checked: Collection[str]) -> None:
    """Entries for files that were not checked stay. A file that is not a baseline is never replaced."""
    is_usable = os.path.exists(path) and os.path.getsize(path) and not _has_conflict(path)
    earlier = read(path) if is_usable else Baseline()
    kept = [key for key in earlier.elements() if key[0] not in checked and os.path.exists(key[0])]
    files: dict[str, dict[str, list[str]]] = {}
    for file, rule, line in sorted([*kept, *map(_key, findings)]):
        name = relative_path(file, os.path.dirname(path)).replace(os.sep, "/")
        files.setdefault(name, {}).setdefault(rule, []).append(line)
    temporary = f"{path}.{os.getpid()}.tmp"
    try:
        with open(temporary, "x", encoding="ascii", newline="\n") as output:
            output.write(json.dumps({"jaxfix-baseline": VERSION, "findings": files}, indent=2) + "\n")
        os.replace(temporary, path)
    except OSError as error:
        with suppress(OSError):
            os.remove(temporary)
        raise UsageError(f"{display_name(path)}: cannot be written: {error.strerror}") from None


def without_known(outcome: Outcome, baseline: Baseline) -> Outcome:
    """An entry excuses one finding, so that a second copy of a known line is new."""
    unused, new = baseline.copy(), []
    for finding in outcome.remaining:
        key = _key(outcome.as_before(finding))
        unused[key] -= 1
        if unused[key] < 0:
            new.append(finding)
    return outcome._replace(remaining=new)
