"""Replacing a file's bytes so that a failure, a signal or a concurrent edit loses nothing."""

from __future__ import annotations

import os
import signal
import stat
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from jaxfix.codemods.sources.errors import SourceError

_STAGED_PREFIX, _STAGED_SUFFIX = ".jaxfix-", ".tmp"
_LONGEST_SKEW = 3600  # seconds


def stage(path: str, data: bytes) -> str:
    """Write `data` beside `path`, with its mode and owner, and return the temporary file's name."""
    descriptor, staged = tempfile.mkstemp(_STAGED_SUFFIX, _STAGED_PREFIX, os.path.dirname(path))
    try:
        with open(descriptor, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(descriptor)
        with suppress(FileNotFoundError):
            info = os.stat(path)
            if hasattr(os, "chown"):
                with suppress(PermissionError):  # a member of the group may set that, but not the owner
                    os.chown(staged, -1, info.st_gid)
                    os.chown(staged, info.st_uid, -1)
            os.chmod(staged, stat.S_IMODE(info.st_mode))
            # Python trusts cached bytecode whose source has the same size and the same whole second.
            if 0 <= int(info.st_mtime) - int(os.stat(staged).st_mtime) < _LONGEST_SKEW:
                os.utime(staged, (info.st_atime, int(info.st_mtime) + 1))
    except BaseException:
        os.unlink(staged)
        raise
    return staged


def remove_staged(folder: str) -> None:
    """Delete the temporary files that a killed run left."""
    with suppress(OSError):
        for name in os.listdir(folder):
            if name.startswith(_STAGED_PREFIX) and name.endswith(_STAGED_SUFFIX):
                os.unlink(os.path.join(folder, name))


class WriteError(SourceError):
    def __init__(self, path: str, cause: str) -> None:
        super().__init__(cause)
        self.path = path


def replace_together(changes: dict[str, tuple[bytes, bytes]]) -> None:
    """Give each path its new bytes if it still holds the old ones: all of the files, or none."""
    staged: dict[str, str] = {}
    done: list[str] = []
    with uninterrupted():
        try:
            for path, (_, new) in changes.items():
                if not os.access(path, os.W_OK) and os.path.exists(path):
                    raise WriteError(path, "cannot be written: it is read-only")
                staged[path] = stage(path, new)
            for path, (old, _) in changes.items():
                with open(path, "rb") as file:
                    if file.read() != old:
                        raise WriteError(path, "not written: it was edited while jaxfix ran; run again")
            for path in changes:
                os.replace(staged[path], path)
                done.append(path)
        except OSError as error:
            for written in done:
                with suppress(OSError):  # the journal still holds the old bytes
                    os.replace(stage(written, changes[written][0]), written)
            raise WriteError(path, f"cannot be written: {error.strerror}") from None
        finally:
            for leftover in staged.values():
                with suppress(OSError):
                    os.unlink(leftover)


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Hold back Ctrl-C and a polite kill until the block ends."""
    if not hasattr(signal, "pthread_sigmask") or threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM, signal.SIGHUP})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
