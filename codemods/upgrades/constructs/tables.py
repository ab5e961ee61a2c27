"""The tables in `data/jax/tables` that these rules read."""

from __future__ import annotations

import os
from functools import cache
from typing import Any

from jaxfix.codemods.analysis.versions import Version, parse_version

_FOLDER = os.path.join(os.path.dirname(os.path.dirname(__file__)), "data", "jax", "tables")


@cache
def table(name: str) -> dict[str, Any]:
    import tomllib

    with open(os.path.join(_FOLDER, f"{name}.toml"), "rb") as file:
        return tomllib.load(file)


@cache
def array_positions() -> dict[str, str]:
    """For each function that rejects lists: "0 1", "all" or "items"."""
    modules = table("lists")["positions"].items()
    return {f"{m}.{word}": at for m, rows in modules for at, words in rows.items() for word in words.split()}


def list_releases(name: str) -> list[Version]:
    """The release from which a list warns there, and the one from which it fails if there is one."""
    word = name.removeprefix("jax.numpy.")
    found = (releases for words, releases in table("lists")["later"].items() if word in words.split())
    return list(map(parse_version, next(found, ["0.4.27"] * 2)))


@cache
def unknown_xla_flags() -> dict[str, Version]:
    rows = table("xla_flags")["unknown"].items()
    return {flag: parse_version(release) for release, flags in rows for flag in flags.split()}
