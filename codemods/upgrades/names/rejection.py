"""Which names these rules answer for, and which of them their library's target rejects."""

from __future__ import annotations

from functools import cache

from jaxfix.codemods import catalogue
from jaxfix.codemods.analysis.aliases import canonical
from jaxfix.codemods.analysis.versions import format_version
from jaxfix.codemods.catalogue.libraries import JAX, library_of
from jaxfix.codemods.catalogue.releases import known_releases
from jaxfix.codemods.checking.settings import Settings
from jaxfix.codemods.checking.targets import target_for
from jaxfix.codemods.upgrades.constructs import HANDLED

# Spellings that JAX never had, which the core rules answer.
_MISSPELLINGS = frozenset({"jax.compute_on", "jax.error_check"})


def rule_for(name: str, jax_rule: str) -> str:
    """Each library round JAX has one rule for all its changes."""
    library = library_of(name) or JAX
    return jax_rule if library is JAX else f"{library.name}-api"


@cache
def is_left_to_others(name: str) -> bool:
    parent = name.rpartition(".")[0]
    if canonical(name) in HANDLED or name in _MISSPELLINGS or (parent and is_left_to_others(parent)):
        return True
    if parent not in ("jax.lax", "jax.lax.parallel", "jax._src.lax.parallel", "jax._src.core"):
        return False
    from jaxfix.codemods.catalogue.collectives import SPELLINGS

    return name in SPELLINGS


@cache
def rejected_part(name: str, settings: Settings) -> str:
    """The shortest leading part of a name that fails or warns, or nothing."""
    target = target_for(name, settings)
    state, part = catalogue.examine(name, target.release)
    if state not in ("missing", "warns"):
        return ""
    life = catalogue.life(part, target.release)
    if target.library is not JAX and not (life and life.first <= target.release):
        return ""  # its catalogue skips releases, so it shows what has gone but not what is yet to come
    return rejected_part(part.rpartition(".")[0], settings) or part


def is_rejected(name: str, settings: Settings) -> bool:
    return bool(rejected_part(name, settings)) and not is_left_to_others(name)


def fate(name: str, settings: Settings) -> str:
    """What the target does with a rejected name, as the first sentence of a message."""
    target = target_for(name, settings)
    state, part = catalogue.examine(name, target.release)
    if state == "missing" and part != name and not catalogue.life(name):
        return fate(part, settings)
    life, word = catalogue.life(name, target.release), "in" if target.library is JAX else "by"
    if state == "warns":
        warned = catalogue.life(part, target.release)
        since = f", since {format_version(warned.deprecated)}" if warned and warned.deprecated else ""
        return f"{name} is deprecated{since}, and {target.title} warns of it."
    if state != "missing":
        return f"{name} is no longer a module, so {target.title} raises ModuleNotFoundError."
    if life is None:
        return (
            f"{target.title} has no {name}, nor had any release up to {format_version(known_releases()[-1])}."
        )
    if life.first > target.release:
        return f"{target.title} has no {name}: it was added in {format_version(life.first)}."
    removed = life.removed or (catalogue.life(part, target.release) or life).removed
    return f"{target.title} has no {name}" + (
        f": it was removed {word} {format_version(removed)}." if removed else "."
    )
