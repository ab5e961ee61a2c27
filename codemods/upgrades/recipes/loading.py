"""Which recipes are in force for a file. A library's are read only once a file uses that library."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator
from functools import cache, lru_cache
from operator import itemgetter
from typing import Any

from jaxfix.codemods.analysis.lexical import has_match, word_offsets
from jaxfix.codemods.analysis.scanning import calls_of, may_hold, operand_before
from jaxfix.codemods.analysis.skim import Skim, skim_of
from jaxfix.codemods.catalogue.libraries import LIBRARIES, Library, library_of
from jaxfix.codemods.checking.settings import Settings
from jaxfix.codemods.checking.targets import target_of
from jaxfix.codemods.upgrades.recipes.patterns import Pattern
from jaxfix.codemods.upgrades.recipes.reading import Recipe, parse

DATA = os.path.join(os.path.dirname(os.path.dirname(__file__)), "data")
PROJECT_RULE = "project-recipe"

Candidate = tuple[Library | None, Recipe, Pattern]  # the project's own recipes have no library
# By a library's dotted name, or else by the word. The numbers keep the order, since the first match wins.
_Index = dict[str, list[tuple[int, Candidate]]]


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
def table(library: Library, name: str) -> dict[str, Any]:
    """A file in a library's `tables` folder, which holds no recipes."""
    import tomllib

    path = os.path.join(DATA, library.name, "tables", f"{name}.toml")
    if not os.path.exists(path):
        return {}
    with open(path, "rb") as file:
        return tomllib.load(file)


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
    dated = [
        found
        for library in _libraries(skim, settings)
        for found in _spelled(skim, _in_force(library, settings))
    ]
    return [
        (library, recipe, pattern)
        for library, recipe, pattern in [*_spelled(skim, _indexed(own)), *dated]
        if passes_filter(recipe, skim.code) and likely_places(recipe, pattern, skim.code) != []
    ]


def raised(skim: Skim, errors: Collection[str]) -> Iterator[Candidate]:
    """Those that answer one of some errors, whatever their filters say and whichever release is left."""
    for library in _libraries(skim) if errors else ():
        for recipe in shipped(library):
            if recipe.error and any(re.search(recipe.error, error) for error in errors):
                yield from ((library, recipe._replace(must_raise=True), pattern) for pattern in recipe.before)


def passes_filter(recipe: Recipe, code: bytes) -> bool:
    return not recipe.filter or _has_match(code, recipe.filter)


_has_match = lru_cache(maxsize=8)(has_match)  # a recipe's patterns ask in turn


def likely_places(recipe: Recipe, pattern: Pattern, code: bytes) -> list[int] | None:
    """The end of the pattern's word, wherever `filter_value` lets it match. None stands for anywhere."""
    if not recipe.filter_value or recipe.must_raise:
        return None
    spelling = re.compile(recipe.filter_value.encode(), re.DOTALL)
    return [end for end, texts in _described(recipe, pattern, code) if may_hold(code, texts, spelling)]


def _described(recipe: Recipe, pattern: Pattern, code: bytes) -> Iterator[tuple[int, list[bytes]]]:
    """For each use of the pattern's word, the arguments that have conditions, or else the receiver."""
    if variables := [name for name, _ in recipe.when if name != pattern.receiver]:
        names = [node.arg for node in pattern.calls[0].posonlyargs + pattern.calls[0].args]
        for end, positional, keywords in calls_of(code, pattern.word):
            given = dict(zip(names, positional, strict=False), **keywords)
            yield end, [given[name] for name in variables if name in given]
    else:
        for start in word_offsets(code, pattern.word):
            if code[start - 1 : start] == b".":
                yield start + len(pattern.word.encode()), operand_before(code, start - 1)


@cache
def _own(text: str) -> list[Candidate]:
    return [(None, recipe, pattern) for recipe in parse(text, "", checks=False) for pattern in recipe.before]


def _libraries(skim: Skim, settings: Settings | None = None) -> Iterator[Library]:
    """A file may be handed a library's objects without importing it: if a module that it imports does,
    or if it uses JAX and the project is leaving an older release of it."""
    packages = skim.packages.union(*(skim_of(skim.project, path).packages for path in skim.imported_files()))
    for library in LIBRARIES.values() if packages else ():
        chosen = "jax" in packages and settings and settings.library(library.distribution)
        is_used = not packages.isdisjoint(library.packages) or bool(chosen and chosen.leaving)
        if is_used and not any(skim.project.find_file(name, skim.path) for name in library.packages):
            yield library


@cache
def _in_force(library: Library, settings: Settings) -> _Index:
    target, found = target_of(library, settings), list[Candidate]()
    for recipe in shipped(library):
        start = recipe.warns or recipe.since or target.release
        is_due = start <= target.release and not (recipe.until and recipe.until <= target.release)
        if target.crosses(recipe.since or start):  # then the fault is likely, and worth a parse
            recipe = recipe._replace(if_unknown=recipe.if_crossed or recipe.if_unknown, filter_value="")
        if is_due and (not recipe.silent or target.crosses(recipe.since or start)):
            found += [(library, recipe, pattern) for pattern in recipe.before]
    return _indexed(found)


def _indexed(listed: list[Candidate]) -> _Index:
    index: _Index = {}
    for number, found in enumerate(listed):
        index.setdefault(found[2].name if library_of(found[2].name) else found[2].word, []).append(
            (number, found)
        )
    return index


def _spelled(skim: Skim, index: _Index) -> list[Candidate]:
    keys = index.keys() & skim.prefixes | index.keys() & skim.words | index.keys() & {""} if index else set()
    return [found for _, found in sorted((each for key in keys for each in index[key]), key=itemgetter(0))]
