"""What an answer about the project rests on, so that the cache can tell when it is out of date."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from hashlib import sha256
from typing import NamedTuple, TypeAlias

Query = tuple[str, ...]  # a question about the project: its kind, then its arguments
# A file's path, a query, or all the inputs of a remembered answer, which many results may share.
Input: TypeAlias = "str | Query | frozenset[Input]"

ALL_FILES: Query = ("files",)
_MARKS = ("pyproject.toml", "pyvenv.cfg")


class Snapshot(NamedTuple):
    """The project as it was seen."""

    files: dict[str, str]  # the digest of each; empty if it could not be read
    folders: dict[str, list[str]]  # see `importable`
    answers: dict[Query, list[str]]
    skims: dict[str, str]  # see `Skim.interface`

    @classmethod
    def empty(cls) -> Snapshot:
        return cls({}, {}, {}, {})


class Inputs:
    def __init__(self, *, takes_snapshots: bool = False) -> None:
        self.consulted: set[Input] = set()
        self.takes_snapshots = takes_snapshots
        self.seen = Snapshot.empty()  # since `take_snapshot` was last called
        self.digested: set[str] = set()

    @contextmanager
    def apart(self) -> Iterator[set[Input]]:
        """What is consulted within the block is collected on its own."""
        outer, self.consulted = self.consulted, set()
        try:
            yield self.consulted
        finally:
            self.consulted = outer

    def saw_file(self, path: str, raw: bytes | None) -> None:
        if self.takes_snapshots and path not in self.digested:
            self.digested.add(path)
            self.seen.files[path] = digest(raw)

    def take_snapshot(self) -> Snapshot:
        seen, self.seen = self.seen, Snapshot.empty()
        return seen


def imports_of(path: str) -> Query:
    """Stands for where a file's imports lead, which most edits leave as it is."""
    return "imports", path


def digest(raw: bytes | None) -> str:
    return "" if raw is None else sha256(raw).hexdigest()[:32]


def importable(names: Collection[str]) -> list[str]:
    """The names in a folder that can change where an import leads, and "." unless the folder is empty."""
    kept = (name for name in names if "." not in name or name.endswith(".py") or name in _MARKS)
    return sorted({".", *kept} - {"__pycache__"}) if names else []
