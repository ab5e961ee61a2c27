"""The parameters that a public function or class had in each release."""

from functools import cache
from typing import NamedTuple

from jaxfix.codemods import catalogue
from jaxfix.codemods.analysis.versions import Version


class Signature(NamedTuple):
    positional: tuple[str, ...]
    keywords: frozenset[str]  # those that may be given by name
    deprecated: frozenset[str]  # giving one warns
    refused: frozenset[str]  # still listed, but giving one raises
    more_positional: bool
    more_keywords: bool

    @property
    def names(self) -> frozenset[str]:
        return self.keywords.union(self.positional)


@cache
def history(name: str) -> tuple[tuple[Version, Signature | None], ...]:
    """Each release that changed the signature, oldest first. None where the source does not show it."""
    entry = catalogue.entry(name)
    changes = (change.partition("(") for change in entry.signatures.split()) if entry else ()
    return tuple((catalogue.version(since), parse(rest[:-1]) if rest else None) for since, _, rest in changes)


def signature(name: str, release: Version) -> Signature | None:
    """The signature in a release, or the last one it had if the name has gone."""
    return next((found for since, found in reversed(history(name)) if since <= release), None)


def parse(text: str) -> Signature:
    """`a,/,b=,*,~c=,**`: `=` marks a default, `~` a deprecated parameter and `-` a refused one."""
    items = text.split(",") if text else []
    star = next((index for index, item in enumerate(items) if item in ("*", "*args")), len(items))
    slash = items.index("/") if "/" in items else 0

    def names(part: list[str]) -> list[str]:
        return [item.strip("~-=") for item in part if item[0] not in "*/"]

    return Signature(
        positional=tuple(names(items[:star])),
        keywords=frozenset(names(items[slash:])),
        deprecated=frozenset(names([item for item in items if item[0] == "~"])),
        refused=frozenset(names([item for item in items if item[0] == "-"])),
        more_positional="*args" in items,
        more_keywords="**" in items,
    )
