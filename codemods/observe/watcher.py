"""A script that ends the command's processes once its input closes, as it does however jaxfix ends.

The command writes its own process id to that input. It leads a session, which its children inherit.
"""

from __future__ import annotations

import os
import signal
import sys
import time
from contextlib import suppress

_GRACE, _PAUSE = 1, 0.02  # seconds


def _family(leader: int) -> set[int]:
    """The session's members and their descendants: `timeout` leaves the group, and `setsid` the session."""
    parents, found = dict[int, int](), set[int]()
    for name in filter(str.isdigit, os.listdir("/proc") if os.path.isdir("/proc") else ()):
        with suppress(OSError, ValueError), open(f"/proc/{name}/stat", "rb") as file:
            state, parent, _, session, *_ = file.read().rpartition(b")")[2].split()
            if state != b"Z":
                parents[int(name)] = int(parent)
                found |= {int(name)} if int(session) == leader else set()
    while children := {pid for pid, parent in parents.items() if parent in found} - found:
        found |= children
    return found


def _send(number: int, pid: int) -> bool:
    try:
        os.kill(pid, number)
    except (ProcessLookupError, PermissionError):
        return False
    return True


def _end(leader: int) -> None:
    family, deadline = _family(leader), time.monotonic() + _GRACE
    if _send(0, leader):
        _send(signal.SIGINT, -leader)
    while _send(0, leader) and time.monotonic() < deadline:
        time.sleep(_PAUSE)
    for pid in (-leader, *family, *_family(leader)):
        _send(signal.SIGKILL, pid)


if __name__ == "__main__" and (said := sys.stdin.read().strip()):
    _end(int(said))
