"""Putting an outcome on disk, under the journal."""

from __future__ import annotations

import os
from contextlib import suppress
from types import TracebackType

from jaxfix.codemods.editing.batch import linked_files
from jaxfix.codemods.engine.errors import UsageError
from jaxfix.codemods.engine.outcome import Outcome
from jaxfix.codemods.sources import journal
from jaxfix.codemods.sources.discovery import display_name
from jaxfix.codemods.sources.errors import SourceError
from jaxfix.codemods.sources.journal import Entry, Journal, digest
from jaxfix.codemods.sources.writing import WriteError, remove_staged, replace_together, uninterrupted


def half_applied_warning() -> str:
    torn = Journal(os.getcwd()).half_applied()
    names = ", ".join(map(display_name, torn))
    return (
        f"a killed run left a fix half applied across {names}; `jaxfix --undo` restores them" if torn else ""
    )


class Disk:
    """The files that one run writes. It can move them between outcomes, as --verify does."""

    def __init__(self) -> None:
        self._journal = Journal(os.getcwd())
        self._originals: dict[str, bytes] = {}
        self._written: dict[str, bytes] = {}
        self._hashes: dict[str, tuple[str, ...]] = {}
        self._has_journal = False
        self.notes: dict[str, None] = {}

    def __enter__(self) -> Disk:
        if warning := half_applied_warning():
            raise UsageError(f"nothing written: {warning}")
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> None:
        if not self._has_journal:
            return
        with uninterrupted(), suppress(OSError):
            if changed := {
                path: data for path, data in self._written.items() if data != self._originals[path]
            }:
                if changed.keys() != self._originals.keys():
                    self._journal.begin([self._entry(path, data, 0) for path, data in changed.items()])
                self._journal.finish()
            else:
                self._journal.discard(journal.PENDING)

    def show(self, outcome: Outcome) -> Outcome:
        """Make the files as an outcome has them. Returns it without the fixes that could not be written."""
        self._originals |= {path: change.before.raw for path, change in outcome.changes.items()}
        wanted = self._originals | {path: change.after.raw for path, change in outcome.changes.items()}
        links = linked_files(finding.paths for finding in outcome.fixed)
        groups = list(
            dict.fromkeys(tuple(p for p in links.get(path, (path,)) if p in wanted) for path in wanted)
        )
        failed: dict[str, str] = {}
        with self._journal.locked():
            self._record(
                [self._entry(path, wanted[path], n) for n, group in enumerate(groups) for path in group]
            )
            for group in groups:
                failed |= self._write({path: wanted[path] for path in group})
        return outcome.without(failed)

    def _entry(self, path: str, data: bytes, group: int) -> Entry:
        after, earlier = digest(data), self._hashes.get(path, ())
        self._hashes[path] = tuple(dict.fromkeys((*earlier, after)))
        return Entry(path, self._originals[path], after, group, tuple(h for h in earlier if h != after))

    def _record(self, entries: list[Entry]) -> None:
        if not entries:
            return
        try:
            if not self._has_journal:
                settle_killed_run(self._journal)
            self._journal.begin(entries)
            self._has_journal = True
        except OSError as error:
            self.notes[
                f"This run cannot be undone: {journal.FOLDER} cannot be written ({error.strerror})."
            ] = None

    def _write(self, wanted: dict[str, bytes]) -> dict[str, str]:
        """Returns the cause for each file if they could not all be written."""
        pairs = {
            path: (self._written.get(path, self._originals[path]), data) for path, data in wanted.items()
        }
        pairs = {path: pair for path, pair in pairs.items() if pair[0] != pair[1]}
        try:
            with uninterrupted():
                linked = [path for path in pairs if os.path.exists(path) and os.stat(path).st_nlink > 1]
                replace_together(pairs)
                self._written |= wanted
        except WriteError as error:
            tied = f"not written: a fix ties it to {display_name(error.path)}, which was not written"
            return dict.fromkeys(wanted, tied) | {error.path: str(error)}
        for path in linked:
            self.notes[f"{display_name(path)} was a hard link; its other names are separate files now."] = (
                None
            )
        return {}


def settle_killed_run(record: Journal) -> None:
    """Clear up after a run that never finished. If it changed a file, it is the last run that did."""
    with suppress(SourceError):
        entries = record.read(journal.PENDING)
        for folder in {os.path.dirname(entry.path) for entry in entries}:
            remove_staged(folder)
        if any(entry.state() != "before" for entry in entries):
            record.finish()
        elif entries:
            record.discard(journal.PENDING)


def save(outcome: Outcome) -> tuple[Outcome, list[str]]:
    with Disk() as disk:
        return disk.show(outcome), list(disk.notes)
