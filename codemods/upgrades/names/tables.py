"""The reviewed tables. Each is read only once a file has a candidate for it."""

from __future__ import annotations

import os
from functools import cache
from typing import Any, NamedTuple


class Replacement(NamedTuple):
    to: tuple[str, ...] = ()  # successors, the preferred first
    add: tuple[tuple[str, str], ...] = ()  # keywords that calls of the successor need
    value: str = ""  # an expression in the name's place
    call: str | None = None  # an expression in the place of a call whose arguments fit `takes`
    takes: str = ""
    helper: str = ""  # the source of a function to add to the module, and to use instead
    instance: str = ""  # an expression in the place of `isinstance(x, name)`
    is_type: bool = False  # the successor is a wider, abstract class
    unless: str = ""  # a name whose use in the same file rules the fix out
    unsafe: bool = False
    note: str = ""


class Keyword(NamedTuple):
    to: str = ""
    default: str = ""  # what to pass for it when a later argument must go by position
    values: tuple[tuple[str, str], ...] = ()  # for a constant value, the whole new argument; empty drops it
    otherwise: str | None = None  # the same for any other value, which stands at `{}`
    gives_way: bool = False  # it is dropped if the call has the new keyword already
    unsafe: bool = False
    advice: str = ""


@cache
def replacements() -> dict[str, Replacement]:
    table = _load("replacements.toml")
    rows: dict[str, Any] = {
        f"{old}.{name}": f"{new}.{name}"
        for old, homes in _load("moves.toml").items()
        for new, names in homes.items()
        for name in names
    }
    for group in (table["array-types"], table["key-types"]):
        shared = {"to": "jax.Array", "is_type": True} | {key: group[key] for key in group.keys() - {"names"}}
        rows |= dict.fromkeys(group["names"], shared)
    for helper in _load("helpers.toml").values():
        rows |= {name: {key: helper[key] for key in helper.keys() - {"names"}} for name in helper["names"]}
    return {name: _replacement(row) for name, row in (rows | table["renamed"] | table["changed"]).items()}


def _replacement(row: Any) -> Replacement:
    fields = dict(row) if isinstance(row, dict) else {"to": row}
    to = fields.pop("to", ())
    add = tuple(fields.pop("add", {}).items())
    return Replacement((to,) if isinstance(to, str) else tuple(to), add, **fields)


def advice(name: str) -> str:
    """That for the name itself, or for the nearest module above it."""
    table: dict[str, str] = _load("replacements.toml")["advice"]
    while name and name not in table:
        name = name.rpartition(".")[0]
    return table.get(name, "")


def options() -> dict[str, dict[str, str]]:
    table: dict[str, dict[str, str]] = _load("replacements.toml")["options"]
    return table


def attribute_options() -> list[str]:
    names: list[str] = _load("replacements.toml")["attribute-options"]["names"]
    return names


@cache
def keywords() -> dict[str, dict[str, Keyword]]:
    return {
        function: {name: _keyword(row) for name, row in rows.items()}
        for functions, rows in _load("keywords.toml").items()
        for function in functions.split()
    }


def _keyword(row: Any) -> Keyword:
    if isinstance(row, str):
        return Keyword(row)
    return Keyword(**row | {"values": tuple(row.get("values", {}).items())})


@cache
def _load(name: str) -> dict[str, Any]:
    import tomllib

    with open(os.path.join(os.path.dirname(__file__), name), "rb") as file:
        return tomllib.load(file)
