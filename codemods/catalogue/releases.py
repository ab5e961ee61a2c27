"""The releases that the catalogues know."""

import os
from functools import cache

from jaxfix.codemods.analysis.versions import Version, parse_version
from jaxfix.codemods.catalogue.libraries import JAX, Library


@cache
def known_releases(library: Library = JAX) -> list[Version]:
    """Oldest first."""
    with open(os.path.join(os.path.dirname(__file__), releases_file(library)), encoding="utf-8") as file:
        return [parse_version(line) for line in file if line[:1].isdigit()]


def releases_file(library: Library) -> str:
    return "releases.txt" if library is JAX else f"{library.name}-releases.txt"
