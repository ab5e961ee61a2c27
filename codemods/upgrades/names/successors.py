"""Choosing what to write for a rejected name, so that both the target and the minimum release have it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache

from jaxfix.codemods import catalogue
from jaxfix.codemods.analysis.versions import Version
from jaxfix.codemods.catalogue.releases import known_releases
from jaxfix.codemods.upgrades.names import tables
from jaxfix.codemods.upgrades.names.tables import Replacement

_LONGEST_CHAIN = 5
NAME_FIELD = re.compile(r"\{(\w+(?:\.\w+)+)\}")


@cache
def successor(name: str, target: Version, minimum: Version) -> Replacement | None:
    """The first replacement that works on the target without a warning, and that the minimum has too."""
    usable = (
        found
        for found in _candidates(name, target, _LONGEST_CHAIN)
        if all(catalogue.exists(new, minimum) is not False for new in names_in(found))
    )
    return next(usable, None)


def names_in(replacement: Replacement) -> list[str]:
    """The names that a replacement writes."""
    used = re.findall(r"\bjax(?:\.\w+)+", replacement.helper)
    return [*replacement.to, *NAME_FIELD.findall(f"{replacement.value} {replacement.call}"), *used]


def needs(replacement: Replacement, target: Version) -> Version | None:
    """The oldest release that has everything the replacement writes, unless every release does."""
    lives = (catalogue.life(name, target) for name in names_in(replacement))
    first = max((life.first for life in lives if life), default=None)
    return first if first and first > known_releases()[0] else None


def spelled(name: str, release: Version) -> str:
    """As `module:rest`, for the speller: `jax.sharding:AxisType.Auto`."""
    module = name.rpartition(".")[0]
    while module.startswith("jax.") and not catalogue.importable(module, release):
        module = module.rpartition(".")[0]
    if name.startswith("jax") and catalogue.importable(name, release):
        module = name
    return f"{module}:{name[len(module) + 1 :]}"


def _candidates(name: str, target: Version, depth: int) -> Iterator[Replacement]:
    for step in _steps(name) if depth else ():
        if not step.to:
            if all(_works(new, target) for new in names_in(step)):
                yield step
        elif _works(step.to[0], target):
            yield step
        elif step.to[0] != name and not step.add:
            for later in _candidates(step.to[0], target, depth - 1):
                yield later._replace(unsafe=step.unsafe or later.unsafe, note=later.note or step.note)


def _works(name: str, target: Version) -> bool:
    return not name.startswith("jax") or catalogue.state(name, target) == "works"


def _steps(name: str) -> Iterator[Replacement]:
    """Where the tables send a name, then where they send its module, then where the sources show it went."""
    table = tables.replacements()
    if row := table.get(name):
        yield from [row._replace(to=(new,)) for new in row.to] or [row]
    module = name
    while module := module.rpartition(".")[0]:
        for row in filter(None, (table.get(module), table.get(f"{module}.*"))):
            yield from (row._replace(to=(new + name[len(module) :],)) for new in row.to)
    entry = catalogue.entry(name)
    for heir in entry.heirs if entry else ():
        if catalogue.is_private(name):
            yield Replacement((heir,))
        else:
            kind = (
                "is private and may go in any release" if catalogue.is_private(heir) else "may be another API"
            )
            yield Replacement((heir,), unsafe=True, note=f"JAX's source leads there, but that name {kind}.")
