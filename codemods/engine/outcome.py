"""What a run came to."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import NamedTuple

from jaxfix.codemods.checking.finding import Finding
from jaxfix.codemods.engine.pipeline import Change, Migration
from jaxfix.codemods.sources.discovery import is_within


class Outcome(NamedTuple):
    files: list[str]
    fixed: list[Finding]
    remaining: list[Finding]
    changes: dict[str, Change]
    errors: dict[str, str]
    as_before: Callable[[Finding], Finding]  # places a remaining finding in the unchanged files
    top: str  # where a diff's paths start: `git apply` takes none that leads upwards

    @classmethod
    def of(cls, migration: Migration, *, is_written: bool) -> Outcome:
        """Remaining findings are placed in the files as they will be on disk."""
        remaining = [f if is_written else migration.in_original(f) for f in migration.findings]
        changes = {
            path: change for path, change in sorted(migration.changes.items()) if change[0] != change[1]
        }
        fixed = sorted(migration.fixed, key=lambda finding: finding.order)
        files, top = list(migration.plan.selection), os.getcwd()
        if changes and not all(is_within(path, top) for path in files):
            top = os.path.commonpath(migration.plan.roots)
        as_before = migration.in_original if is_written else lambda finding: finding
        return cls(files, fixed, remaining, changes, migration.errors, as_before, top)

    def without(self, failed: dict[str, str]) -> Outcome:
        """As it stands when some files could not be written, each for a cause."""
        undone = [finding for finding in self.fixed if not finding.paths.isdisjoint(failed)]
        left = [self.as_before(f) if f.place.path in failed else f for f in self.remaining]
        return self._replace(
            fixed=[finding for finding in self.fixed if finding.paths.isdisjoint(failed)],
            remaining=sorted(left + undone, key=lambda finding: finding.order),
            changes={path: change for path, change in self.changes.items() if path not in failed},
            errors=self.errors | failed,
        )
