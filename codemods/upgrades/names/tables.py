"""The reviewed tables of each library. Each is read only once a file has a candidate for it."""

from __future__ import annotations

from functools import cache
from typing import Any, NamedTuple

from jaxfix.codemods.catalogue.libraries import JAX, Library, library_of
from jaxfix.codemods.upgrades.recipes import loading


class Rename(NamedTuple):
    to: tuple[str, ...]  # the preferred first
    unsafe: bool = False
    note: str = ""


class Keyword(NamedTuple):
    to: str = ""
    default: str = ""  # what to pass for it when a later argument must go by position
    drop: tuple[str, ...] = ()  # the values, as written, with which it can be left out; "*" is any
    advice: str = ""


@cache
def renames(library: Library) -> dict[str, Rename]:
    moves = loading.table(library, "moves").items()
    moved = {f"{old}.{name}": f"{new}.{name}" for old, homes in moves for new in homes for name in homes[new]}
    return {name: _rename(row) for name, row in (moved | section(library, "renamed")).items()}


def _rename(row: Any) -> Rename:
    fields = row if isinstance(row, dict) else {"to": row}
    to = [fields["to"]] if isinstance(fields["to"], str) else fields["to"]
    return Rename(tuple(to), fields.get("unsafe", False), fields.get("note", ""))


def advice(name: str) -> str:
    """That for the name itself, or for the nearest module above it."""
    table: dict[str, str] = section(library_of(name) or JAX, "advice")
    while name and name not in table:
        name = name.rpartition(".")[0]
    return table.get(name, "")


def section(library: Library, name: str) -> dict[str, Any]:
    table: dict[str, Any] = loading.table(library, "names").get(name, {})
    return table


def keywords(function: str) -> dict[str, Keyword]:
    return all_keywords(library_of(function) or JAX).get(function, {})


@cache
def all_keywords(library: Library) -> dict[str, dict[str, Keyword]]:
    return {
        function: {
            name: Keyword(row) if isinstance(row, str) else Keyword(**row) for name, row in rows.items()
        }
        for functions, rows in loading.table(library, "keywords").items()
        for function in functions.split()
    }
