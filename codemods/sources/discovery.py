"""Finding the source files under a folder, and the project that a file belongs to."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

SUFFIXES = (".py", ".pyi", ".ipynb")
FOREIGN_FOLDERS = frozenset(
    {"__pycache__", "__pypackages__", "dist-packages", "node_modules", "site-packages"}
    | {"_vendor", "_vendored", "third_party", "thirdparty", "vendor", "vendored"}
)
_ENVIRONMENT_MARKS = frozenset({"pyvenv.cfg", "conda-meta"})
_PROJECT_MARKS = ("pyproject.toml", "setup.py", "setup.cfg")

Ignores = tuple[tuple[str, "GitIgnoreSpec"], ...]


def ancestors(folder: str) -> Iterator[str]:
    """A folder, then each folder above it."""
    yield folder
    while (parent := os.path.dirname(folder)) != folder:
        yield (folder := parent)


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip(os.sep) + os.sep)


def repository_of(folder: str) -> str | None:
    return next((above for above in ancestors(folder) if os.path.exists(os.path.join(above, ".git"))), None)


def project_root(folder: str) -> str:
    """The repository, else the outermost packaged project, else the working or the top folder."""
    marked = [f for f in ancestors(folder) if any(os.path.isfile(os.path.join(f, m)) for m in _PROJECT_MARKS)]
    if found := repository_of(folder) or (marked[-1] if marked else None):
        return found
    working = os.getcwd()
    if is_within(folder, working) and working not in (os.sep, os.path.expanduser("~")):
        return working
    return next((f for f in ancestors(folder) if not os.path.isfile(os.path.join(f, "__init__.py"))), folder)


def is_foreign(entry: os.DirEntry[str]) -> bool:
    return entry.name.startswith(".") or entry.name in FOREIGN_FOLDERS


def walk(
    top: str,
    is_excluded: Callable[[str], bool] = lambda path: False,
    on_error: Callable[[str, str], None] = lambda path, cause: None,
) -> Iterator[str]:
    """The source files below a folder. Links are not followed: their targets are in the tree, or not ours."""
    pending = [(top, _ignores_above(top))]
    while pending:
        folder, ignores = pending.pop()
        try:
            with os.scandir(folder) as listing:
                entries = {entry.name: entry for entry in listing}
        except OSError as error:
            on_error(folder, f"cannot be listed: {error.strerror}")
            continue
        if folder != top and not _ENVIRONMENT_MARKS.isdisjoint(entries):
            continue
        if ".git" in entries:
            ignores = _read_ignores(folder, ".git/info/exclude")
        if ".gitignore" in entries:
            ignores += _read_ignores(folder, ".gitignore")
        for name, entry in entries.items():
            if entry.is_dir(follow_symlinks=False):
                if not (
                    is_foreign(entry) or _is_ignored(entry.path + "/", ignores) or is_excluded(entry.path)
                ):
                    pending.append((entry.path, ignores))
            elif name.lower().endswith(SUFFIXES) and entry.is_file(follow_symlinks=False):
                is_hidden = name.startswith(".") or _is_ignored(entry.path, ignores)
                if not is_hidden and not is_excluded(entry.path):
                    yield entry.path


def _ignores_above(top: str) -> Ignores:
    repository = repository_of(top)
    if repository is None or repository == top:
        return ()
    ignores = _read_ignores(repository, ".git/info/exclude")
    for folder in reversed([f for f in ancestors(os.path.dirname(top)) if is_within(f, repository)]):
        ignores += _read_ignores(folder, ".gitignore")
    # Someone who names an ignored folder wants it searched.
    return () if _is_ignored(top + "/", ignores) else ignores


def _read_ignores(folder: str, name: str) -> Ignores:
    path = os.path.join(folder, name)
    if not os.path.isfile(path):
        return ()
    try:
        with open(path, encoding="utf-8-sig", errors="surrogateescape") as file:
            lines = [line for line in file.read().splitlines() if line.strip() and not line.startswith("#")]
    except OSError:
        return ()
    if not lines:
        return ()
    from pathspec import GitIgnoreSpec

    valid = []
    for line in lines:
        with suppress(ValueError):  # git passes over a malformed pattern too
            GitIgnoreSpec.from_lines([line])
            valid.append(line)
    return ((folder, GitIgnoreSpec.from_lines(valid)),)


def _is_ignored(path: str, ignores: Ignores) -> bool:
    for folder, spec in reversed(ignores):
        verdict = spec.check_file(path[len(folder) + 1 :]).include
        if verdict is not None:
            return verdict
    return False


def display_name(path: str) -> str:
    """A path as reports show it: relative if it is under the working folder or in the same repository."""
    working = os.getcwd()
    if is_within(path, working):
        return path[len(working) :].lstrip(os.sep) or "."
    return os.path.relpath(path) if is_within(path, repository_of(working) or working) else path
