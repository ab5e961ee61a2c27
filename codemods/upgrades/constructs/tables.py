"""The tables in `data/jax/tables` that these rules read."""

from __future__ import annotations

from functools import cache

from jaxfix.codemods.analysis.versions import Version, parse_version
from jaxfix.codemods.catalogue.libraries import JAX
from jaxfix.codemods.upgrades.recipes.loading import table


@cache
def array_positions() -> dict[str, str]:
    """For each function that rejects lists: "0 1", "all" or "items"."""
    modules = table(JAX, "lists")["positions"].items()
    return {f"{m}.{word}": at for m, rows in modules for at, words in rows.items() for word in words.split()}


def list_releases(name: str) -> list[Version]:
    """The release from which a list warns there, and the one from which it fails if there is one."""
    word = name.removeprefix("jax.numpy.")
    found = (releases for words, releases in table(JAX, "lists")["later"].items() if word in words.split())
    return list(map(parse_version, next(found, ["0.4.27"] * 2)))


@cache
def unknown_xla_flags() -> dict[str, Version]:
    rows = table(JAX, "xla_flags")["unknown"].items()
    return {flag: parse_version(release) for release, flags in rows for flag in flags.split()}
