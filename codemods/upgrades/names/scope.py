"""Which names these rules answer for, and which of them the target release rejects."""

from __future__ import annotations

from functools import cache

from jaxfix.codemods import catalogue
from jaxfix.codemods.analysis.versions import Version, format_version
from jaxfix.codemods.catalogue.releases import known_releases
from jaxfix.codemods.upgrades.constructs import HANDLED

# Spellings that JAX never had, which the core rules answer.
_MISSPELLINGS = frozenset({"jax.compute_on", "jax.error_check"})


@cache
def is_left_to_others(name: str) -> bool:
    parent = name.rpartition(".")[0]
    if name in HANDLED or name in _MISSPELLINGS or (parent and is_left_to_others(parent)):
        return True
    if parent not in ("jax.lax", "jax.lax.parallel", "jax._src.lax.parallel", "jax._src.core"):
        return False
    from jaxfix.codemods.catalogue.collectives import SPELLINGS

    return name in SPELLINGS


@cache
def rejected_part(name: str, target: Version) -> str:
    """The shortest leading part of a name that fails or warns, or nothing."""
    state, part = catalogue.examine(name, target)
    if state not in ("missing", "warns"):
        return ""
    return rejected_part(part.rpartition(".")[0], target) or part


def is_rejected(name: str, target: Version) -> bool:
    return bool(rejected_part(name, target)) and not is_left_to_others(name)


def fate(name: str, target: Version) -> str:
    """What the target does with a rejected name, as the first sentence of a message."""
    release = format_version(target)
    state, part = catalogue.examine(name, target)
    if state == "missing" and part != name and not catalogue.life(name):
        return fate(part, target)
    life = catalogue.life(name, target)
    if state == "warns":
        warned = catalogue.life(part, target)
        since = f", since {format_version(warned.deprecated)}" if warned and warned.deprecated else ""
        return f"{name} is deprecated{since}, and JAX {release} warns of it."
    if state != "missing":
        return f"{name} is no longer a module, so JAX {release} raises ModuleNotFoundError."
    if life is None:
        newest = format_version(known_releases()[-1])
        return f"JAX {release} has no {name}, nor had any release up to {newest}."
    if life.first > target:
        return f"JAX {release} has no {name}: it was added in {format_version(life.first)}."
    removed = life.removed or (catalogue.life(part, target) or life).removed
    return f"JAX {release} has no {name}" + (
        f": it was removed in {format_version(removed)}." if removed else "."
    )
