"""What the catalogues, tables and recipes know of one name, as text."""

from __future__ import annotations

from collections.abc import Iterator
from difflib import get_close_matches
from itertools import groupby

from jaxfix.codemods import catalogue
from jaxfix.codemods.analysis.skim import CONVENTIONAL
from jaxfix.codemods.analysis.versions import format_version
from jaxfix.codemods.catalogue import parameters
from jaxfix.codemods.catalogue.libraries import library_of
from jaxfix.codemods.catalogue.releases import known_releases
from jaxfix.codemods.checking.settings import Settings
from jaxfix.codemods.checking.targets import target_for
from jaxfix.codemods.upgrades import constructs
from jaxfix.codemods.upgrades.names import tables
from jaxfix.codemods.upgrades.names.rejection import is_left_to_others, rejected_part
from jaxfix.codemods.upgrades.names.reports import advice
from jaxfix.codemods.upgrades.names.successors import successor
from jaxfix.codemods.upgrades.recipes import loading
from jaxfix.codemods.upgrades.recipes.choosing import action
from jaxfix.codemods.upgrades.recipes.reading import Recipe

_ALIASES = CONVENTIONAL | {
    "np": "numpy",
    "ocp": "orbax.checkpoint",
    "hk": "haiku",
    "eqx": "equinox",
    "nnx": "flax.nnx",
    "nn": "flax.linen",
}
_STATES = {"works": "present", "warns": "deprecated", "missing": "removed", "unknown": "cannot be told"}


def history(spelled: str) -> str:
    """Raises LookupError, with a hint if there is one, for a name that no catalogue has."""
    root, dot, rest = spelled.partition(".")
    name, newest = _ALIASES.get(root, root) + dot + rest, known_releases()[-1]
    settings = Settings(newest, newest, frozenset())
    entry = catalogue.entry(name) if library_of(name) else None
    if entry is None and (methods := _methods(name)):
        return "\n".join([name, "", *methods])
    if entry is None:
        raise LookupError((advice(name, settings) or _nearest(name)) if library_of(name) else "")
    title, signed = target_for(name, settings).library.title, parameters.history(name)
    events = [(since, _STATES[state]) for since, state in entry.states]
    texts = (text.partition("(")[2] for text in entry.signatures.split())
    shown = [(since, _readable(text)) for (since, _), text in zip(signed, texts, strict=True) if text]
    events += [(next(run)[0], f"takes ({text}") for text, run in groupby(shown, key=lambda pair: pair[1])]
    lines = [
        f"  {title} {format_version(since):8} {what}" for since, what in sorted(events, key=lambda e: e[0])
    ]
    return "\n".join([name, *lines, "", *_remedies(name, settings)]).rstrip()


def _nearest(name: str) -> str:
    """Among the names of every release."""
    module, _, word = name.rpartition(".")
    close = get_close_matches(word, catalogue.members(module), n=1)
    return f"The nearest name is {module}.{close[0]}." if close else ""


def _methods(name: str) -> list[str]:
    """The catalogues list no members of classes, but recipes know of some."""
    library, word = library_of(name), name.rpartition(".")[2]
    recipes = loading.shipped(library) if library and name.count(".") > 1 else ()
    known = (
        one for one in recipes if any(pattern.receiver and pattern.word == word for pattern in one.before)
    )
    return [_described(recipe).replace("{name}", f".{word}") for recipe in known]


def _readable(signature: str) -> str:
    items = signature.removesuffix(")").split(",")
    marked = (
        item.lstrip("~-") + {"~": " [deprecated]", "-": " [refused]"}.get(item[:1], "") for item in items
    )
    return ", ".join(marked).replace("=", "=...") + ")"


def _remedies(name: str, settings: Settings) -> Iterator[str]:
    library = target_for(name, settings).library
    if is_left_to_others(name):
        owners = (
            rule for rule in constructs.RULES if any(f"{name}.".startswith(f"{n}.") for n in rule.names)
        )
        option = next((f"--explain {rule.name}" for rule in owners), "--list-rules")
        yield f"A rule of its own rewrites it: see jaxfix {option}."
    elif rejected_part(name, settings):
        found = successor(name, settings)
        if found is None:
            yield advice(name, settings)
        elif found.to:
            yield f"Successor: {found.to}{' (an unsafe fix)' * found.unsafe}. {found.note}".rstrip()
        yield from map(_described, found.recipes if found else ())
    yield from (f"{old}= is now {row.to}=." for old, row in tables.keywords(name).items() if row.to)
    dated = (recipe for recipe in loading.shipped(library) if any(p.name == name for p in recipe.before))
    recipes = [*loading.by_name(library, "parameters").get(name, ()), *dated]
    yield from (_described(recipe).replace("{name}", name) for recipe in recipes)


def _described(recipe: Recipe) -> str:
    conditions = [f"{name}: {', '.join(tests)}" for name, tests in recipe.when] + [
        f"use: {use}" for use in recipe.use
    ]
    since = format_version(recipe.since or recipe.warns or known_releases()[-1])
    said = [
        recipe.message.replace("{since}", since),
        f"The fix {action(recipe)}." if recipe.has_rewrite else "",
    ]
    opening = f"{recipe.rule} ({'; '.join(conditions)}):" if conditions else f"{recipe.rule}:"
    return " ".join(filter(None, [opening, *said, recipe.note, recipe.advice]))
