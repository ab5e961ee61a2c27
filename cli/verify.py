"""`--verify`: keep the fixes with which the user's command passes."""

from __future__ import annotations

import os
import signal
import subprocess
import tempfile

from jaxfix.cli.terminal import Output, inert, signals_calling
from jaxfix.cli.text_report import counted, location
from jaxfix.codemods.engine.outcome import Outcome
from jaxfix.codemods.engine.pipeline import Identity, Migration
from jaxfix.codemods.engine.saving import Disk

_SHOWN_BYTES, _SHOWN_LINES = 16_000, 60


class Verification:
    def __init__(self, command: str, output: Output) -> None:
        self._command, self._output = command, output
        self._last_output = ""
        self.has_failed = False

    def run(self, migration: Migration, disk: Disk) -> Outcome:
        full = _written(migration)
        if not full.changes:
            self._say("nothing changed, so the command was not run.")
            return full
        try:
            with signals_calling(signal.default_int_handler):
                full = disk.show(full)
                if self._passes("with all the fixes"):
                    return full
                self.has_failed = True
                return self._narrow(migration, disk, full)
        except KeyboardInterrupt:  # fixes that were never verified do not stay
            disk.show(_written(migration.replayed(set())))
            raise

    def _narrow(self, migration: Migration, disk: Disk, full: Outcome) -> Outcome:
        def show(fixes: list[Identity]) -> Outcome:
            return disk.show(_written(migration.replayed(set(fixes))))

        with_fixes, original = self._last_output, show([])
        if not self._passes("on the original files"):
            self._quote("Output with the fixes", with_fixes)
            self._quote("Output on the original files", self._last_output)
            but = " that could be written" * bool(original.errors.keys() - full.errors.keys())
            self._say(f"the command fails either way, so every file{but} is as it was.")
            return original
        candidates = [identity for identity in migration.choices if identity[0] in full.changes]
        kept: list[Identity] = []
        pending = _halves(candidates)
        rejected = [] if pending else candidates
        failing = {frozenset(candidates)}

        def passes(fixes: list[Identity]) -> bool:
            if frozenset(fixes) not in failing:  # a group whose first half passed comes up again
                show(fixes)
                if self._passes(f"with {counted(len(fixes), 'fix')} of {len(candidates)}"):
                    return True
            failing.add(frozenset(fixes))
            return False

        while pending:
            trial = pending.pop()
            if passes(kept + trial):
                kept += trial
            elif len(trial) == 1:
                rejected += trial
            else:
                pending += _halves(trial)
        self._quote("Output with all the fixes", with_fixes)
        for finding in (migration.choices[identity].finding for identity in rejected):
            self._say(f"not kept, since the command fails with it: {location(finding.place)}: {finding.rule}")
        return show(kept)

    def _passes(self, description: str) -> bool:
        with tempfile.TemporaryFile() as captured:
            status = subprocess.call(
                self._command, shell=True, stdin=subprocess.DEVNULL, stdout=captured, stderr=captured
            )
            captured.seek(max(0, captured.seek(0, os.SEEK_END) - _SHOWN_BYTES))
            self._last_output = captured.read().decode(errors="replace")
        self._say(f"{'passes' if status == 0 else f'fails (exit {status})'} {description}.")
        return status == 0

    def _say(self, text: str) -> None:
        self._output.line(f"{self._output.styled('verify:', bold=True)} {inert(text)}")

    def _quote(self, title: str, text: str) -> None:
        self._output.line(self._output.styled(f"{title}:", bold=True))
        for line in text.splitlines()[-_SHOWN_LINES:] or ["(none)"]:
            self._output.line(f"  | {inert(line)}")


def _written(migration: Migration) -> Outcome:
    return Outcome.of(migration, is_written=True)


def _halves(fixes: list[Identity]) -> list[list[Identity]]:
    """The second half first, for a stack."""
    return [fixes[len(fixes) // 2 :], fixes[: len(fixes) // 2]] if len(fixes) > 1 else []
