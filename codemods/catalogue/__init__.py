"""Which names each release of a library has. The data is generated: docs/catalogue.md gives its format.

Nothing is parsed up front. A look-up bisects the text for one section, and searches that for one line.
"""

import os
import re
from bisect import bisect_left
from functools import cache
from typing import Literal, NamedTuple

from jaxfix.codemods.analysis.versions import Version, parse_version
from jaxfix.codemods.catalogue.libraries import JAX, library_of

FORMAT = b"jaxfix-catalogue 1\n"

State = Literal["works", "warns", "missing", "unknown"]
_STATES: dict[str, State] = {"+": "works", "~": "warns", "-": "missing", "?": "unknown"}
Timeline = tuple[tuple[Version, State], ...]


class Entry(NamedTuple):
    states: Timeline
    signatures: str  # as written; `parameters.py` reads them
    heirs: tuple[str, ...]  # where the same object was found after the name had gone, public names first


class Life(NamedTuple):
    """The run of releases in which a name exists. `None` means that it has not happened."""

    first: Version
    deprecated: Version | None
    removed: Version | None


class _Section(NamedTuple):
    importable: Timeline
    complete: Timeline  # "works" where the lines are all the names there are
    lines: bytes


def exists(name: str, release: Version) -> bool | None:
    """Whether a dotted name can be used, if only with a warning. None if the catalogue cannot tell."""
    found = state(name, release)
    return None if found == "unknown" else found != "missing"


def state(name: str, release: Version) -> State:
    return examine(name, release)[0]


@cache
def examine(name: str, release: Version) -> tuple[State, str]:
    """The state of a dotted name, and the part that decides it: `jax.tree_map` of `jax.tree_map.__doc__`."""
    parent, dot, last = name.rpartition(".")
    if not dot:
        return "works" if library_of(name) else "unknown", name
    outer = examine(parent, release)
    if outer[0] in ("missing", "unknown"):
        return outer
    if found := entry(name):
        own = at(found.states, release)
    else:
        section = _section(parent)
        is_listed = section and not last.startswith("_") and at(section.complete, release) == "works"
        own = "missing" if is_listed else "unknown"
    return outer if outer[0] == "warns" and own != "missing" else (own, name)


def importable(module: str, release: Version) -> bool | None:
    """Whether `import module` works. `jax.config` exists in every release, but is not always a module."""
    section = _section(module)
    return exists(module, release) and (at(section.importable, release) != "missing" if section else None)


def was_module(name: str) -> bool:
    section = _section(name)
    return bool(section and section.importable)


def life(name: str, release: Version | None = None) -> Life | None:
    """The last run that starts no later than `release`, or else the first. None if it never existed."""
    found = entry(name)
    runs: list[Life] = []
    for since, now in found.states if found else ():
        is_alive = bool(runs) and runs[-1].removed is None
        if now == "missing" and is_alive:
            runs[-1] = runs[-1]._replace(removed=since)
        elif now in ("works", "warns"):
            first = runs.pop().first if is_alive else since
            runs.append(Life(first, since if now == "warns" else None, None))
    started = [run for run in runs if release is None or run.first <= release]
    return started[-1] if started else runs[0] if runs else None


@cache
def entry(name: str) -> Entry | None:
    parent, _, last = name.rpartition(".")
    section = _section(parent)
    start = section.lines.find(f"\n{last}\t".encode()) if section else -1
    if section is None or start < 0:
        return None
    line = section.lines[start + 1 : section.lines.index(b"\n", start + 1)].decode()
    states, signatures, heirs = f"{line}\t\t".split("\t")[1:4]
    return Entry(section.importable if states == "=" else _timeline(states), signatures, tuple(heirs.split()))


def members(namespace: str) -> list[str]:
    """Every name that a module has had in any release."""
    section = _section(namespace)
    return [line.partition("\t")[0] for line in section.lines.decode().split("\n")[1:-1]] if section else []


def namesakes(name: str, release: Version) -> list[str]:
    """The other names in a release that end in the same word, give or take an underscore."""
    line, found = re.compile(rb"\n(_?%b)\t" % re.escape(name.rpartition(".")[2].lstrip("_").encode())), []
    for data in (_file_for(name, is_private=False), _file_for(name, is_private=True)):
        for match in line.finditer(data):
            header = data.rindex(b"\n[", 0, match.start()) + 2
            found.append(f"{data[header : data.index(b']', header)].decode()}.{match[1].decode()}")
    return [other for other in found if other != name and state(other, release) == "works"]


def took_over(new: str, old: str) -> bool:
    """Whether one name came to a module in the very release in which another left it."""
    gone, come = life(old), life(new)
    return old.rpartition(".")[0] == new.rpartition(".")[0] and bool(
        gone and come and gone.removed == come.first
    )


def is_private(name: str) -> bool:
    return "._" in name or name.startswith("jaxlib")


def at(timeline: Timeline, release: Version) -> State:
    current: State = "missing"
    for since, now in timeline:
        if since <= release:
            current = now
    return current


version = cache(parse_version)  # a few dozen releases, on thousands of lines


@cache
def _timeline(text: str) -> Timeline:
    return tuple((version(change[1:]), _STATES[change[0]]) for change in text.split())


@cache
def _section(namespace: str) -> _Section | None:
    data = _file_for(namespace, is_private=is_private(namespace))
    wanted = namespace.encode()
    place = bisect_left(range(len(data)), wanted, key=lambda offset: _header_after(data, offset)[1])
    start, found = _header_after(data, place)
    if found != wanted:
        return None
    body = data.index(b"\n", start + 1)
    end = data.find(b"\n[", body)
    importable, complete = f"{data[start:body].decode()}\t\t".split("\t")[1:3]
    return _Section(_timeline(importable), _timeline(complete), data[body : end + 1 or None])


def _file_for(name: str, *, is_private: bool) -> bytes:
    library = library_of(name) or JAX
    return _data(f"{library.name}-" * (library is not JAX) + ("private.txt" if is_private else "public.txt"))


def _header_after(data: bytes, offset: int) -> tuple[int, bytes]:
    """Where the next section starts, and its name. Past the last one, a name that sorts after any other."""
    start = data.find(b"\n[", offset)
    return (start, data[start + 2 : data.index(b"]", start)]) if start >= 0 else (start, b"~")


@cache
def _data(name: str) -> bytes:
    data = _read(name)
    if not data.startswith(FORMAT):
        raise ValueError(f"{name} does not start with {FORMAT.decode()!r}; reinstall jaxfix")
    return data


def _read(name: str) -> bytes:
    with open(os.path.join(os.path.dirname(__file__), name), "rb") as file:
        return file.read()
