"""The record that `--undo` works from. docs/undo.md describes the format.

A run writes `pending.json` before it touches a file, and makes it `journal.json` once it has finished.
The journal that it succeeds gets a number.
"""

from __future__ import annotations

import base64
import hashlib
import json
import os
import re
import time
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from jaxfix.codemods.sources.discovery import relative_path
from jaxfix.codemods.sources.errors import SourceError
from jaxfix.codemods.sources.writing import stage

FOLDER = ".jaxfix_cache"
PENDING, FINISHED = "pending.json", "journal.json"
VERSION = 1
_MOST_RUNS = 50


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def contents(path: str) -> bytes | None:
    with suppress(OSError):
        if os.path.isfile(path):
            with open(path, "rb") as file:
                return file.read()
    return None


class Entry(NamedTuple):
    path: str
    original: bytes
    after: str
    group: int  # files of one group change together or not at all
    interim: tuple[str, ...] = ()  # the hashes of other contents that --verify gave it
    is_trial: bool = False  # --verify has yet to decide on it

    def state(self) -> str:
        """`before`, `after`, `interim`, or `edited` by someone else."""
        current = contents(self.path)
        if current is None or current == self.original:
            return "edited" if current is None else "before"
        found = digest(current)
        return "after" if found == self.after else "interim" if found in self.interim else "edited"


class Journal:
    def __init__(self, working_folder: str) -> None:
        self._top, self._folder = working_folder, os.path.join(working_folder, FOLDER)

    def begin(self, entries: Sequence[Entry]) -> None:
        """Raises OSError if it cannot be written."""
        if os.path.islink(self._folder):
            raise OSError(0, "it is a symbolic link")
        os.makedirs(self._folder, exist_ok=True)
        ignoring = stage(self._file(".gitignore"), b"*\n")
        os.chmod(ignoring, 0o644)  # after a run in a container, the user's own git must read it
        os.replace(ignoring, self._file(".gitignore"))
        staged = stage(self._file(PENDING), b"")
        try:
            files = [self._stored(entry) for entry in entries]
            with open(staged, "w", encoding="ascii") as file:
                json.dump(
                    {"version": VERSION, "origin": self._origin(staged), "files": files}, file, indent=1
                )
                file.flush()
                os.fsync(file.fileno())
            os.replace(staged, self._file(PENDING))
        except BaseException:
            os.unlink(staged)
            raise

    def finish(self) -> None:
        self._make_room()
        os.replace(self._file(PENDING), self._file(FINISHED))

    def note_unrecorded_run(self) -> None:
        """An empty journal fits on a full disk, and keeps `--undo` from mistaking the last run."""
        if self.runs():
            self._make_room()
            open(self._file(FINISHED), "xb").close()

    def runs(self) -> list[str]:
        """The finished journals, oldest first."""
        names = (
            []
            if os.path.islink(self._folder) or not os.path.isdir(self._folder)
            else os.listdir(self._folder)
        )
        earlier = sorted(name for name in names if re.fullmatch(r"journal\.\d{9}\.json", name))
        return earlier + [FINISHED] * (FINISHED in names)

    def _make_room(self) -> None:
        if FINISHED in (runs := self.runs()):
            number = int(runs[-2].split(".")[1]) + 1 if len(runs) > 1 else 1
            os.replace(self._file(FINISHED), self._file(f"journal.{number:09}.json"))
        self.discard(*runs[: 1 - _MOST_RUNS])

    def keep_copy(self, path: str, data: bytes) -> str:
        copy = self._file(f"{digest(data)[:8]}-{os.path.basename(path)}")
        os.replace(stage(copy, data), copy)
        return copy

    def discard(self, *names: str) -> None:
        for name in names:
            with suppress(FileNotFoundError):
                os.unlink(self._file(name))

    def read(self, name: str) -> list[Entry]:
        """Raises SourceError if the journal is damaged, too new, or not from this folder."""
        path = self._file(name)
        if not os.path.isfile(path) or not os.path.getsize(path):
            return []
        try:
            with open(path, "rb") as file:
                stored = json.load(file)
            if stored["version"] > VERSION:
                raise SourceError(f"it has format {stored['version']}, which needs a newer jaxfix")
            if stored["origin"] != self._origin(path):
                raise SourceError("it was not written here: it came with a cloned or copied tree")
            return [self._loaded(entry) for entry in stored["files"]]
        except OSError as error:
            raise SourceError(f"it cannot be read: {error.strerror}") from None
        except (ValueError, KeyError, TypeError, RecursionError, zlib.error):
            raise SourceError("it is damaged") from None

    def left_unsettled(self) -> tuple[list[str], bool]:
        """The files that a killed run left unverified (with True), or with a fix half made."""
        groups: dict[int, dict[str, str]] = {}
        with suppress(SourceError):
            entries = self.read(PENDING)
            if unverified := [
                entry.path for entry in entries if entry.is_trial and entry.state() != "before"
            ]:
                return unverified, True
            for entry in (entry for entry in entries if entry.after != digest(entry.original)):
                groups.setdefault(entry.group, {})[entry.path] = entry.state()
        torn = (group for group in groups.values() if len(set(group.values()) - {"edited"}) > 1)
        return [path for group in torn for path in group], False

    @contextmanager
    def locked(self, patience: float) -> Iterator[bool]:
        """Keep other runs in this folder from writing, where there are locks. False if one has it."""
        descriptor, is_free, deadline = None, True, time.monotonic() + patience
        with suppress(ImportError, OSError):
            import fcntl

            descriptor = os.open(self._top, os.O_RDONLY)
            while is_free:
                with suppress(BlockingIOError):
                    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                is_free = time.monotonic() < deadline
                time.sleep(0.05)
        try:
            yield is_free
        finally:
            if descriptor is not None:
                os.close(descriptor)

    def _file(self, name: str) -> str:
        return os.path.join(self._folder, name)

    def _origin(self, path: str) -> list[int]:
        """Inode numbers survive a rename, but no clone or copy can choose them."""
        return [os.lstat(place).st_ino for place in (self._top, self._folder, path)]

    def _stored(self, entry: Entry) -> dict[str, Any]:
        return {
            "path": relative_path(entry.path, self._top),
            "before": digest(entry.original),
            "after": entry.after,
            "interim": entry.interim,
            "group": entry.group,
            "trial": entry.is_trial,
            "original": base64.b64encode(zlib.compress(entry.original)).decode(),
        }

    def _loaded(self, stored: dict[str, Any]) -> Entry:
        original = zlib.decompress(base64.b64decode(stored["original"]))
        if digest(original) != stored["before"]:
            raise ValueError("wrong hash")
        path = os.path.normpath(os.path.join(self._top, stored["path"]))
        return Entry(
            path,
            original,
            stored["after"],
            stored["group"],
            tuple(stored["interim"]),
            stored.get("trial", False),
        )
