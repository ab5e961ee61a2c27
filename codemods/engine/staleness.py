"""Comparing the project with a snapshot of it: which inputs of the cached results have changed."""

from __future__ import annotations

import os
import time
from collections.abc import Container, Iterable
from pkgutil import resolve_name

from jaxfix.codemods.analysis.inputs import ALL_FILES, Input, Query, Snapshot, digest, importable, imports_of
from jaxfix.codemods.analysis.layout import ImportIndex
from jaxfix.codemods.analysis.project import Project
from jaxfix.codemods.analysis.skim import imports_of_interface, skim_of
from jaxfix.codemods.sources.document import read_bytes
from jaxfix.codemods.sources.errors import SourceError

SETTLING_TIME = 2_000_000_000  # nanoseconds


def refresh(project: Project, snapshot: Snapshot, untouched: Container[str]) -> set[Input] | None:
    """Bring the snapshot up to date, tell the project what is known, and return the changed inputs.

    None means that a folder or a package has come or gone, after which any import may lead elsewhere.
    """
    folders = {folder: importable(project.listing(folder)) for folder in snapshot.folders}
    names = {name for folder, now in folders.items() for name in set(now) ^ set(snapshot.folders[folder])}
    if any(not name.endswith(".py") or name in ("__init__.py", "setup.py") for name in names):
        return None
    digests = {path: _digest_of(path, project.size_limit) for path in snapshot.files if path not in untouched}
    changed = {path for path, now in digests.items() if now != snapshot.files[path]}
    snapshot.folders.update(folders)
    snapshot.files.update(digests)
    if ALL_FILES in snapshot.answers:
        changed |= set(snapshot.answers[ALL_FILES]) ^ set(project.files)
    relinked = {path for path in changed if _has_other_interface(project, snapshot, path)}
    # A module that comes or goes changes what its name means, wherever that is spelled.
    if stems := [name.removesuffix(".py") for name in names]:
        for path in snapshot.files:
            if any(stem in path or stem.encode(errors="replace") in project.code(path) for stem in stems):
                relinked.add(path)
    if changed or relinked:
        project.assume_imports({path: imports_of_interface(text) for path, text in snapshot.skims.items()})
    reached = _with_importers(project, snapshot, relinked)
    stale: set[Input] = {*changed, *reached, *map(imports_of, reached)}
    # Only a changed file can have joined or left an answer, unless a name now means another module.
    retried = (changed | relinked).intersection(project.files) if changed or relinked else set()
    index = ImportIndex(project, {path: project.imports(path) for path in retried})
    for query, before in snapshot.answers.items():
        answer = before
        if changed or relinked:
            answer = sorted({*before} - changed - retried | {*_among(project, query, retried, index)})
        snapshot.answers[query] = project.answers[query] = answer
        stale.update([query] * (answer != before))
    return stale


def stamps_of(paths: Iterable[str]) -> dict[str, str]:
    """Texts that any write to a file changes. One written just now has none: clocks tick coarsely."""
    settled, stamps = time.time_ns() - SETTLING_TIME, {}
    for path in paths:
        try:
            info = os.stat(path)
        except OSError:
            continue
        if max(info.st_mtime_ns, info.st_ctime_ns) < settled:
            stamps[path] = f"{info.st_size} {info.st_mtime_ns} {info.st_ctime_ns} {info.st_ino}"
    return stamps


def _digest_of(path: str, size_limit: int) -> str:
    try:
        return digest(read_bytes(path, size_limit))
    except SourceError:
        return digest(None)


def _has_other_interface(project: Project, snapshot: Snapshot, path: str) -> bool:
    """Whether its imports or its aliases of JAX have changed. A file that has come or gone counts."""
    before = snapshot.skims.pop(path, None)
    if before is None or not snapshot.files[path] or path not in project.files:
        return True
    snapshot.skims[path] = skim_of(project, path).interface
    return snapshot.skims[path] != before


def _with_importers(project: Project, snapshot: Snapshot, paths: set[str]) -> set[str]:
    """Skims follow names through any number of imports, and do not note the files that they pass."""
    if not paths:
        return paths
    ignored = snapshot.files.keys() - project.files  # what these import is not indexed
    return set(project.dependents(paths | ignored))


def _among(project: Project, query: Query, paths: set[str], index: ImportIndex) -> Iterable[str]:
    """Those of some files that answer a query. The index holds just their imports."""
    match query:
        case "importers", path, *word:
            found = index.importers(path)
            return project.holding(found, word) if word else found
        case "holding", *texts:
            return project.holding(paths, texts)
        case "naming", *phrases:
            return project.naming(paths, phrases)
        case "passing", reference, among, *arguments:
            holders = project.holding(paths, among.split("\n"))
            return [path for path in holders if resolve_name(reference)(project.code(path), *arguments)]
    return paths
