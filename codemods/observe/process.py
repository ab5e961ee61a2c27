"""Running the user's shell command so that none of its processes outlives it, or jaxfix."""

from __future__ import annotations

import os
import subprocess
import sys
from collections.abc import Mapping
from contextlib import ExitStack
from subprocess import PIPE, Popen
from typing import BinaryIO

_WATCHER = [sys.executable, "-I", "-S", os.path.join(os.path.dirname(__file__), "watcher.py")]
_ANNOUNCED = 'echo $$ >&0; exec /bin/sh -c "$1" <"$2"'  # its input is the watcher's


def run_command(
    command: str,
    env: Mapping[str, str],
    output: BinaryIO,
    timeout: float | None,
    source: str = os.devnull,
    errors: BinaryIO | None = None,
) -> int | None:
    """The exit status, or None if the time ran out. `source` is the path of its input."""
    errors = errors or output
    with ExitStack() as stack:
        if os.name == "posix":
            watcher = stack.enter_context(Popen(_WATCHER, stdin=PIPE, start_new_session=True))
            assert watcher.stdin
            shell = ["/bin/sh", "-c", _ANNOUNCED, "sh", command, source]
            process = Popen(
                shell, env=env, stdin=watcher.stdin, stdout=output, stderr=errors, start_new_session=True
            )
            stack.callback(watcher.wait)
            stack.callback(process.wait)
            stack.callback(watcher.stdin.close)
        else:
            given = stack.enter_context(open(source, "rb"))
            process = Popen(command, shell=True, env=env, stdin=given, stdout=output, stderr=errors)
            stack.callback(subprocess.run, f"taskkill /F /T /PID {process.pid}", capture_output=True)
        try:
            return process.wait(timeout)
        except subprocess.TimeoutExpired:
            return None
