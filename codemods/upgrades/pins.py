"""The rule `dependency-pin`: requirements that cannot be installed, or do not run, beside the target JAX."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple
from zlib import crc32

from jaxfix.codemods.analysis.project import Project
from jaxfix.codemods.analysis.versions import Version, format_version
from jaxfix.codemods.catalogue import compatibility
from jaxfix.codemods.catalogue.compatibility import installs, parsed, requires, spelled
from jaxfix.codemods.catalogue.releases import known_releases
from jaxfix.codemods.checking.finding import Finding, Place
from jaxfix.codemods.checking.settings import Settings
from jaxfix.codemods.editing.fix import Declined, Edit, Fix
from jaxfix.codemods.sources.document import Document
from jaxfix.codemods.sources.errors import SourceError
from jaxfix.codemods.sources.requirements import Declaration, declarations, spans
from jaxfix.codemods.upgrades import PINS, needs

if TYPE_CHECKING:
    from packaging.specifiers import SpecifierSet

_JAXLIB = re.compile(r"jaxlib|jax-(cuda|rocm)\d*-(plugin|pjrt)")
_PYTHONS = [f"3.{minor}" for minor in range(6, 20)]
_LISTED = 20  # a frozen environment has hundreds
_REFRESH = {
    "uv.lock": "uv lock {upgrades}",
    "poetry.lock": "poetry update --lock {names}",
    "pdm.lock": "pdm update --no-sync {names}",
    "Pipfile.lock": "pipenv lock",
    "pixi.lock": "pixi update {names}",
    "conda-lock.yml": "conda-lock",
}


class _Stale(NamedTuple):
    entry: Declaration
    why: str  # a sentence
    specifier: str | None  # what should stand there, if any release will do


def check(project: Project, path: str, settings: Settings) -> Iterator[Finding]:
    document = project.document(path)
    try:
        entries: Sequence[Declaration] = declarations(document)
    except SourceError:
        return  # the summary says so
    # A plain list may be one of several. Any other file is a whole environment, perhaps without JAX.
    is_list = document.path.endswith((".txt", ".in")) and all(entry.role != "locked" for entry in entries)
    of_jax = {"jax", *compatibility.libraries()} - {"numpy"}
    if not is_list and of_jax.isdisjoint(entry.name for entry in entries):
        return
    target = _Target(settings)
    entries = _in_force(entries, target)
    stale = [found for entry in entries if (found := target.stale(entry))]
    moves = list(_moves(document, stale, entries, target)) if stale else []
    others = [
        *needs.undeclared(project, document, entries, settings),
        *needs.uncapped(project, document, entries, settings, {found.entry.name for found in stale}),
        *needs.lost_extras(document, entries, settings),
    ]
    # One fix for the file: pip could not install a set of which only a part has moved.
    edits = tuple(edit for _, edit in moves + others if edit)
    fix = Fix("unsafe", edits, basis=((document.path, crc32(document.code)),))
    for finding, edit in moves + others:
        yield finding._replace(fix=fix, reason="changes-environment") if edit else finding


def _moves(
    document: Document, stale: list[_Stale], entries: Sequence[Declaration], target: _Target
) -> Iterator[tuple[Finding, Edit | None]]:
    names = {found.entry.name for found in stale}
    where = spans(document.code, (entry for entry in entries if entry.name in names))

    def place(entry: Declaration) -> Place:
        start, _, end = where.get(id(entry), (0, 0, 0))
        return needs.place(document, start, end)

    if stale[0].entry.role == "locked":
        yield _lock_finding(document, stale, place(stale[0].entry), target), None
        return
    for found in stale:
        entry, why, specifier = found
        said = [why, f"Change it to {specifier}, then install again and run the tests." * bool(specifier)]
        if found is stale[0] and (rest := target.unjudged(entries)):
            listed = ", ".join(rest[:_LISTED]) + f" and {len(rest) - _LISTED} more" * (len(rest) > _LISTED)
            said.append(f"Not checked, and perhaps too old for that JAX, its Python or its NumPy: {listed}.")
        finding = Finding(PINS.name, place(entry), " ".join(filter(None, said)))
        if refusal := _why_not(found, id(entry) in where):
            yield finding.without_fix(refusal), None
        else:
            yield (
                finding,
                Edit(document.path, *where[id(entry)][1:], _spaced(specifier or "", entry).encode()),
            )


def _in_force(entries: Sequence[Declaration], target: _Target) -> list[Declaration]:
    """Not those for a Python that the target lacks, nor the older branches of a forked lock file."""
    kept = [entry for entry in entries if entry.role != "oldest" and target.has_python_for(entry)]
    locked = sorted((entry for entry in kept if entry.role == "locked"), key=lambda e: parsed([e.pin]))
    newest = {entry.name: entry for entry in locked}
    return [entry for entry in kept if entry.role != "locked" or newest[entry.name] is entry]


def _why_not(stale: _Stale, is_placed: bool) -> Declined | None:
    if stale.specifier is None:
        nightly = compatibility.NIGHTLY.get(stale.entry.name)
        remedy = f"try {nightly} in its place" if nightly else "replace the library"
        return Declined(f"{remedy}, or stay on an older JAX", "no-release-runs")
    if stale.entry.dialect == "conda":
        return Declined("a conda channel may not have that release", "conda-package")
    return None if is_placed else Declined("it is not written out in one piece", "not-one-piece")


def _lock_finding(document: Document, stale: list[_Stale], place: Place, target: _Target) -> Finding:
    names = [found.entry.name for found in stale]
    by_name = _REFRESH.get(name := os.path.basename(document.path))
    tool = "uv pip compile" if b"uv pip compile" in document.code else "pip-compile"
    exported = name.startswith("pylock") or b"uv export" in document.code
    command = by_name or ("uv lock {upgrades} && uv export" if exported else tool + " {upgrades}")
    command = command.format(names=" ".join(names), upgrades=" ".join(f"-P {name}" for name in names))
    rest = "" if by_name else ", with the arguments that made the file"
    listed = ", ".join(f"{entry.name} {entry.pin or entry.written}" for entry, *_ in stale)
    message = (
        f"This lock file does not suit {target.name}. It holds {listed}. "
        f"Move the pins that it is made from, then run `{command}`{rest}."
    )
    return Finding(PINS.name, place, message, reason="lock-file")


class _Target:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._jax = settings, settings.target
        self.name = f"JAX {format_version(settings.target)}"
        needed = requires("jax", self._jax).get("python")
        self._pythons = list(needed.filter(_PYTHONS)) if needed else _PYTHONS

    def has_python_for(self, entry: Declaration) -> bool:
        if entry.marker is None or "python" not in str(entry.marker):
            return True
        return any(
            entry.marker.evaluate(
                {"python_version": python, "python_full_version": f"{python}.0", "extra": ""}
            )
            for python in self._pythons
        )

    def stale(self, entry: Declaration) -> _Stale | None:
        if entry.name == "jax" or _JAXLIB.fullmatch(entry.name):
            return self._stale_jax(entry)
        if (found := self._stale_library(entry)) and (wanted := self._settings.library(entry.name)):
            python = requires(entry.name, wanted.target).get("python")
            if python and not all(version in python for version in self._pythons):
                return found._replace(why=f"{found.why} The release that suits needs Python {python}.")
        return found or self._unmet(entry)

    def _stale_jax(self, entry: Declaration) -> _Stale | None:
        own = installs(entry, known_releases())
        if own is None or entry.specifier.contains(format_version(self._jax)):
            return None
        if self._settings.minimum <= own <= self._jax or own > self._jax == known_releases()[-1]:
            return None
        if entry.name == "jax":
            python = requires("jax", self._jax).get("python")
            why = f"{entry} excludes the target, {self.name}."
            why += f" That needs Python {python}." if python else ""
            return _Stale(entry, why, _moved(entry, self._jax))
        if compatibility.admits("jax", self._jax, "jaxlib", own):
            return None
        why = f"{self.name} does not run with {entry}."
        return _Stale(entry, why, _moved(entry, compatibility.jaxlib_for(self._jax)))

    def _stale_library(self, entry: Declaration) -> _Stale | None:
        name, wanted = entry.name, self._settings.library(entry.name)
        if name not in compatibility.libraries():
            return None
        if wanted is None:
            return _Stale(entry, f"No release of {name} that was tried runs on {self.name}.", None)
        if wanted.lost_part:
            return _Stale(entry, compatibility.lost_part_advice(name, wanted.lost_part, self._jax), None)
        own = installs(entry, list(compatibility.releases(name)))
        if own is None or own == wanted.target or entry.specifier.contains(spelled(name, wanted.target)):
            return None
        if name == "numpy" and not wanted.is_given and own < wanted.target:
            return None  # other pins often cap NumPy, so pip is given the lowest bound and left to choose
        shown, specifier = f"{name} {spelled(name, own)}", _moved(entry, wanted.target)
        parts = ("", *(compatibility.parts(name) if own == wanted.leaving else ()))
        for part in parts:
            if compatibility.runs(name, own, self._jax, part) is False:
                return _Stale(
                    entry, f"{shown}{part and f' ({part})'} does not run on {self.name}.", specifier
                )
        if wanted.is_given:
            return _Stale(entry, f"{shown} is not the release given as its target.", specifier)
        if own == wanted.leaving:
            return _Stale(
                entry, f"{shown} cannot be installed beside the releases that {self.name} needs.", specifier
            )
        return None

    def unjudged(self, entries: Sequence[Declaration]) -> list[str]:
        """The capped requirements of which nothing is known."""
        known = {*self._demands, *compatibility.libraries(), "jax", "requires-python"}
        capped = (e.name for e in entries if e.role == "required" and not e.specifier.contains("9999"))
        return [name for name in dict.fromkeys(capped) if name not in known and not _JAXLIB.fullmatch(name)]

    def _unmet(self, entry: Declaration) -> _Stale | None:
        name = entry.name.removeprefix("requires-")  # of Python
        demands = self._demands.get(name, [])
        bounds = [
            (part.version, who, wanted) for who, wanted in demands for part in wanted if part.operator == ">="
        ]
        own = [part.version.replace("*", "99") for part in entry.specifier]
        if not bounds:
            return None
        floor, who, wanted = max(bounds, key=lambda bound: parsed([bound[0]]))
        if any(entry.specifier.contains(version) and wanted.contains(version) for version in (floor, *own)):
            return None
        return _Stale(entry, f"{who} needs {name}{wanted}, which {entry} excludes.", f">={floor}")

    @cached_property
    def _demands(self) -> dict[str, list[tuple[str, SpecifierSet]]]:
        """What JAX, the libraries that move, and those that they bring along require of other packages."""
        from packaging.specifiers import SpecifierSet

        moving = (found for found in self._settings.libraries if found.leaving or found.is_given)
        pending = [("jax", self._jax), *((found.distribution, found.target) for found in moving)]
        demands = {
            name: [(f"The Python or NumPy of {self.name}", SpecifierSet(f">={oldest}"))]
            for name, oldest in compatibility.beside("numpy", requires("jax", self._jax).get("numpy")).items()
        }
        for name, release in pending:
            for other, specifier in requires(name, release).items():
                who = self.name if name == "jax" else f"{name} {spelled(name, release)}"
                demands.setdefault(other, []).append((who, specifier))
                if (found := self._settings.library(other)) and (other, found.target) not in pending:
                    pending.append((other, found.target))
        for who, protobuf in demands.get("protobuf", ()):
            for name, oldest in compatibility.beside("protobuf", protobuf).items():
                demands.setdefault(name, []).append((f"The protobuf of {who}", SpecifierSet(f">={oldest}")))
        return demands


def _moved(entry: Declaration, release: Version) -> str:
    """A pin stays a pin, and a range becomes one that starts at the release."""
    operator = re.match(r"\^|~=?|", entry.written.strip())
    kept = operator[0] if operator and "," not in entry.written else ""
    default = "==" * ("=" in entry.written) if entry.pin else ">="
    return (kept or default) + spelled(entry.name, release)


def _spaced(specifier: str, entry: Declaration) -> str:
    return re.sub(r"(?<==)(?=\d)", " ", specifier) if re.search(r"[<>=] \d", entry.written) else specifier
