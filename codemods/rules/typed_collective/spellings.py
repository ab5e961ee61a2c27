"""The table of low-level names, read from `spellings.toml`."""

from __future__ import annotations

import tomllib
from pathlib import Path
from typing import NamedTuple

from jaxfix.codemods.analysis.versions import Version, parse_version


class Spelling(NamedTuple):
    """One low-level name in one module."""

    home: str
    name: str
    public: str
    to: str
    operand: str
    since: Version
    added: Version
    removed: Version | None
    warns: Version | None
    unchecked: str
    parameters: tuple[tuple[str, str], ...]

    @property
    def qualified(self) -> str:
        return f"{self.home}.{self.name}"

    @property
    def is_primitive(self) -> bool:
        return bool(self.parameters)

    @property
    def replacement(self) -> str:
        """The public spelling, as messages show it."""
        return f'lax.{self.public}(..., to="{self.to}")' if self.to else f"lax.{self.public}"

    def is_gone(self, release: Version) -> bool:
        return self.removed is not None and release >= self.removed

    def is_deprecated(self, release: Version) -> bool:
        return self.warns is not None and release >= self.warns


def _load() -> dict[str, Spelling]:
    table = tomllib.loads(Path(__file__).with_name("spellings.toml").read_text(encoding="utf-8"))
    spellings = [
        Spelling(
            home=home,
            name=name,
            public=row["public"],
            to=row.get("to", ""),
            operand=row["operand"],
            since=parse_version(row["since"]),
            added=parse_version(added),
            removed=parse_version(removed[0]) if removed else None,
            warns=parse_version(row["warns"]) if "warns" in row and home == "jax.lax" else None,
            unchecked=row.get("unchecked", ""),
            parameters=tuple(row.get("parameters", {}).items()),
        )
        for name, row in table.items()
        for home, (added, *removed) in row["homes"].items()
    ]
    return {spelling.qualified: spelling for spelling in spellings}


SPELLINGS = _load()
NAMES = tuple(dict.fromkeys(spelling.name for spelling in SPELLINGS.values()))
