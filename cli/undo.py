"""`--undo`: restore the files of the last run that changed any."""

from __future__ import annotations

import os

from jaxfix.cli.terminal import Output, inert
from jaxfix.cli.text_report import counted
from jaxfix.codemods.engine.errors import UsageError
from jaxfix.codemods.engine.saving import settle_killed_run
from jaxfix.codemods.sources import journal
from jaxfix.codemods.sources.discovery import display_name
from jaxfix.codemods.sources.errors import SourceError
from jaxfix.codemods.sources.writing import replace_together


def undo(output: Output) -> int:
    record = journal.Journal(os.getcwd())
    with record.locked():
        settle_killed_run(record)
        try:
            entries = record.read(journal.FINISHED) or record.read(journal.PENDING)
        except SourceError as error:
            raise UsageError(f"the journal in {journal.FOLDER} is refused: {error}") from None
        if not entries:
            output.line("Nothing to undo: no run in this folder has changes on record.")
            return 0
        restored, status = 0, 0
        for entry in entries:
            state, name = entry.state(), inert(display_name(entry.path))
            try:
                if state == "edited":
                    output.line(f"{name}: left as it is: it was edited, moved or deleted after that run")
                    status = max(status, 1)
                elif state != "before":
                    replace_together({entry.path: (entry.current() or b"", entry.original)})
                    restored += 1
            except SourceError as error:
                output.line(f"error: {name}: {inert(str(error))}")
                status = 2
        if not status:
            record.discard(journal.FINISHED)
    output.line(f"Restored {counted(restored, 'file')}.")
    return status
