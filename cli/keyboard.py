"""Answers to the prompt: single keys from a terminal, or lines from a pipe."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from typing import IO, Any

import click

from jaxfix.codemods.engine.errors import UsageError

_END_OF_INPUT, _ESCAPE = "\x04", "\x1b"


class Keyboard:
    def __init__(self, *, is_stdin_taken: bool) -> None:
        self.stream: IO[Any] = sys.stdin
        self._typed_ahead = ""
        if is_stdin_taken:
            try:
                self.stream = open("CONIN$" if os.name == "nt" else "/dev/tty", "rb", buffering=0)  # noqa: SIM115
            except OSError:
                raise UsageError(
                    "-i needs a terminal when the log is on stdin; give the log as a file"
                ) from None

    def ask(self, show_question: Callable[[], None]) -> str:
        """One lower-case answer. Enter is `n`, and the end of input is `q`."""
        if not self.stream.isatty():
            show_question()
            line = sys.stdin.buffer.readline(1000).decode(errors="replace")
            answer = line.strip().lower() if line else "q"
            return {"": "n", "yes": "y", "no": "n", "quit": "q"}.get(answer, answer)
        keys = self._typed(show_question)
        if keys.startswith(_ESCAPE):  # an arrow key ends in a letter, which is no answer
            keys = "?"
        self._typed_ahead = keys[1:]
        return {"": "q", _END_OF_INPUT: "q", "\r": "n", "\n": "n"}.get(keys[:1], keys[:1].lower())

    def _typed(self, show_question: Callable[[], None]) -> str:
        if self._typed_ahead or os.name == "nt":
            show_question()
            return self._typed_ahead or click.getchar()
        import termios
        import tty

        descriptor = self.stream.fileno()
        before = termios.tcgetattr(descriptor)
        try:
            tty.setcbreak(descriptor, termios.TCSANOW)  # before the question shows, so that no key is missed
            show_question()
            return os.read(descriptor, 32).decode(errors="replace")
        finally:
            termios.tcsetattr(descriptor, termios.TCSANOW, before)
