"""Running the user's shell command so that none of its processes outlives it, or jaxfix."""

from __future__ import annotations

import os
import signal
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from typing import BinaryIO

# The first shell leaves a watcher on a pipe from jaxfix. However jaxfix ends, the pipe closes, and the
# watcher kills the command's process group.
_WATCHED = 'exec 3<&0 </dev/null; (read _ <&3; kill -9 0) >/dev/null 2>&1 & exec /bin/sh -c "$1" 3<&-'
_GRACE = 1  # seconds


def run_command(command: str, env: Mapping[str, str], output: BinaryIO, timeout: float | None) -> int | None:
    """The exit status, or None if the time ran out."""
    is_posix = os.name == "posix"
    with subprocess.Popen(
        ["/bin/sh", "-c", _WATCHED, "sh", command] if is_posix else command,
        shell=not is_posix,
        env=env,
        stdin=subprocess.PIPE if is_posix else subprocess.DEVNULL,
        stdout=output,
        stderr=output,
        start_new_session=True,
    ) as process:
        try:
            return process.wait(timeout)
        except subprocess.TimeoutExpired:
            return None
        finally:
            _end(process)


def _end(process: subprocess.Popen[bytes]) -> None:
    if os.name != "posix":
        subprocess.run(["taskkill", "/F", "/T", "/PID", str(process.pid)], capture_output=True)
        return
    with suppress(ProcessLookupError, PermissionError):
        try:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGINT)  # the watcher ignores this one
                with suppress(subprocess.TimeoutExpired):
                    process.wait(_GRACE)
        finally:
            os.killpg(process.pid, signal.SIGKILL)
