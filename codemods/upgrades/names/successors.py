"""Choosing what to write for a rejected name."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from jaxfix.codemods import catalogue
from jaxfix.codemods.catalogue.libraries import library_of
from jaxfix.codemods.checking.settings import Settings
from jaxfix.codemods.checking.targets import target_for
from jaxfix.codemods.upgrades.names import tables
from jaxfix.codemods.upgrades.recipes import loading
from jaxfix.codemods.upgrades.recipes.reading import Recipe

_LONGEST_CHAIN = 5


class Successor(NamedTuple):
    to: str = ""  # another name for the same thing
    recipes: tuple[Recipe, ...] = ()  # for the uses that need more than that; they are tried first
    unsafe: bool = False
    note: str = ""

    @property
    def helper(self) -> str:
        """The function that stands in for every use, if there is one."""
        first = self.recipes[0] if self.recipes else None
        is_plain = first and first.after is None and not (first.when or first.use or first.safe_if)
        return first.helper if first and is_plain else ""


@cache
def successor(name: str, settings: Settings) -> Successor | None:
    """The first that works on the target without a warning; if several do, one that the minimum has too."""
    found = list(_candidates(name, settings, _LONGEST_CHAIN))
    minimum = target_for(name, settings).minimum
    shared = (
        one
        for one in found
        if not one.unsafe
        and (library_of(one.to) is not library_of(name) or catalogue.exists(one.to, minimum))
    )
    return next(shared, None) or next(iter(found), None)


def _candidates(name: str, settings: Settings, depth: int) -> Iterator[Successor]:
    recipes = tuple(loading.by_name(target_for(name, settings).library, "successors").get(name, ()))
    for step in _steps(name, settings, guesses=not recipes) if depth else ():
        if (
            not library_of(step.to)
            or catalogue.state(step.to, target_for(step.to, settings).release) == "works"
        ):
            yield step._replace(recipes=recipes)
        elif step.to != name:
            for later in _candidates(step.to, settings, depth - 1):
                yield Successor(
                    later.to, recipes + later.recipes, step.unsafe or later.unsafe, later.note or step.note
                )
    if recipes:
        yield Successor(recipes=recipes)


def _steps(name: str, settings: Settings, *, guesses: bool) -> Iterator[Successor]:
    """Where the tables send a name, then where they send its module, then where the sources show it went."""
    target = target_for(name, settings)
    table, module = tables.renames(target.library), name
    while module and (guesses or module == name):
        for row in filter(None, (table.get(module), table.get(f"{module}.*") if module != name else None)):
            yield from (Successor(new + name[len(module) :], (), row.unsafe, row.note) for new in row.to)
        module = module.rpartition(".")[0]
    entry, is_private = catalogue.entry(name) if guesses else None, catalogue.is_private(name)
    for heir in entry.heirs if entry else ():
        kind = "is private and may go in any release" if catalogue.is_private(heir) else "may be another API"
        note = f"{target.library.title}'s source leads there, but that name {kind}."
        yield Successor(heir) if is_private else Successor(heir, unsafe=True, note=note)
    namesakes = catalogue.namesakes(name, target.release) if entry and is_private else []
    for other in namesakes:
        if catalogue.took_over(other, name):
            yield Successor(other)
    if len(namesakes) == 1:
        yield Successor(namesakes[0], unsafe=True, note="Only the name shows that it is the same thing.")
