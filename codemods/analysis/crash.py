"""An error or warning from a log, as facts about one run."""

from __future__ import annotations

from typing import NamedTuple


class LoggedFrame(NamedTuple):
    path: str  # the project's file once it has been matched; until then, as the log spells it
    line: int
    function: str = ""
    source: str = ""  # the line of code, if the log shows it


class Crash(NamedTuple):
    kind: str  # "ValueError", "DeprecationWarning"
    message: str  # on one line
    frames: tuple[LoggedFrame, ...]  # outermost first, through chained tracebacks
    named: tuple[LoggedFrame, ...] = ()  # the places that the message itself gives, such as a kernel's

    @property
    def text(self) -> str:
        return f"{self.kind}: {self.message}"
