"""The project's modules: where an import leads, who imports a file, and parsed modules on demand."""

from __future__ import annotations

import gc
import os
import sys
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar
from weakref import WeakSet

from jaxfix.codemods.analysis.inputs import ALL_FILES, Input, Inputs, Query, importable
from jaxfix.codemods.analysis.lexical import Import, imports_in
from jaxfix.codemods.sources import discovery
from jaxfix.codemods.sources.document import (
    DEFAULT_SIZE_LIMIT,
    Document,
    decode,
    is_page,
    is_plain_text,
    read_bytes,
)
from jaxfix.codemods.sources.errors import SourceError

if TYPE_CHECKING:
    from jaxfix.codemods.analysis.module import Module

AnswerT = TypeVar("AnswerT")
# By a module's last name: each way it is spelled, whether that binds it, and the files that do.
ImportIndex = dict[str, dict[tuple[str, bool], list[str]]]

_KEPT_CODE = 800_000  # bytes of parsed source whose trees stay in memory between files
_KEPT_BYTES = 50_000_000
_KEPT_SKIMS = 3_000
_ROOT_DEPTH = 5


def is_jax(name: str) -> bool:
    """`jax.*` always means JAX, whatever files the tree holds."""
    return name.partition(".")[0] in ("jax", "jaxlib")


