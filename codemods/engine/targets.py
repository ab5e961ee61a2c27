"""The release of JAX that a project is on, and the release of each library that suits a target."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain, groupby
from operator import itemgetter
from typing import TYPE_CHECKING, NamedTuple

from jaxfix.codemods.analysis.versions import Version, format_version
from jaxfix.codemods.catalogue import compatibility
from jaxfix.codemods.catalogue.compatibility import installs, parsed
from jaxfix.codemods.catalogue.releases import known_releases
from jaxfix.codemods.checking.settings import LibraryTarget
from jaxfix.codemods.sources import environments
from jaxfix.codemods.sources.discovery import display_name, is_requirements, listing
from jaxfix.codemods.sources.document import Document, decode, read_bytes
from jaxfix.codemods.sources.errors import SourceError
from jaxfix.codemods.sources.requirements import Declaration, declarations, included

if TYPE_CHECKING:
    from packaging.specifiers import SpecifierSet

_LARGEST_LOCK = 100_000_000
_MANIFESTS = ("pyproject.toml", "setup.py", "setup.cfg")
_FIRST_SHARED_NUMBER = (0, 3, 0)  # before it, jaxlib counted its releases apart

Declared = Sequence[tuple[str, Declaration]]  # each with the path of its file
Uses = Callable[[str, str], bool]  # whether the project uses a part of a library, as "nnx" of "flax"


class Release(NamedTuple):
    version: Version
    source: str  # as "from uv.lock"
    oldest: Version | None = None  # where the file names several, for different Pythons or platforms


class Requirements(NamedTuple):
    """What a folder or script declares, then each folder above it; and what the project has installed."""

    levels: tuple[Declared, ...]
    installed: Mapping[str, str]

    def release(self, name: str) -> Release | None:
        known = known_releases() if name == "jax" else list(compatibility.releases(name))
        present = _installed(name, self.installed)
        for level in self.levels:
            if found := _declared(_about(name, level), known, present):
                return found
        return present

    def declares(self, name: str) -> bool:
        return any(e.name == name and e.role != "optional" for level in self.levels for _, e in level)

    def floor(self, rewritten: Mapping[str, Document]) -> Release | None:
        """The oldest JAX that the nearest requirement allows, now that some files have been rewritten."""
        for path, pairs in groupby(chain(*self.levels), key=itemgetter(0)):
            declared = declared_in([rewritten[path]], lambda *_: None) if path in rewritten else pairs
            for _, entry in declared:
                if entry.name == "jax" and entry.role != "locked" and entry.specifier:
                    bounds = [s.version.removesuffix(".*") for s in entry.specifier if s.operator[0] in "=>~"]
                    floors = parsed(bounds)
                    return Release(max(floors), display_name(path)) if floors else None
        return None

    def beside_jaxfix(self) -> Release | None:
        found = _installed("jax", environments.installed(filter(None, sys.path)))
        return found if found and self._allows_jax(found.version) else None

    def newest_usable(self, uses: Uses) -> Release:
        """The newest JAX known, unless the project uses a part of a library that has yet to catch up."""
        newest = known_releases()[-1]
        for name in compatibility.libraries():
            for part in compatibility.lost_parts(name, newest):
                last, own = compatibility.last_jax_for(name, part), self.release(name)
                is_known = not own or compatibility.runs(name, own.version, newest, part) is False
                if is_known and self._allows_jax(last) and uses(name, part):
                    return Release(last, f"the newest on which {name}.{part} runs")
        return Release(newest, "the newest known")

    def _allows_jax(self, version: Version) -> bool:
        entries = (entry for level in self.levels for _, entry in _about("jax", level))
        return _allows((entry for entry in entries if entry.role == "required"), version)


def requirement_files(folder: str, names: list[str], on_error: Callable[[str, str], None]) -> list[Document]:
    """Those in a folder and in its `requirements`, and the files that they include."""
    inner = listing(os.path.join(folder, "requirements")) if "requirements" in names else []
    names = [*names, *(os.path.join("requirements", name) for name in inner)]
    paths = [path for name in names if is_requirements(path := os.path.join(folder, name))]
    documents = []
    for path in paths:
        try:
            documents.append(decode(path, read_bytes(path, _LARGEST_LOCK)))
        except SourceError as error:
            on_error(path, str(error))
        else:
            paths += [other for other in dict.fromkeys(included(documents[-1])) if other not in paths]
    return documents


def declared_in(documents: Iterable[Document], on_error: Callable[[str, str], None]) -> Declared:
    found = []
    for document in (document for document in documents if compatibility.is_mentioned(document.code)):
        try:
            found += [(document.path, entry) for entry in declarations(document) if entry.role != "oldest"]
        except SourceError as error:
            on_error(document.path, str(error))
    return found


def _about(name: str, level: Declared) -> Declared:
    own = [(path, entry) for path, entry in level if entry.name == name]
    if name != "jax":  # the other files may be for environments without JAX
        with_jax = {path for path, entry in level if entry.name == "jax"}
        return [pair for pair in own if pair[0] in with_jax] or own
    if any(entry.pin for _, entry in own):
        return own
    return own + [(path, entry) for path, entry in level if entry.name == "jaxlib" and _limits_jax(entry)]


def _limits_jax(jaxlib: Declaration) -> bool:
    release = installs(jaxlib, known_releases())
    is_bounded = bool(jaxlib.pin) or release != known_releases()[-1]
    return release is not None and release >= _FIRST_SHARED_NUMBER and is_bounded


def _declared(entries: Declared, known: Sequence[Version], present: Release | None) -> Release | None:
    """A pin, else what is installed if that is allowed, else the newest release below a bound."""
    main = [pair for pair in entries if pair[1].role != "optional"]
    if not present and not any(entry.specifier for _, entry in main):
        main = list(entries)
    resolved = [(version, path, entry) for path, entry in main if (version := installs(entry, known))]
    # Entries with markers are alternatives, for different Pythons or platforms. The other ranges all hold.
    ranges = [found for found in resolved if not found[2].pin and not found[2].marker]
    # A pin that the package itself excludes is in a stale lock, or a list for some other purpose.
    packaged = [e for _, path, e in ranges if e.role == "required" and path.lower().endswith(_MANIFESTS)]
    choices = [found for found in resolved if found not in ranges and _allows(packaged, found[0])]
    if pins := [found for found in choices if found[2].pin]:
        if all(entry.marker for *_, entry in pins):  # then a range beside them is another branch of the fork
            pins += [
                (present.version if present and _allows([entry], present.version) else version, path, entry)
                for version, path, entry in choices
                if not entry.pin and path == pins[0][1]
            ]
        newest, path, _ = max(pins, key=lambda found: found[0])
        oldest = min(version for version, other, _ in pins if other == path)
        return Release(newest, f"from {display_name(path)}", oldest if oldest < newest else None)
    if not (ranges or choices) or (present and _allows((entry for *_, entry in ranges), present.version)):
        return None
    version, path, _ = (min if ranges else max)(ranges or choices, key=lambda found: found[0])
    is_bounded = version < known[-1]
    return Release(version, f"the newest that {display_name(path)} allows") if is_bounded or present else None


def _allows(entries: Iterable[Declaration], version: Version) -> bool:
    return all(entry.specifier.contains(format_version(version)) for entry in entries)


def _installed(name: str, installed: Mapping[str, str]) -> Release | None:
    source = "from the installed JAX" if name == "jax" else "installed"
    return next((Release(version, source) for version in parsed([installed.get(name)])), None)


def library_targets(
    requirements: Requirements, jax: Version, given: Mapping[str, Version], uses: Uses
) -> tuple[LibraryTarget, ...]:
    """Each library takes its pinned or installed release if that runs beside the others, else the newest."""
    names = compatibility.libraries()
    own = {name: found for name in names if (found := requirements.release(name))}
    chosen = {name: Release(version, "as given") for name, version in given.items()}

    def move(name: str, within: SpecifierSet | None = None) -> None:
        if newest := compatibility.newest_running(name, jax, within):
            chosen[name] = Release(newest, "the newest that runs")

    for name in (name for name in names if name not in chosen):
        at_hand = filter(None, (own.get(name), _installed(name, requirements.installed)))
        if running := next((each for each in at_hand if not _fails(name, each.version, jax, uses)), None):
            chosen[name] = running
        else:
            move(name)
    fixed = [name for name in chosen if name in own or name in given]
    for _ in own:  # one move may force the next
        for name, other in _conflicts({name: chosen[name].version for name in fixed}):
            stays, other_stays = (chosen[each] == own.get(each) for each in (name, other))
            if stays and not other_stays:
                move(name)
            elif not stays and other not in given:
                move(other, compatibility.requires(name, chosen[name].version).get(other))
    leaving = {name: own[name].version for name in own.keys() & chosen if own[name][0] < chosen[name][0]}
    return tuple(
        LibraryTarget(
            name,
            version,
            leaving.get(name),
            source if name in leaving or name in given or requirements.declares(name) else "",
            name in given,
            _lost_part(name, version, jax, uses),
        )
        for name, (version, source, _) in sorted(chosen.items())
    )


def _fails(name: str, release: Version, jax: Version, uses: Uses) -> bool:
    """A part that no release runs is no reason to move."""
    parts = {"", *compatibility.parts(name)} - {*compatibility.lost_parts(name, jax)}
    failing = (part for part in parts if compatibility.runs(name, release, jax, part) is False)
    return any(not part or uses(name, part) for part in failing)


def _lost_part(name: str, release: Version, jax: Version, uses: Uses) -> str:
    lost = (
        p for p in compatibility.lost_parts(name, jax) if compatibility.runs(name, release, jax, p) is False
    )
    return next((part for part in lost if uses(name, part)), "")


def _conflicts(chosen: Mapping[str, Version]) -> list[tuple[str, str]]:
    return [
        (name, other)
        for name, release in chosen.items()
        for other in chosen
        if not compatibility.admits(name, release, other, chosen[other])
    ]
