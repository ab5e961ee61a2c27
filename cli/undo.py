"""`--undo`: restore the files of the last run that changed any and has not been undone."""

from __future__ import annotations

import os

from jaxfix.cli.terminal import Output, inert
from jaxfix.cli.text_report import counted
from jaxfix.codemods.engine.errors import UsageError
from jaxfix.codemods.engine.saving import exclusively, settle_killed_run
from jaxfix.codemods.sources import journal
from jaxfix.codemods.sources.discovery import display_name
from jaxfix.codemods.sources.errors import SourceError
from jaxfix.codemods.sources.writing import replace_together


def undo(output: Output) -> int:
    record = journal.Journal(os.getcwd())
    with exclusively(record):
        try:
            settle_killed_run(record)
            runs = record.runs()
            entries = record.read(runs[-1] if runs else journal.PENDING)
        except SourceError as error:
            raise UsageError(f"the journal in {journal.FOLDER} is refused: {error}") from None
        if not runs:
            output.line("Nothing to undo: no run in this folder has changes on record.")
            return 0
        if not os.access(journal.FOLDER, os.W_OK):
            raise UsageError(
                f"{journal.FOLDER} cannot be written, so its last record may not be of the last run"
            )
        restored, status = _restore(entries, output)
        # A run that cannot be undone is passed over only once that has been said.
        is_stuck = not entries or (status == 1 and not restored and len(runs) > 1)
        if is_stuck or not status:
            record.discard(runs[-1])
    output.line(
        f"Restored {counted(restored, 'file')}." if entries else "The last run could not keep a record."
    )
    if len(runs) > 1 and (is_stuck or not status):
        output.line(f"--undo again takes back the run before it ({len(runs) - 1} on record).")
    return status if entries else 1


def _restore(entries: list[journal.Entry], output: Output) -> tuple[int, int]:
    restored, status = 0, 0
    for entry in entries:
        state, name = entry.state(), inert(display_name(entry.path))
        try:
            if state == "edited":
                output.line(f"{name}: left as it is: it was edited, moved or deleted after that run")
                status = max(status, 1)
            elif state != "before":
                replace_together({entry.path: (journal.contents(entry.path) or b"", entry.original)})
                restored += 1
        except SourceError as error:
            output.line(f"error: {name}: {inert(str(error))}")
            status = 2
    return restored, status
