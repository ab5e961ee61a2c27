"""The low-level typed collectives, read from `collectives.toml`."""

from __future__ import annotations

import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from jaxfix.codemods.analysis.versions import Version, parse_version

# Write-ups put any of the names in any of these, though JAX may never have had it there.
_ASSUMED_HOMES = ("jax.lax", "jax.lax.parallel", "jax._src.lax.parallel", "jax._src.core")


class Spelling(NamedTuple):
    """One low-level name in one module."""

    home: str
    name: str
    public: str
    to: str
    operand: str
    since: Version
    added: Version | None  # None if no release has it in this module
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

    def is_called(self, missing: str) -> bool:
        return missing in (self.name, self.home)

    def is_gone(self, release: Version) -> bool:
        return self.added is None or (self.removed is not None and release >= self.removed)

    def is_deprecated(self, release: Version) -> bool:
        return self.warns is not None and release >= self.warns


def _spellings(name: str, row: dict[str, Any]) -> Iterator[Spelling]:
    mistaken: dict[str, list[str]] = {home: [] for home in _ASSUMED_HOMES}
    for home, releases in (mistaken | row["homes"]).items():
        added, removed, *_ = (*map(parse_version, releases), None, None)
        yield Spelling(
            home=home,
            name=name,
            public=row["public"],
            to=row.get("to", ""),
            operand=row["operand"],
            since=parse_version(row["since"]),
            added=added,
            removed=removed,
            warns=parse_version(row["warns"]) if "warns" in row and home == "jax.lax" else None,
            unchecked=row.get("unchecked", ""),
            parameters=tuple(row.get("parameters", {}).items()),
        )


_TABLE = tomllib.loads(Path(__file__).with_name("collectives.toml").read_text(encoding="utf-8"))
NAMES = tuple(_TABLE)
SPELLINGS = {spelling.qualified: spelling for name in NAMES for spelling in _spellings(name, _TABLE[name])}
