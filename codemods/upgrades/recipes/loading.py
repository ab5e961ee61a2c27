"""Which recipes are in force for a file. A library's are read only once a file uses that library."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator
from functools import cache, lru_cache

from jaxfix.codemods.analysis.lexical import may_hold
from jaxfix.codemods.analysis.skim import Skim, skim_of
from jaxfix.codemods.catalogue.libraries import LIBRARIES, Library, library_of
from jaxfix.codemods.checking.settings import Settings
from jaxfix.codemods.checking.targets import target_of
from jaxfix.codemods.upgrades.recipes.patterns import Pattern
from jaxfix.codemods.upgrades.recipes.reading import Recipe, parse

DATA = os.path.join(os.path.dirname(os.path.dirname(__file__)), "data")
PROJECT_RULE = "project-recipe"

Candidate = tuple[Library | None, Recipe, Pattern]  # the project's own recipes have no library


@cache
def shipped(library: Library, folder: str = "") -> list[Recipe]:
    """Those in a library's own folder have a release; those in its subfolders go by the catalogue."""
    path, recipes = os.path.join(DATA, library.name, folder), []
    for name in sorted(os.listdir(path)) if os.path.isdir(path) else ():
        if name.endswith(".toml"):
            with open(os.path.join(path, name), encoding="utf-8") as file:
                recipes += parse(file.read(), name, checks=False)
    return recipes


@cache
def by_name(library: Library, folder: str) -> dict[str, list[Recipe]]:
    """By the name that they start from, each with that one pattern."""
    found: dict[str, list[Recipe]] = {}
    for recipe in shipped(library, folder):
        for pattern in recipe.before:
            found.setdefault(pattern.name, []).append(recipe._replace(before=(pattern,)))
    return found


@lru_cache(maxsize=1)  # the rules ask in turn
def candidates(skim: Skim, settings: Settings) -> list[Candidate]:
    """The dated recipes, and the project's, that a file's bytes leave possible."""
    own = [found for text in settings.recipes for found in _own(text)]
    dated = [found for library in _libraries(skim) for found in _in_force(library, settings)]
    return [
        found for found in own + dated if _is_spelled(skim, found[2]) and passes_filter(found[1], skim.code)
    ]


def raised(skim: Skim, errors: Collection[str]) -> Iterator[Candidate]:
    """Those that answer one of some errors, whatever their filters say and whichever release is left."""
    for library in _libraries(skim) if errors else ():
        for recipe in shipped(library):
            if recipe.error and any(re.search(recipe.error, error) for error in errors):
                yield from ((library, recipe._replace(must_raise=True), pattern) for pattern in recipe.before)


def passes_filter(recipe: Recipe, code: bytes) -> bool:
    return not recipe.filter or _passes(recipe.filter, recipe.filter_value, code)


@lru_cache(maxsize=8)  # a recipe's patterns ask in turn
def _passes(place: str, value: str, code: bytes) -> bool:
    if value:
        return may_hold(code, re.findall(place.encode(), code), re.compile(value.encode()))
    return bool(re.search(place.encode(), code))


@cache
def _own(text: str) -> list[Candidate]:
    return [(None, recipe, pattern) for recipe in parse(text, "", checks=False) for pattern in recipe.before]


def _libraries(skim: Skim) -> Iterator[Library]:
    """A file may be handed a library's objects without importing it, if a module that it imports does."""
    packages = skim.packages.union(*(skim_of(skim.project, path).packages for path in skim.imported_files()))
    for library in LIBRARIES.values() if packages else ():
        is_used = not packages.isdisjoint(library.packages)
        if is_used and not any(skim.project.find_file(name, skim.path) for name in library.packages):
            yield library


@cache
def _in_force(library: Library, settings: Settings) -> list[Candidate]:
    target, found = target_of(library, settings), list[Candidate]()
    for recipe in shipped(library):
        start = recipe.warns or recipe.since or target.release
        is_due = start <= target.release and not (recipe.until and recipe.until <= target.release)
        if target.crosses(recipe.since or start):  # then the fault is likely, and worth a parse
            recipe = recipe._replace(if_unknown=recipe.if_crossed or recipe.if_unknown, filter_value="")
        if is_due and (not recipe.silent or target.crosses(recipe.since or start)):
            found += [(library, recipe, pattern) for pattern in recipe.before]
    return found


def _is_spelled(skim: Skim, pattern: Pattern) -> bool:
    return pattern.name in skim.prefixes if library_of(pattern.name) else skim.contains(pattern.word)
