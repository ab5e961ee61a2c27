"""Putting an outcome on disk, under the journal."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from types import TracebackType

from jaxfix.codemods.editing.batch import linked_files
from jaxfix.codemods.engine.errors import UsageError
from jaxfix.codemods.engine.outcome import Outcome
from jaxfix.codemods.sources import journal
from jaxfix.codemods.sources.discovery import display_name
from jaxfix.codemods.sources.errors import SourceError
from jaxfix.codemods.sources.journal import Entry, Journal, digest
from jaxfix.codemods.sources.writing import WriteError, remove_staged, replace_together, uninterrupted

_PATIENCE = 30  # seconds


@contextmanager
def exclusively(record: Journal) -> Iterator[None]:
    with record.locked(_PATIENCE) as is_free:
        if not is_free:
            raise UsageError("nothing written: another jaxfix is still writing or verifying in this folder")
        yield


def killed_run_warning(*, waits: bool) -> str:
    record = Journal(os.getcwd())
    with exclusively(record) if waits else record.locked(0) as is_free:
        return "" if is_free is False else _unsettled(record)


def _unsettled(record: Journal) -> str:
    paths, is_trial = record.left_unsettled()
    what = "fixes that were never verified in" if is_trial else "a fix half applied across"
    names = ", ".join(map(display_name, paths[:10])) + ", ..." * (len(paths) > 10)
    return f"a killed run left {what} {names}; `jaxfix --undo` restores them" if paths else ""


class Disk:
    """The files that one run writes. A trial moves them between outcomes, and its command may edit them."""

    def __init__(self, *, is_trial: bool = False) -> None:
        self._journal, self._is_trial = Journal(os.getcwd()), is_trial
        self._originals: dict[str, bytes] = {}
        self._written: dict[str, bytes] = {}  # without anyone else's edits
        self._hashes: dict[str, tuple[str, ...]] = {}
        self._has_journal = False
        self._held = ExitStack()
        self.notes: list[str] = []

    def __enter__(self) -> Disk:
        with ExitStack() as held:
            held.enter_context(exclusively(self._journal))
            if warning := _unsettled(self._journal):
                raise UsageError(f"nothing written: {warning}")
            self._held = held.pop_all()
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> None:
        changed = {path: data for path, data in self._written.items() if data != self._originals[path]}
        with self._held, uninterrupted(), suppress(OSError):
            if not self._has_journal:
                if changed:
                    self._journal.note_unrecorded_run()
            elif changed:
                if self._is_trial or changed.keys() != self._originals.keys():
                    self._is_trial = False
                    with suppress(OSError):
                        self._journal.begin(
                            [self._entry(p, _as_formatted(p, data), 0) for p, data in changed.items()]
                        )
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
        self._record([self._entry(path, wanted[path], n) for n, group in enumerate(groups) for path in group])
        for group in groups:
            failed |= self._write({path: wanted[path] for path in group})
        return outcome.without(failed)

    def _entry(self, path: str, data: bytes, group: int) -> Entry:
        after, earlier = digest(data), self._hashes.get(path, ())
        self._hashes[path] = tuple(dict.fromkeys((*earlier, after)))
        return Entry(
            path, self._originals[path], after, group, tuple(h for h in earlier if h != after), self._is_trial
        )

    def _record(self, entries: list[Entry]) -> None:
        if not entries:
            return
        try:
            if not self._has_journal:
                settle_killed_run(self._journal)
            self._journal.begin(entries)
            self._has_journal = True
        except OSError as error:
            self.notes.append(
                f"This run cannot be undone: {journal.FOLDER} cannot be written ({error.strerror})."
            )

    def _replacement(self, path: str, wanted: bytes) -> tuple[bytes, bytes]:
        """The bytes that the file should hold now, and those to give it."""
        written = self._written.get(path)
        if written is None or (current := journal.contents(path)) in (None, written):
            return self._originals[path] if written is None else written, wanted
        from jaxfix.codemods.editing.merging import differ_in_layout_only, merged

        current = current or b""
        if (both := merged(written, wanted, current)) is None and not differ_in_layout_only(written, current):
            try:
                copy = display_name(self._journal.keep_copy(path, current))
            except OSError:
                return written, wanted  # which is refused, so that the edit is not lost
            self.notes.append(f"{display_name(path)} was edited during --verify; that version is in {copy}.")
        return current, wanted if both is None else both

    def _write(self, wanted: dict[str, bytes]) -> dict[str, str]:
        """Returns the cause for each file if they could not all be written."""
        pairs = {
            path: self._replacement(path, data)
            for path, data in wanted.items()
            if data != self._written.get(path, self._originals[path])
        }
        try:
            with uninterrupted():
                linked = [path for path in pairs if os.path.exists(path) and os.stat(path).st_nlink > 1]
                replace_together(pairs)
                self._written |= wanted
        except WriteError as error:
            tied = f"not written: a fix ties it to {display_name(error.path)}, which was not written"
            return dict.fromkeys(wanted, tied) | {error.path: str(error)}
        for path in linked:
            self.notes.append(
                f"{display_name(path)} was a hard link; its other names are separate files now."
            )
        return {}


def _as_formatted(path: str, written: bytes) -> bytes:
    """`--undo` may take back a formatter's work along with the fixes, but no other edit."""
    if (current := journal.contents(path)) is None or current == written:
        return written
    from jaxfix.codemods.editing.merging import differ_in_layout_only

    return current if differ_in_layout_only(written, current) else written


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
