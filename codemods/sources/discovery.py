"""Finding the source files under a folder, and the project that a file belongs to."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

SUFFIXES = (".py", ".pyi", ".ipynb")
FOREIGN_FOLDERS = frozenset(
    {"__pycache__", "__pypackages__", "dist-packages", "node_modules", "site-packages"}
    | {"_vendor", "_vendored", "third_party", "thirdparty", "vendor", "vendored"}
)
_ENVIRONMENT_MARKS = frozenset({"pyvenv.cfg", "conda-meta"})
_PACKAGE_MARKS = ("pyproject.toml", "setup.py", "setup.cfg")
PROJECT_MARKS = frozenset({".git", *_PACKAGE_MARKS})
_SHEBANG = re.compile(rb"#![^\n]*\b(?:(?:python|pypy)[\d.]*|uv run)(?!\S)")
_REQUIREMENTS = re.compile(
    r"(?i)(?:uv|poetry|pdm|pixi|Pipfile)\.lock|(?:pylock.*|pyproject|pixi)\.toml|Pipfile|setup\.(?:py|cfg)"
    r"|(?:.*[-_])?(?:env|environment|conda)(?:[-_.].*)?\.ya?ml|.*(?:requirements|constraints).*\.(?:txt|in)"
)

Ignores = tuple[tuple[str, "GitIgnoreSpec"], ...]


def ancestors(folder: str) -> Iterator[str]:
    """A folder, then each folder above it."""
    yield folder
    while (parent := os.path.dirname(folder)) != folder:
        yield (folder := parent)


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip(os.sep) + os.sep)


def common_folder(paths: Sequence[str]) -> str:
    """Paths on two drives have none, and get the working folder."""
    try:
        return os.path.commonpath(paths)
    except ValueError:
        return os.getcwd()


def relative_path(path: str, folder: str) -> str:
    """A path on another drive stays whole."""
    try:
        return os.path.relpath(path, folder)
    except ValueError:
        return path


def listing(folder: str) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except OSError:
        return []


def repository_of(folder: str) -> str | None:
    return next((above for above in ancestors(folder) if os.path.exists(os.path.join(above, ".git"))), None)


def project_root(folder: str) -> str:
    """The repository, else the outermost packaged project, else the working or the top folder."""
    marked = [f for f in ancestors(folder) if any(os.path.isfile(os.path.join(f, m)) for m in _PACKAGE_MARKS)]
    if found := repository_of(folder) or (marked[-1] if marked else None):
        return found
    working = os.getcwd()
    if is_within(folder, working) and working not in (os.sep, os.path.expanduser("~")):
        return working
    return next((f for f in ancestors(folder) if not os.path.isfile(os.path.join(f, "__init__.py"))), folder)


def is_foreign(entry: os.DirEntry[str]) -> bool:
    return entry.name.startswith(".") or entry.name in FOREIGN_FOLDERS


def is_python(path: str) -> bool:
    """By its suffix, or by its first line if it has no suffix."""
    name = path.rpartition(os.sep)[2]
    if "." in name:
        return name.lower().endswith(SUFFIXES)
    with suppress(OSError), open(path, "rb", buffering=0) as file:
        return bool(_SHEBANG.match(file.read(200)))
    return False


def is_requirements(path: str) -> bool:
    folder, _, name = path.rpartition(os.sep)
    is_listed = folder.endswith(f"{os.sep}requirements") and name.endswith((".txt", ".in"))
    return is_listed or bool(_REQUIREMENTS.fullmatch(name))


def walk(
    top: str,
    is_excluded: Callable[[str], bool] = lambda path: False,
    on_error: Callable[[str, str], None] = lambda path, cause: None,
    is_wanted: Callable[[str], bool] = is_python,
) -> Iterator[str]:
    """The source files below a folder. Links are not followed: their targets are in the tree, or not ours.

    Git says which files belong to a repository. Where it cannot, the .gitignore files do.
    """
    listed = _listed_by_git(top) if repository_of(top) else None
    pending = [(top, listed, () if listed else _ignores_above(top))]
    while pending:
        folder, listed, ignores = pending.pop()
        try:
            with os.scandir(folder) as found:
                entries = {entry.name: entry for entry in found}
        except OSError as error:
            on_error(folder, f"cannot be listed: {error.strerror}")
            continue
        if folder != top and not _ENVIRONMENT_MARKS.isdisjoint(entries):
            continue
        if ".git" in entries and not listed:
            listed = _listed_by_git(folder)
            ignores = () if listed else _read_ignores(folder, ".git/info/exclude")
        if ".gitignore" in entries and not listed:
            ignores += _read_ignores(folder, ".gitignore")
        for name, entry in entries.items():
            is_folder = entry.is_dir(follow_symlinks=False)
            path = entry.path + os.sep * is_folder
            if name.startswith(".") or (path not in listed if listed else _is_ignored(path, ignores)):
                continue
            if is_folder and not (is_foreign(entry) or is_excluded(entry.path)):
                pending.append((entry.path, listed, ignores))
            elif entry.is_file(follow_symlinks=False) and is_wanted(path) and not is_excluded(path):
                yield path


def _listed_by_git(top: str) -> set[str] | None:
    """Files that are tracked or not ignored, and their folders with a final slash. No submodule's."""
    import subprocess

    # A repository's own configuration may name a program to run, and a hook's variables another repository.
    command = ["git", "-c", "core.fsmonitor=false", "ls-files", "-z", "-co", "--exclude-standard"]
    hooks = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
    variables = {key: value for key, value in os.environ.items() if key not in hooks}
    try:
        done = subprocess.run(
            command, cwd=top, env=variables, stdin=subprocess.DEVNULL, capture_output=True, check=True
        )
    except (OSError, subprocess.CalledProcessError):
        return None
    names = os.fsdecode(done.stdout).replace("/", os.sep).split("\0")
    files = {os.path.join(top, name) for name in names if name and not name.endswith(os.sep)}
    folders = {path.rpartition(os.sep)[0] for path in files}
    return files | {above + os.sep for folder in folders for above in ancestors(folder)}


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

    patterns: list[Any] = []
    for line in lines:
        with suppress(ValueError):  # git passes over a malformed pattern too
            patterns += GitIgnoreSpec.from_lines([line]).patterns
    return ((folder, GitIgnoreSpec(patterns)),)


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