class Project:
    """The only way to other files. It notes in `inputs` what it is asked, for the cache's sake."""

    def __init__(
        self,
        roots: Sequence[str],
        overlay: Mapping[str, Document] | None = None,
        size_limit: int = DEFAULT_SIZE_LIMIT,
        selected: Collection[str] = (),
        walked: Collection[str] | None = None,
        takes_snapshots: bool = False,
    ) -> None:
        self.inputs = Inputs(takes_snapshots=takes_snapshots)
        self.answers: dict[Query, list[str]] = {}
        self.roots, self.size_limit = tuple(roots), size_limit
        self.overlay = overlay or {}  # contents that differ from what is on disk
        self._selected = selected  # part of the project even where a search would skip them
        self._walked = walked
        self.skims: dict[str, object] = {}
        self.origins: dict[tuple[str, str, str], list[tuple[str, str]]] = {}  # of the skims' imports
        self._modules: dict[str, Module] = {}
        self._refused: dict[str, SourceError] = {}
        self._listings: dict[str, frozenset[str]] = {}
        self._locations: dict[tuple[str, str], str | None] = {}
        self._documents: dict[str, Document] = {}
        self._read = 0
        self._imports: dict[str, list[Import]] = {}
        self._drafted: set[str] = set()
        self._remembered: dict[Hashable, tuple[Any, frozenset[Input]]] = {}
        self._has_loaded = False
        self._lingering: WeakSet[Module] = WeakSet()
        self._bases: dict[str, str] = {}
        self._search_paths: dict[str, list[str]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker that cannot be forked starts with nothing read."""
        return Project, (
            self.roots,
            self.overlay,
            self.size_limit,
            self._selected,
            self._walked,
            self.inputs.takes_snapshots,
        )

    def with_overlay(self, overlay: Mapping[str, Document]) -> Project:
        """The project after some files have changed in memory."""
        project = Project(self.roots, overlay, self.size_limit, self._selected, self._walked)
        project._listings = self._listings
        return project

    def remember(self, key: Hashable, compute: Callable[[], AnswerT]) -> AnswerT:
        """An answer that many files share. It must be complete: to read on later would hide inputs."""
        if key not in self._remembered:
            # It may use what the caller's analysis has read already, so all of that counts.
            self._remembered[key] = compute(), frozenset(self.inputs.consulted)
        answer: AnswerT = self._remembered[key][0]
        self.inputs.consulted.add(self._remembered[key][1])
        return answer

    def document(self, path: str) -> Document:
        self.inputs.consulted.add(path)
        document = self.overlay.get(path) or self._documents.get(path)
        if document is None:
            raw = None
            try:
                document = decode(path, raw := read_bytes(path, self.size_limit))
            finally:
                self.inputs.saw_file(path, raw)
            if self._read > _KEPT_BYTES:
                self._documents, self._read = {}, 0
            self._documents[path] = document
            self._read += len(document.raw)
        return document

    def code(self, path: str) -> bytes:
        """A file's code without parsing it; nothing if it cannot be read."""
        self.inputs.consulted.add(path)
        try:
            return self._modules[path].code if path in self._modules else self.document(path).code
        except SourceError:
            return b""

    def imports(self, path: str) -> list[Import]:
        self.inputs.consulted.add(path)
        if path in self._drafted:
            return imports_in(self.code(path))
        if path not in self._imports:
            self._imports[path] = imports_in(self.code(path))
        return self._imports[path]

    def assume_imports(self, known: Mapping[str, list[Import]]) -> None:
        self._imports.update(known)

    def load(self, path: str) -> Module:
        from jaxfix.codemods.analysis.module import Module

        self.inputs.consulted.add(path)
        self._has_loaded = True
        if path in self._refused:
            raise self._refused[path]
        try:
            known = self._modules.pop(path, None)
            self._modules[path] = known or Module(self.document(path), lazily=True)
        except SourceError as error:
            self._refused[path] = error
            raise
        return self._modules[path]

    def module(self, path: str) -> Module | None:
        try:
            return self.load(path)
        except SourceError:
            return None

    @contextmanager
    def showing(self, drafts: Sequence[Module]) -> Iterator[None]:
        """Let rewritten modules stand in for their files within a block."""
        kept = self._modules, self.skims, self.origins, self._drafted
        self._drafted = self._drafted | {module.path for module in drafts}
        self._modules = self._modules | {module.path: module for module in drafts}
        self.skims, self.origins = {}, {}
        try:
            yield
        finally:
            self._modules, self.skims, self.origins, self._drafted = kept

    def keep_skim(self, path: str, skim: object) -> None:
        if len(self.skims) > _KEPT_SKIMS:  # each holds its file's code
            self.skims.clear()
            self.origins.clear()
            self._locations.clear()
        self.skims[path] = skim

    def trim(self) -> None:
        """Forget the least recently used trees. Nodes from before and after this call must not be mixed."""
        if not self._has_loaded:
            return
        self._has_loaded = False
        # Whether a file counts as broken must not depend on which files a worker had before it.
        for path in [path for path, module in self._modules.items() if module.outline.is_broken]:
            del self._modules[path]
        size = sum(module.outline.size for module in self._modules.values())
        while size > _KEPT_CODE:
            module = self._modules.pop(next(iter(self._modules)))
            module.forget_scopes()
            size -= module.outline.size
            self._lingering.add(module)
        # The command turns the collector off. It is slow, so it runs only when cycles hold many trees.
        if self._lingering and sum(module.outline.size for module in self._lingering) > _KEPT_CODE:
            gc.collect()
            self._lingering.clear()

    def locate(self, dotted: str, importer: str) -> str | None:
        """The file or namespace folder that a module name means in a file. Leading dots are relative."""
        folder = importer.rpartition(os.sep)[0]
        key = dotted, folder if dotted.startswith(".") else self.outside_packages(folder)
        if key not in self._locations:
            self._locations[key] = None if is_jax(dotted) or not self.roots else self._locate(*key)
        return self._locations[key]

    def find_file(self, dotted: str, importer: str) -> str | None:
        found = self.locate(dotted, importer)
        return found if found and found.endswith(".py") else None

    def submodule(self, location: str, name: str) -> str | None:
        """A module inside the package at a location that `locate` gave."""
        if location.endswith(".py") and os.path.basename(location) != "__init__.py":
            return None
        return self._inside(location.removesuffix(f"{os.sep}__init__.py"), [name])

    def module_name(self, path: str, importer: str) -> str | None:
        """The dotted name by which one file can import another."""
        parts = path.removesuffix(".py").removesuffix(f"{os.sep}__init__").split(os.sep)
        packages = sum(1 for _ in self._packages_above(os.sep.join(parts)))
        names = (".".join(parts[-count:]) for count in range(packages + 1, len(parts)))
        return next((name for name in names if self.locate(name, importer) == path), None)

    @property
    def files(self) -> list[str]:
        return self._ask(ALL_FILES, self._find_files)

    def files_with(self, *texts: str) -> list[str]:
        """Those with any of some texts."""
        return self._ask(("holding", *texts), lambda: self.holding(self.files, texts))

    def files_where(self, test: Callable[..., bool], *arguments: str, among: Sequence[str]) -> list[str]:
        """Those with any of the texts `among` for which `test(code, *arguments)` holds.

        Unlike a loop over `files_with`, it does not rest on the files that fail the test. The cache finds
        the test again by its name, so it must be a module's own function.
        """
        query = "passing", f"{test.__module__}:{test.__name__}", "\n".join(among), *arguments
        return self._ask(
            query, lambda: [p for p in self.files_with(*among) if test(self.code(p), *arguments)]
        )

    def holding(self, paths: Iterable[str], texts: Iterable[str]) -> list[str]:
        wanted = [text.encode() for text in texts]
        return [path for path in paths if any(map(self.code(path).__contains__, wanted))]

    def importers(self, path: str, word: str = "") -> list[str]:
        """The files that import a module, or bind a package above it, and that contain a word."""
        if word:
            return list(
                self._ask(("importers", path, word), lambda: self.holding(self.importers(path), [word]))
            )
        return list(self._ask(("importers", path), lambda: self.importers_in(self._import_index, path)))

    def _ask(self, query: Query, search: Callable[[], list[str]]) -> list[str]:
        """What follows rests on the answer, and not on each file that was searched."""
        self.inputs.consulted.add(query)
        if query not in self.answers:
            with self.inputs.apart():
                self.answers[query] = self.inputs.seen.answers[query] = search()
        return self.answers[query]

    def _find_files(self) -> list[str]:
        if self._walked is None:
            self._walked = [path for root in self.roots for path in discovery.walk(root)]
        found = {*self._walked, *self.overlay, *self._selected}
        return sorted(path for path in found if not (is_plain_text(path) or is_page(path)))

    def importers_in(self, index: ImportIndex, path: str) -> list[str]:
        location = path.removesuffix(".py").removesuffix(f"{os.sep}__init__")
        found: set[str] = set()
        for place in [location, *self._packages_above(location)]:
            for (dotted, binds), files in index.get(os.path.basename(place), {}).items():
                if binds or place == location:
                    wanted = (place, f"{place}.py", os.path.join(place, "__init__.py"))
                    found.update(file for file in files if self.locate(dotted, file) in wanted)
        return sorted(found - {path})

    @cached_property
    def _import_index(self) -> ImportIndex:
        return self.import_index(self.files)

    def import_index(self, indexed: Iterable[str]) -> ImportIndex:
        index: ImportIndex = {}
        importers: dict[Import, list[str]] = {}
        for path in indexed:
            for entry in self.imports(path):
                importers.setdefault(entry, []).append(path)
        for entry, paths in importers.items():
            spellings = {(entry.module, not entry.name), (entry.target, True), (entry.value, True)}
            for dotted, binds in () if is_jax(entry.module) else spellings:
                last = dotted.rpartition(".")[2]
                for files in [paths] if last else ([path] for path in paths):
                    name = last or os.path.basename(_relative_base(dotted, files[0]))
                    index.setdefault(name, {}).setdefault((dotted, binds), []).extend(files)
        return index

    def outside_packages(self, folder: str) -> str:
        """All the folders of one package look up absolute names alike, and so share their answers."""
        if folder not in self._bases:
            is_inner = "__init__.py" in self.listing(folder) and folder not in self.roots and folder != os.sep
            self._bases[folder] = self.outside_packages(os.path.dirname(folder)) if is_inner else folder
        return self._bases[folder]

    def _packages_above(self, location: str) -> Iterator[str]:
        for folder in discovery.ancestors(os.path.dirname(location)):
            if "__init__.py" not in self.listing(folder):
                return
            yield folder

    def _locate(self, dotted: str, folder: str) -> str | None:
        parts = [part for part in dotted.split(".") if part]
        if dotted.startswith("."):
            return self._inside(_relative_base(dotted, os.path.join(folder, "_")), parts)
        if not parts:
            return None
        is_standard = parts[0] in sys.stdlib_module_names
        namespace = None
        for root in () if is_standard else self._search_path(folder):
            found = self._inside(root, parts)
            if found and found.endswith(".py"):
                return found
            namespace = namespace or found
        if namespace or is_standard or parts[0] not in self._top_packages:
            return namespace
        elsewhere = list(filter(None, (self._inside(root, parts) for root in self._top_packages[parts[0]])))
        return elsewhere[0] if len(elsewhere) == 1 else None

    def _search_path(self, folder: str) -> list[str]:
        """The likely `sys.path` of code in a folder, nearest first. Packages are no part of it."""
        if folder not in self._search_paths:
            above = [
                f for f in discovery.ancestors(folder) if any(discovery.is_within(f, r) for r in self.roots)
            ]
            if above and "__init__.py" in self.listing(above[-1]):
                above.append(os.path.dirname(above[-1]))
            plain = [f for f in above if f in self.roots or "__init__.py" not in self.listing(f)]
            places = [place for f in (*plain, *self.roots) for place in (f, os.path.join(f, "src"))]
            self._search_paths[folder] = [place for place in dict.fromkeys(places) if self.listing(place)]
        return self._search_paths[folder]

    @cached_property
    def _top_packages(self) -> dict[str, list[str]]:
        """For a monorepo's several roots: each importable top-level name, and the folders that hold it."""
        found: dict[str, list[str]] = {}
        pending = [(root, 0) for root in self.roots]
        for folder, depth in pending:
            names = self.listing(folder)
            is_root = os.path.basename(folder) == "src" or not names.isdisjoint(
                ("pyproject.toml", "setup.py")
            )
            for name in sorted(names - discovery.FOREIGN_FOLDERS):
                inside = frozenset() if "." in name else self.listing(os.path.join(folder, name))
                if "__init__.py" in inside or (is_root and (inside or name.endswith(".py"))):
                    found.setdefault(name.removesuffix(".py"), []).append(folder)
                if inside and inside.isdisjoint(("__init__.py", "pyvenv.cfg")) and depth < _ROOT_DEPTH:
                    path = os.path.join(folder, name)
                    pending += [] if os.path.islink(path) else [(path, depth + 1)]
        return found

    def _inside(self, folder: str, parts: list[str]) -> str | None:
        for index, part in enumerate(parts):
            names = self.listing(folder)
            child = f"{folder}{os.sep}{part}"
            is_package = part in names and "__init__.py" in self.listing(child)
            if not is_package and f"{part}.py" in names:
                return f"{child}.py" if index == len(parts) - 1 else None
            if part not in names:
                return None
            folder = child
        names = self.listing(folder)
        return os.path.join(folder, "__init__.py") if "__init__.py" in names else folder if names else None

    def listing(self, folder: str) -> frozenset[str]:
        if folder not in self._listings:
            try:
                self._listings[folder] = frozenset(os.listdir(folder))
            except (OSError, ValueError):
                self._listings[folder] = frozenset()
            self.inputs.seen.folders[folder] = importable(self._listings[folder])
        return self._listings[folder]


def _relative_base(dotted: str, importer: str) -> str:
    for _ in range(len(dotted) - len(dotted.lstrip("."))):
        importer = os.path.dirname(importer)
    return importer
