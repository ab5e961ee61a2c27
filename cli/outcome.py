"""What a run came to."""

from __future__ import annotations

from typing import NamedTuple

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

    def without(self, failed: dict[str, str]) -> Outcome:
        """As it stands when some files could not be written, each for a cause."""
        undone = [finding for finding in self.fixed if finding.place.path in failed]
        return self._replace(
            fixed=[finding for finding in self.fixed if finding.place.path not in failed],
            remaining=sorted(self.remaining + undone, key=lambda finding: finding.order),
            changes={path: change for path, change in self.changes.items() if path not in failed},
            errors=self.errors | failed,
        )
