"""The cache on disk: JSON under a checksum. Whatever goes wrong with it is a miss, never an error."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib.util import find_spec
from itertools import chain, islice
from typing import Any

import jaxfix
from jaxfix.codemods.analysis.inputs import digest
from jaxfix.codemods.sources.document import read_bytes
from jaxfix.codemods.sources.errors import SourceError

FORMAT = 1
MOST_BYTES, MOST_FILES = 200_000_000, 200
_SUFFIX = ".results"
_PIECE = 1000  # items on a line


class CacheFile:
    """One scope's data. Runs at the same time each replace it whole, so a reader sees one or the other."""

    def __init__(self, scope: str) -> None:
        self._folder = os.environ.get("JAXFIX_CACHE_DIR") or _user_folder()
        self._path = os.path.join(self._folder, digest(scope.encode()) + _SUFFIX)
        self._header = f"jaxfix results {FORMAT} {digest(f'{scope}{_build()}'.encode())}\n".encode()

    def read(self) -> dict[str, Any] | None:
        with suppress(SourceError):
            *lines, checksum = read_bytes(self._path, MOST_BYTES).splitlines(keepends=True) or [b""]
            if lines[:1] == [self._header] and checksum == _checksum(map(digest, lines)):
                with suppress(OSError):
                    os.utime(self._path)  # the least recently used go first
                return _joined(lines[1:])
        return None

    def write(self, data: dict[str, Any]) -> None:
        temporary = f"{self._path}.{os.urandom(8).hex()}{_SUFFIX}"  # if it is left, it is pruned in its turn
        with suppress(OSError):
            os.makedirs(self._folder, mode=0o700, exist_ok=True)
            with open(temporary, "xb") as file:
                digests = []
                for line in chain([self._header], _lines(data)):
                    file.write(line)
                    digests.append(digest(line))
                file.write(_checksum(digests))
            os.replace(temporary, self._path)
        with suppress(OSError):
            self._prune()

    def _prune(self) -> None:
        with os.scandir(self._folder) as entries:
            ours = [(entry.stat(), entry.path) for entry in entries if entry.name.endswith(_SUFFIX)]
        total = 0
        for count, (info, path) in enumerate(sorted(ours, key=lambda pair: -pair[0].st_mtime_ns), 1):
            total += info.st_size
            if total > MOST_BYTES or count > MOST_FILES:
                os.remove(path)


def _lines(data: dict[str, Any]) -> Iterator[bytes]:
    """Each list or dict in pieces, since encoding takes several times the memory of its result."""
    for name, whole in data.items():
        items = iter(whole.items() if isinstance(whole, dict) else whole)
        for _ in range(len(whole) // _PIECE + 1):
            piece = type(whole)(islice(items, _PIECE))
            yield json.dumps([name, piece], separators=(",", ":")).encode() + b"\n"


def _joined(lines: list[bytes]) -> dict[str, Any]:
    data: dict[str, Any] = {}
    for name, piece in map(json.loads, lines):
        whole = data.setdefault(name, type(piece)())
        (whole.update if isinstance(whole, dict) else whole.extend)(piece)
    return data


def _checksum(digests: Iterable[str]) -> bytes:
    return digest("".join(digests).encode()).encode()


def _user_folder() -> str:
    from platformdirs import user_cache_dir

    return user_cache_dir("jaxfix", appauthor=False)


def _build() -> str:
    """Python, LibCST and jaxfix's own files: in a checkout they change while the version does not."""
    libcst = find_spec("libcst")
    paths = [libcst.origin] if libcst and libcst.origin else []
    for folder, folders, names in os.walk(os.path.dirname(jaxfix.__file__), followlinks=True):
        folders[:] = sorted(set(folders) - {"__pycache__", "pages"})
        paths += [os.path.join(folder, name) for name in sorted(names)]
    return repr([jaxfix.__version__, sys.version, *(_stamp(path) for path in paths)])


def _stamp(path: str) -> tuple[int, int] | None:
    with suppress(OSError):
        info = os.stat(path)
        return info.st_size, info.st_mtime_ns
    return None
