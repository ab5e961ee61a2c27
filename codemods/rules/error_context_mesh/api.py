"""The names of JAX that this rule looks for."""

from __future__ import annotations

import os
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from jaxfix.codemods.analysis.skim import Skim
    from jaxfix.codemods.checking.settings import Settings

FIRST_RELEASE = (0, 5, 3)
IMPLICIT_CHECKS_SINCE = (0, 6, 2)

REAL_MODULE = "jax._src.error_check"
INVENTED_MODULES = ("jax.error_check", "jax.experimental.error_check")
# Real modules to which write-ups ascribe the functions.
WRONG_HOMES = ("jax", "jax.debug", "jax.errors", "jax.experimental", "jax.experimental.checkify", "jax.lax")
BEHAVIOR_MODULE = "jax._src.numpy.error"

CHECK, RAISE, CONTEXT = "set_error_if", "raise_if_error", "error_checking_context"
BEHAVIOR = "error_checking_behavior"
WORDS = (CHECK, RAISE, CONTEXT, BEHAVIOR)
CATEGORIES = ("nan", "divide", "oob")
OPTION_PREFIX = f"jax_{BEHAVIOR}_"

ROLES = {
    f"{module}.{word}": word for module in (REAL_MODULE, BEHAVIOR_MODULE, *INVENTED_MODULES) for word in WORDS
} | {f"{module}.{word}": word for module in WRONG_HOMES for word in (CHECK, RAISE, CONTEXT)}


def names_of(role: str) -> list[str]:
    return [name for name, its_role in ROLES.items() if its_role == role]


def mentions_checks(code: bytes) -> bool:
    return b"error_check" in code or b"set_error_if" in code or b"raise_if_error" in code


def is_near_a_check(skim: Skim, settings: Settings) -> bool:
    """Most files that enter a mesh have nothing to do with error checking, and need no parsing."""
    if settings.target < FIRST_RELEASE:
        return False
    return mentions_checks(skim.code) or any(
        mentions_checks(skim.project.code(p)) for p in skim.imported_files()
    )


@cache
def implicit_checks() -> dict[str, frozenset[str]]:
    """For a dotted name or an operator's `ast` class name: the categories under which it makes a check."""
    import tomllib

    with open(os.path.join(os.path.dirname(__file__), "implicit_checks.toml"), "rb") as file:
        table = tomllib.load(file)
    found: dict[str, frozenset[str]] = {}
    for category, modules in table.items():
        for module, words in modules.items():
            for word in words.split():
                name = word if module == "operators" else f"{module}.{word}"
                found[name] = found.get(name, frozenset()) | {category}
    return found
