"""Whether a file may have a finding, told without parsing it."""

from __future__ import annotations

import re
from functools import cache, lru_cache
from typing import NamedTuple

from jaxfix.codemods import catalogue
from jaxfix.codemods.analysis import scanning
from jaxfix.codemods.analysis.lexical import words_in
from jaxfix.codemods.analysis.skim import Skim
from jaxfix.codemods.analysis.versions import Version
from jaxfix.codemods.catalogue import parameters as signatures
from jaxfix.codemods.checking.settings import Settings
from jaxfix.codemods.upgrades.constructs import HANDLED
from jaxfix.codemods.upgrades.names import tables
from jaxfix.codemods.upgrades.names.scope import is_rejected, rejected_part

OPTION_SETTERS = frozenset({"jax.config.update", "jax.config.config.update", "jax._src.config.update"})
_PATCHED_BY_KEYWORD = re.compile(rb"patch\.(?:multiple|object)\(\s*(?:target=)?['\"]?jax['\"]?,\s*\w+=")


class Losses(NamedTuple):
    """How calls that once worked, or that a later release takes, can fail on the target."""

    keywords: frozenset[str]
    most_positional: int | None


def names(skim: Skim, settings: Settings) -> bool:
    return _has_rejected_name(skim, settings.target)


@lru_cache(maxsize=1)  # two rules ask in turn
def _has_rejected_name(skim: Skim, target: Version) -> bool:
    if lost_modules(skim, target):
        return True
    if not OPTION_SETTERS.isdisjoint(skim.names):
        options = re.findall(rb"['\"](jax\w+)['\"]", skim.code)
        if any(is_rejected(f"jax.config.{option.decode()}", target) for option in options):
            return True
    return bool(rejected_names(skim, target))


@lru_cache(maxsize=1)
def rejected_names(skim: Skim, target: Version) -> set[str]:
    rejected = {name for name in skim.names if is_rejected(name, target)}
    if starred := {entry.module for entry in skim.imports if entry.name == "*"}:
        # Any word may have come from a star import, but only those that JAX once had are its own.
        rejected = {
            name for name in rejected if name.rpartition(".")[0] not in starred or catalogue.entry(name)
        }
    rejected = {name for name in rejected if not _is_in_a_subpackage(name, skim.code, target)}
    if rejected:  # most of what is left is documentation that mentions a name
        rejected &= Skim(skim.project, skim.path, scanning.without_prose(skim.code)).names
    if skim.names and _PATCHED_BY_KEYWORD.search(skim.code):
        words = {f"jax.{word}" for word in words_in(skim.code)}
        rejected |= {name for name in words if catalogue.entry(name) and is_rejected(name, target)}
    return rejected


def _is_in_a_subpackage(name: str, code: bytes, target: Version) -> bool:
    """`models.jax.layers` is the project's own, since JAX never had a `jax.layers`."""
    part = rejected_part(name, target)
    spelled = part.encode()
    return not catalogue.entry(part) and code.count(b"." + spelled) == code.count(spelled) > 0


def lost_modules(skim: Skim, target: Version) -> set[str]:
    """The failing parts of its imports that `rejected_names` does not show."""
    imports = [entry for entry in skim.imports if entry.module.startswith("jax.")]
    starred = {rejected_part(entry.module, target) for entry in imports if entry.name == "*"} - {""}
    return starred | {entry.module for entry in imports if is_lost_module(entry.module, target)}


@cache
def is_lost_module(module: str, target: Version) -> bool:
    """Whether importing it fails, though the name lives on as an attribute."""
    return (
        bool(catalogue.exists(module, target))
        and catalogue.was_module(module)
        and not catalogue.importable(module, target)
    )


def parameters(skim: Skim, settings: Settings) -> bool:
    return bool(suspect_functions(skim, settings.target))


def suspect_functions(skim: Skim, target: Version) -> list[str]:
    """The functions that a file may call in a way that the target rejects."""
    return [name for name in skim.names if (lost := losses(name, target)) and _may_hit(skim, name, lost)]


def _may_hit(skim: Skim, name: str, lost: Losses) -> bool:
    code = skim.code
    keywords = {keyword for keyword in lost.keywords if skim.contains(keyword)}
    if not keywords and lost.most_positional is None:
        return False
    for word in {
        name.rpartition(".")[2],
        *(alias for alias, value in skim.borrowed_aliases if value == name),
    }:
        for shape in scanning.call_shapes(code, word):
            if lost.most_positional is not None and shape.positional > lost.most_positional:
                return True
            if not keywords.isdisjoint(shape.keywords):
                return True
            if "**" in shape.keywords and any(_is_key(code, keyword) for keyword in keywords):
                return True
    return False


def _is_key(code: bytes, keyword: str) -> bool:
    return bool(re.search(rb"%b(?<!\w%b)(?:['\"]\s*:|\s*=)" % (keyword.encode(), keyword.encode()), code))


@cache
def losses(name: str, target: Version) -> Losses | None:
    now = signatures.signature(name, target)
    if now is None or catalogue.state(name, target) != "works" or name in HANDLED:
        return None
    history = signatures.history(name)
    others = [signature for _, signature in history if signature]
    ever = frozenset().union(*(signature.keywords for signature in others))
    if len(others) < len(history) or history[0][0] > (catalogue.life(name, target) or history[0])[0]:
        ever |= now.names  # its earlier signatures are not known, and may have allowed these by name
    lost = ever - now.keywords
    if now.more_keywords and lost:
        lost &= now.names | tables.keywords().get(name, {}).keys()
    lost = frozenset(k for k in lost | now.deprecated | now.refused if f"{name}({k}=)" not in HANDLED)
    marked = [
        index for index, found in enumerate(now.positional) if found in lost & (now.deprecated | now.refused)
    ]
    has_shrunk = not now.more_positional and any(len(old.positional) > len(now.positional) for old in others)
    most = min(marked, default=len(now.positional) if has_shrunk else None)
    return Losses(lost, most) if lost or most is not None else None
