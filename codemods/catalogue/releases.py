"""The JAX releases that the rules know."""

import os
from functools import cache

from jaxfix.codemods.analysis.versions import Version, parse_version


@cache
def known_releases() -> list[Version]:
    """Oldest first."""
    with open(os.path.join(os.path.dirname(__file__), "releases.txt"), encoding="utf-8") as file:
        return [parse_version(line) for line in file if line[:1].isdigit()]
