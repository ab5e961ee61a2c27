"""What a run came to."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

from jaxfix.codemods.analysis.project import Project
from jaxfix.codemods.checking.finding import Finding
from jaxfix.codemods.editing.fix import Fix
from jaxfix.codemods.engine.pipeline import Change, Migration
from jaxfix.codemods.sources.discovery import common_folder, is_within
from jaxfix.codemods.sources.document import is_plain_text, may_use_jax

if TYPE_CHECKING:
    from jaxfix.codemods.editing.text_edits import TextEdit


class Outcome(NamedTuple):
    files: list[str]
    fixed: list[Finding]
    remaining: list[Finding]
    changes: dict[str, Change]
    errors: dict[str, str]
    as_before: Callable[[Finding], Finding]  # places a remaining finding in the unchanged files
    top: str  # where a diff's paths start: `git apply` takes none that leads upwards
    skipped: Mapping[str, str] = {}  # files that could not be read, but have nothing to do with JAX
    edits: Callable[[Finding], Sequence[TextEdit]] = lambda finding: ()
    run: Mapping[str, Any] | None = None  # what --run found of its command

    @classmethod
    def of(cls, migration: Migration, *, is_written: bool) -> Outcome:
        """Remaining findings are placed in the files as they will be on disk."""
        remaining = [f if is_written else migration.in_original(f) for f in migration.findings]
        changes = {
            path: change for path, change in sorted(migration.changes.items()) if change[0] != change[1]
        }
        fixed = sorted(migration.fixed, key=lambda finding: finding.order)
        found = {finding.place.path for finding in (*fixed, *remaining)}
        files = [path for path in migration.plan.selection if path in found or not is_plain_text(path)]
        top = os.getcwd()
        if changes and not all(is_within(path, top) for path in files):
            top = common_folder(migration.plan.roots)
        as_before = migration.in_original if is_written else lambda finding: finding
        # A hook names every staged file, so only one that is asked for alone counts whatever it holds.
        asked = [task.path for task in migration.plan.tasks if task.is_named]
        wanted = found | set(asked if len(asked) == 1 else ())
        unread = {path: cause for path, cause in migration.errors.items() if path in files}
        errors = {path: cause for path, cause in unread.items() if path in wanted or may_use_jax(path)}
        skipped = {path: cause for path, cause in unread.items() if path not in errors}
        edits = _editor(migration, is_written)
        return cls(files, fixed, remaining, changes, errors, as_before, top, skipped, edits)

    def on_disk(self, *, is_written: bool) -> list[Finding]:
        """The findings that the files on disk still have."""
        return sorted(self.remaining + ([] if is_written else self.fixed), key=lambda finding: finding.order)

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


def _editor(migration: Migration, is_written: bool) -> Callable[[Finding], Sequence[TextEdit]]:
    """A finding's edits address the files that its place does: those after the run, or those before it."""

    @cache
    def start() -> tuple[Project, dict[object, Finding], set[int]]:
        first = migration.restarted(migration.plan.selection) if migration.changes else migration
        return (
            first.project,
            {finding.order: finding for finding in first.findings},
            set(map(id, migration.fixed)),
        )

    @cache  # dozens of findings may share a fix that spans many files
    def edits_of(project: Project, fix: Fix | None) -> Sequence[TextEdit]:
        from jaxfix.codemods.editing.text_edits import text_edits

        return text_edits(project, fix) if fix else ()

    def edits(finding: Finding) -> Sequence[TextEdit]:
        project, offered, fixed = start()
        if is_written and id(finding) not in fixed:
            return edits_of(migration.project, finding.fix)
        # A fix that rests on a run is offered only with its facts.
        return edits_of(project, finding.fix and offered.get(finding.order, finding).fix)

    return edits
