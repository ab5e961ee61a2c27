"""What a run came to, and the parts of it that belong to one shard."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import NamedTuple

from jaxfix.codemods.editing.batch import linked_files
from jaxfix.codemods.pipeline import Change, Migration
from jaxfix.codemods.rules.finding import Finding


class Outcome(NamedTuple):
    files: list[str]
    fixed: list[Finding]
    remaining: list[Finding]
    changes: dict[str, Change]
    errors: dict[str, str]

    @classmethod
    def of(cls, migration: Migration, *, is_written: bool) -> Outcome:
        """Remaining findings are placed in the files as they will be on disk."""
        remaining = [f if is_written else migration.in_original(f) for f in migration.findings]
        changes = {
            path: change for path, change in sorted(migration.changes.items()) if change[0] != change[1]
        }
        fixed = sorted(migration.fixed, key=lambda finding: finding.order)
        return cls(list(migration.plan.selection), fixed, remaining, changes, migration.errors)

    def only(self, is_kept: Callable[[str], bool]) -> Outcome:
        return Outcome(
            list(filter(is_kept, self.files)),
            [finding for finding in self.fixed if is_kept(finding.place.path)],
            [finding for finding in self.remaining if is_kept(finding.place.path)],
            {path: change for path, change in self.changes.items() if is_kept(path)},
            {path: cause for path, cause in self.errors.items() if is_kept(path)},
        )

    def groups(self) -> list[tuple[str, ...]]:
        """The changed files, in sets that must be written together."""
        links = linked_files(finding.fix for finding in self.fixed if finding.fix)
        return list(
            dict.fromkeys(tuple(p for p in links[path] if p in self.changes) for path in self.changes)
        )


def shard_filter(migration: Migration, part: int, parts: int) -> Callable[[str], bool]:
    """Which files fall in part `part` of `parts`, once a migration has run.

    A file's part follows from its name within the project, so it is the same on every machine and stays the same
    as other parts are merged. Files that a fix ties together go with the first of them.
    """
    from zlib import crc32

    findings = [*migration.fixed, *migration.findings]
    fixes = [fix for f in findings for fix in (f.fix, f.alternative and f.alternative.fix) if fix]
    links = linked_files(fixes)
    top = os.path.commonpath(migration.plan.roots or [os.getcwd()])

    def is_kept(path: str) -> bool:
        name = os.path.relpath(links.get(path, (path,))[0], top).replace(os.sep, "/")
        return crc32(os.fsencode(name)) % parts == part - 1

    return is_kept
