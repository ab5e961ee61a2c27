"""Whether a file may have a finding, told without parsing it."""

from __future__ import annotations

import re
from functools import cache, lru_cache
from typing import NamedTuple

from jaxfix.codemods import catalogue
from jaxfix.codemods.analysis import scanning
from jaxfix.codemods.analysis.lexical import words_in
from jaxfix.codemods.analysis.skim import Skim
from jaxfix.codemods.catalogue import parameters as signatures
from jaxfix.codemods.catalogue.libraries import JAX, library_of
from jaxfix.codemods.checking.settings import Settings
from jaxfix.codemods.checking.targets import exists, importable, target_for
from jaxfix.codemods.upgrades.constructs import HANDLED
from jaxfix.codemods.upgrades.names import tables
from jaxfix.codemods.upgrades.names.rejection import is_rejected, rejected_part

OPTION_SETTERS = frozenset({"jax.config.update", "jax.config.config.update", "jax._src.config.update"})
_PATCHED_BY_KEYWORD = re.compile(rb"patch\.(?:multiple|object)\(\s*(?:target=)?['\"]?jax['\"]?,\s*\w+=")


class Losses(NamedTuple):
    """How calls that once worked, or that a later release takes, can fail on the target."""

    keywords: frozenset[str]
    most_positional: int | None


def lost_options(skim: Skim, settings: Settings) -> set[str]:
    words = re.findall(rb"['\"](jax\w+)['\"]", skim.code) if OPTION_SETTERS & skim.names else ()
    return {name for name in (f"jax.config.{word.decode()}" for word in words) if is_rejected(name, settings)}


@lru_cache(maxsize=1)
def rejected_names(skim: Skim, settings: Settings) -> set[str]:
    rejected = {name for name in skim.all_names if is_rejected(name, settings)}
    if starred := {entry.module for entry in skim.imports if entry.name == "*"}:
        # Any word may have come from a star import, but only those that JAX once had are its own.
        rejected = {
            name for name in rejected if name.rpartition(".")[0] not in starred or catalogue.entry(name)
        }
    rejected = {name for name in rejected if not skim.project.find_file(name.partition(".")[0], skim.path)}
    rejected = {name for name in rejected if not _is_in_a_subpackage(name, skim.code, settings)}
    if rejected:  # most of what is left is documentation that mentions a name
        rejected &= Skim(skim.project, skim.path, scanning.without_prose(skim.code)).all_names
    if skim.names and _PATCHED_BY_KEYWORD.search(skim.code):
        words = {f"jax.{word}" for word in words_in(skim.code)}
        rejected |= {name for name in words if catalogue.entry(name) and is_rejected(name, settings)}
    return rejected


def _is_in_a_subpackage(name: str, code: bytes, settings: Settings) -> bool:
    """`models.jax.layers` is the project's own, since JAX never had a `jax.layers`."""
    part = rejected_part(name, settings)
    spelled = part.encode()
    return not catalogue.entry(part) and code.count(b"." + spelled) == code.count(spelled) > 0


def lost_modules(skim: Skim, settings: Settings) -> set[str]:
    """The failing parts of its imports that `rejected_names` does not show."""
    imports = [entry for entry in skim.imports if library_of(entry.module)]
    starred = {rejected_part(entry.module, settings) for entry in imports if entry.name == "*"} - {""}
    return starred | {entry.module for entry in imports if is_lost_module(entry.module, settings)}


@cache
def is_lost_module(module: str, settings: Settings) -> bool:
    """Whether importing it fails, though the name lives on as an attribute."""
    return (
        bool(exists(module, settings)) and catalogue.was_module(module) and not importable(module, settings)
    )


def suspect_functions(skim: Skim, settings: Settings) -> list[str]:
    """The functions that a file may call in a way that the target rejects."""
    return [
        name for name in skim.all_names if (lost := losses(name, settings)) and _may_hit(skim, name, lost)
    ]


def _may_hit(skim: Skim, name: str, lost: Losses) -> bool:
    code = skim.code
    keywords = {keyword for keyword in lost.keywords if skim.contains(keyword)}
    if not keywords and lost.most_positional is None:
        return False
    for word in {
        name.rpartition(".")[2],
        *(alias for alias, value in skim.borrowed_aliases if value == name),
    }:
        for call in scanning.calls_of(code, word):
            if lost.most_positional is not None and len(call.positional) > lost.most_positional:
                return True
            if not keywords.isdisjoint(call.keywords):
                return True
            if "**" in call.keywords and any(_is_key(code, keyword) for keyword in keywords):
                return True
    return False


def _is_key(code: bytes, keyword: str) -> bool:
    return bool(re.search(rb"%b(?<!\w%b)(?:['\"]\s*:|\s*=)" % (keyword.encode(), keyword.encode()), code))


@cache
def losses(name: str, settings: Settings) -> Losses | None:
    library, target = target_for(name, settings)[:2]
    now = signatures.signature(name, target)
    history = signatures.history(name)
    if not history or catalogue.state(name, target) != "works" or name in HANDLED:
        return None
    if now is None:  # the source no longer shows it, but what had gone by then stays gone
        last = next((found for since, found in reversed(history) if found and since <= target), None)
        gone = frozenset(tables.keywords(name).keys() - last.names) if last else None
        return Losses(gone, None) if gone else None
    others = [signature for since, signature in history if signature and (library is JAX or since <= target)]
    ever = frozenset().union(*(signature.keywords for signature in others))
    is_partial = not all(found for _, found in history)
    if is_partial or history[0][0] > (catalogue.life(name, target) or history[0])[0]:
        # Its earlier signatures are not known, and may have allowed these by name.
        ever |= now.names | tables.keywords(name).keys()
    lost = ever - now.keywords
    if now.more_keywords and lost:
        lost &= now.names | tables.keywords(name).keys()
    lost = frozenset(k for k in lost | now.deprecated | now.refused if f"{name}({k}=)" not in HANDLED)
    marked = [
        index for index, found in enumerate(now.positional) if found in lost & (now.deprecated | now.refused)
    ]
    has_shrunk = not now.more_positional and any(len(old.positional) > len(now.positional) for old in others)
    most = min(marked, default=len(now.positional) if has_shrunk else None)
    return Losses(lost, most) if lost or most is not None else None
