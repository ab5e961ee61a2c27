"""Output: UTF-8 whatever the locale, colour on a terminal, and users' text kept inert."""

from __future__ import annotations

import os
import re
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import TextIO

import click

_CONTROLS = re.compile("[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


def inert(text: str) -> str:
    """Text on one line, in which nothing can move the cursor, retitle the window or reorder what is shown."""
    readable = re.sub("[\ud800-\udfff]", "\ufffd", text)  # a path's undecodable bytes
    return _CONTROLS.sub(lambda control: control[0].encode("unicode_escape").decode(), readable)


@contextmanager
def signals_calling(handler: Callable[[int, FrameType | None], object]) -> Iterator[None]:
    """Within the block, Ctrl-C, a polite kill and a closed terminal all call the handler."""
    numbers = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
    heeded = [
        number for number in numbers if number == signal.SIGINT or signal.getsignal(number) != signal.SIG_IGN
    ]
    before = {number: signal.signal(number, handler) for number in heeded}
    try:
        yield
    finally:
        for number, previous in before.items():
            signal.signal(number, previous)


class Output:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self.is_terminal = stream.isatty()
        wanted = self.is_terminal and os.environ.get("TERM") != "dumb"
        self.has_colour = not os.environ.get("NO_COLOR") and (wanted or bool(os.environ.get("FORCE_COLOR")))

    def styled(
        self, text: str, colour: str | None = None, *, bold: bool = False, reverse: bool = False
    ) -> str:
        """`text` made inert, and then coloured."""
        text = inert(text)
        if not (self.has_colour and text):
            return text
        return click.style(text, fg=colour, bold=bold or None, reverse=reverse or None)

    def line(self, text: str = "") -> None:
        self.write(f"{text}\n".encode(errors="replace"))

    def write(self, data: bytes) -> None:
        self._stream.buffer.write(data)
        self._stream.buffer.flush()


class ProgressBar:
    """Drawn on a terminal only, and only once a run has lasted long enough to need it."""

    _DELAY, _WIDTH = 0.2, 30

    def __init__(self, output: Output) -> None:
        self._output, self._due, self._is_drawn = output, time.monotonic() + self._DELAY, False

    def __call__(self, done: int, total: int) -> None:
        if done == total and self._is_drawn:
            self._output.write(b"\r\x1b[K")
            self._is_drawn = False
        elif done < total and self._output.is_terminal and time.monotonic() >= self._due:
            filled = self._WIDTH * done // total
            self._output.write(
                f"\r[{'#' * filled:-<{self._WIDTH}}] {done:,} of {total:,} files\x1b[K".encode()
            )
            self._due, self._is_drawn = time.monotonic() + self._DELAY / 2, True
