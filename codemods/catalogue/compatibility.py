"""Which releases of the libraries round JAX run on which JAX. tools/compatibility makes the table."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING, Any

from jaxfix.codemods.analysis.versions import Version, format_version, parse_version
from jaxfix.codemods.catalogue.libraries import LIBRARIES
from jaxfix.codemods.catalogue.releases import known_releases

if TYPE_CHECKING:
    from packaging.specifiers import SpecifierSet

    from jaxfix.codemods.sources.requirements import Declaration

_FIRST_WITH_NUMPY_2, _LAST_NUMPY_1 = (0, 4, 26), (1, 26, 4)
# Libraries whose releases have stopped, but whose nightly builds follow JAX.
NIGHTLY = {"tensorflow-probability": "tfp-nightly"}


@cache
def _table() -> dict[str, Any]:
    with open(os.path.join(os.path.dirname(__file__), "compatibility.json"), encoding="utf-8") as file:
        table: dict[str, Any] = json.load(file)
    return table


def libraries() -> list[str]:
    """The distributions that the table knows, JAX aside."""
    return ["numpy", *(name for name in _table()["runs"] if "." not in name)]


def parts(library: str) -> list[str]:
    """Its subpackages that were measured apart, such as `nnx` of flax."""
    return [row.partition(".")[2] for row in _table()["runs"] if row.startswith(f"{library}.")]


def lost_parts(library: str, jax: Version) -> list[str]:
    """Those that run on a JAX in none of the library's releases, though they did on an older one."""
    return [part for part in parts(library) if _columns(f"{library}.{part}").get(jax) == []]


def last_jax_for(library: str, part: str) -> Version:
    return max(jax for jax, ran in _columns(f"{library}.{part}").items() if ran)


def lost_part_advice(library: str, part: str, jax: Version) -> str:
    newest, last = spelled(library, max(releases(library))), format_version(last_jax_for(library, part))
    fault = f"{library}.{part} does not run on JAX {format_version(jax)}"
    return f"{fault}, up to {library} {newest}: stay on JAX {last}."


@cache
def releases(library: str) -> dict[Version, str]:
    """Oldest first, each as the library spells it."""
    if library == "numpy":
        return {release: format_version(release) for release in known_releases(LIBRARIES[library])}
    return {parse_version(release): release for release in _table()["requires"].get(library, ())}


def spelled(library: str, release: Version) -> str:
    return releases(library).get(release) or format_version(release)


@cache
def requires(library: str, release: Version) -> dict[str, SpecifierSet]:
    """What a release declares, with its Python as "python"."""
    from packaging.requirements import Requirement

    lines = _table()["requires"].get(library, {}).get(spelled(library, release), ())
    return {found.name: found.specifier for found in map(Requirement, lines)}


def admits(library: str, release: Version, other: str, other_release: Version) -> bool:
    specifier = requires(library, release).get(other)
    return specifier is None or specifier.contains(format_version(other_release))


def runs(library: str, release: Version, jax: Version, part: str = "") -> bool | None:
    """None where the releases of JAX that were tried do not tell."""
    if library == "numpy":
        return admits("jax", jax, library, release) and (jax >= _FIRST_WITH_NUMPY_2 or release < (2, 0, 0))
    columns = _columns(f"{library}.{part}" if part else library)
    older = max((column for column in columns if column <= jax), default=None)
    newer = min((column for column in columns if column >= jax), default=max(columns))
    is_tried = release <= max(releases(library))
    if older == jax and is_tried:
        return _is_within(release, columns[jax])
    if not admits(library, release, "jax", jax):
        return False
    if not older or not is_tried:
        return None
    verdicts = {_is_within(release, columns[column]) for column in (older, newer)}
    # It may fail on the older JAX for being too new, and on the newer for being too old.
    is_between = columns[older] and columns[newer] and columns[older][1] < release < columns[newer][0]
    return None if len(verdicts) > 1 or is_between else verdicts.pop()


@cache
def newest_running(library: str, jax: Version, within: SpecifierSet | None = None) -> Version | None:
    """Where possible, one whose parts all run too."""
    if library == "numpy":
        return max(releases(library)) if jax >= _FIRST_WITH_NUMPY_2 else _LAST_NUMPY_1
    known = [r for r, text in reversed(releases(library).items()) if within is None or text in within]
    if jax < min(columns := _columns(library)):
        # Libraries that declare no bound would otherwise seem to suit any old JAX.
        known = [release for release in known if release <= min(columns[min(columns)], default=release)]
    for wanted in (["", *parts(library)], [""]):
        for accepted in ({True}, {True, None}):
            for release in known:
                if all(runs(library, release, jax, part) in accepted for part in wanted):
                    return release
    return None


def beside(package: str, required: SpecifierSet | None) -> dict[str, str]:
    """The oldest releases of common packages that work with the NumPy or protobuf which is required."""
    import tomllib

    with open(os.path.join(os.path.dirname(__file__), "beside-numpy.toml"), "rb") as file:
        sections = tomllib.load(file)[package]
    bounds = parsed(part.version for part in required or () if part.operator == ">=")
    due = (rows for first, rows in sections.items() if any(parse_version(first) <= bound for bound in bounds))
    return {name: oldest for rows in due for name, oldest in rows.items()}


def jaxlib_for(jax: Version) -> Version:
    """Some releases of JAX came without a jaxlib of their own."""
    with open(os.path.join(os.path.dirname(__file__), "jaxlibs.txt"), encoding="utf-8") as file:
        return max((release for release in parsed(file) if release <= jax), default=jax)


@cache
def _columns(row: str) -> dict[Version, list[Version]]:
    """By JAX: the oldest and the newest release that ran, then those between them that failed."""
    return {parse_version(jax): list(map(parse_version, ran)) for jax, ran in _table()["runs"][row].items()}


def _is_within(release: Version, ran: list[Version]) -> bool:
    return bool(ran) and ran[0] <= release <= ran[1] and release not in ran[2:]


def installs(entry: Declaration, known: Sequence[Version]) -> Version | None:
    """The release that an installer takes. One that a bound names may be older than all those known."""
    if pinned := parsed([entry.pin]):
        return pinned[0]
    specifier = entry.specifier
    allowed = (release for release in reversed(known) if specifier.contains(format_version(release)))
    bounds = [
        part.version.removesuffix(".*") for part in specifier if part.operator in ("<", "<=", "==", "~=")
    ]
    below = next(iter(parsed(bounds)), None) if known else None
    return next(allowed, below if below and below <= known[0] else None)


def parsed(texts: Iterable[str | None]) -> list[Version]:
    """Those that are releases."""
    found = []
    for text in filter(None, texts):
        with suppress(ValueError):
            found.append(parse_version(text if "." in text else f"{text}.0"))
    return found


def is_mentioned(code: bytes) -> bool:
    """Whether a file may name JAX or one of the libraries, which spares parsing the others."""
    text = code.lower().replace(b"_", b"-")
    return any(name.encode() in text for name in ("jax", *libraries()))
