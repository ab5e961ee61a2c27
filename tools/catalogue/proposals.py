"""What the reviewed tables do not cover yet, written so that accepted lines can be pasted into them."""

import itertools
import json
import textwrap
from collections.abc import Iterator

from jaxfix.codemods.catalogue import is_private, parameters
from jaxfix.codemods.catalogue.libraries import JAX, library_of
from jaxfix.codemods.upgrades.names import tables
from jaxfix.codemods.upgrades.recipes.loading import by_name
from tools.catalogue.history import History, Record


def proposals(history: History, since: set[str]) -> Iterator[str]:
    """For the changes made in some releases: moves, renames, names that need advice, and lost keywords."""
    moves: dict[str, dict[str, list[str]]] = {}
    others, keywords = [], []
    for name, record in history.records():
        module, _, last = name.rpartition(".")
        if is_private(name) or not record.states:
            continue
        if record.state == "+":
            keywords += _lost_keywords(name, record, since)
        elif record.state != "?" and record.states[-1][0] in since and not _is_covered(history, name, record):
            home, _, new = record.public[0].rpartition(".") if record.public else ("", "", "")
            if new == last:
                moves.setdefault(module, {}).setdefault(home, []).append(last)
            else:
                others.append(
                    f'"{name}" = "{"".join(record.public[:1])}"  # {" ".join(record.message.split())}'
                )
    yield "# moves.toml"
    for module, homes in moves.items():
        yield f'\n["{module}"]'
        yield from (_listing(home, names) for home, names in sorted(homes.items()))
    yield from [
        "\n# names.toml: under [renamed], or under [advice] where no successor is shown",
        *others,
    ]
    yield from ["\n# keywords.toml", *keywords]


def _is_covered(history: History, name: str, record: Record) -> bool:
    """By a table, or by being no more than an import of a module that was never meant to export it."""
    parent = name.rpartition(".")[0]
    library = library_of(name) or JAX
    if {name, parent, f"{parent}.*"} & (
        tables.renames(library).keys() | by_name(library, "successors").keys()
    ):
        return True
    is_module = record.target in history.namespaces and bool(history.namespaces[record.target].importable)
    return (
        is_module
        or not (record.message or record.was_exported)
        or (bool(tables.advice(name)) and not record.public)
    )


def _listing(home: str, names: list[str]) -> str:
    line = f'"{home}" = {json.dumps(names)}'
    wrapped = textwrap.fill(
        json.dumps(names)[1:-1] + ",", 110, initial_indent="    ", subsequent_indent="    "
    )
    return line if len(line) <= 110 else f'"{home}" = [\n{wrapped}\n]'


def _lost_keywords(name: str, record: Record, since: set[str]) -> Iterator[str]:
    known = [(release, parameters.parse(text[1:-1])) for release, text in record.signatures if text]
    for (_, old), (release, new) in itertools.pairwise(known):
        lost = (old.keywords - old.deprecated) - (new.names - new.deprecated)
        for keyword in sorted(lost - tables.keywords(name).keys()) if release in since else ():
            place = old.positional.index(keyword) if keyword in old.positional else len(new.positional)
            heir = next((found for found in new.positional[place : place + 1] if found not in old.names), "")
            yield f'["{name}"]\n{keyword} = "{heir}"'
