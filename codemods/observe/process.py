"""Running the user's shell command so that none of its processes outlives it, or jaxfix."""

from __future__ import annotations

import os
import subprocess
import sys
from collections.abc import Mapping
from contextlib import ExitStack
from subprocess import DEVNULL, PIPE, Popen
from typing import BinaryIO

_WATCHER = [sys.executable, "-I", "-S", os.path.join(os.path.dirname(__file__), "watcher.py")]
_ANNOUNCED = 'echo $$ >&0; exec /bin/sh -c "$1" </dev/null'  # its input is the watcher's


def run_command(command: str, env: Mapping[str, str], output: BinaryIO, timeout: float | None) -> int | None:
    """The exit status, or None if the time ran out."""
    with ExitStack() as stack:
        if os.name == "posix":
            watcher = stack.enter_context(Popen(_WATCHER, stdin=PIPE, start_new_session=True))
            assert watcher.stdin
            shell = ["/bin/sh", "-c", _ANNOUNCED, "sh", command]
            process = Popen(
                shell, env=env, stdin=watcher.stdin, stdout=output, stderr=output, start_new_session=True
            )
            stack.callback(watcher.wait)
            stack.callback(process.wait)
            stack.callback(watcher.stdin.close)
        else:
            process = Popen(command, shell=True, env=env, stdin=DEVNULL, stdout=output, stderr=output)
            stack.callback(subprocess.run, f"taskkill /F /T /PID {process.pid}", capture_output=True)
        try:
            return process.wait(timeout)
        except subprocess.TimeoutExpired:
            return None
