"""Where an import leads, and who imports a file, told from the names in the project's folders."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

from jaxfix.codemods.analysis.inputs import Inputs, importable
from jaxfix.codemods.analysis.lexical import Import
from jaxfix.codemods.sources import discovery

_ROOT_DEPTH = 5


def is_jax(name: str) -> bool:
    """`jax.*` always means JAX, whatever files the tree holds."""
    return name.partition(".")[0] in ("jax", "jaxlib")


class Layout:
    def __init__(self, roots: Sequence[str], inputs: Inputs) -> None:
        self.roots, self.inputs = tuple(roots), inputs
        self._listings: dict[str, frozenset[str]] = {}
        self._locations: dict[tuple[str, str], str | None] = {}
        self._bases: dict[str, str] = {}
        self._search_paths: dict[str, list[str]] = {}

    def locate(self, dotted: str, importer: str) -> str | None:
        """The file or namespace folder that a module name means in a file. Leading dots are relative."""
        key = dotted, self.lookup_folder(dotted, importer)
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
        packages = sum(1 for _ in self.packages_above(os.sep.join(parts)))
        names = (".".join(parts[-count:]) for count in range(packages + 1, len(parts)))
        return next((name for name in names if self.locate(name, importer) == path), None)

    def lookup_folder(self, dotted: str, importer: str) -> str:
        """A name means the same in all the files that share this."""
        folder = importer.rpartition(os.sep)[0]
        return folder if dotted.startswith(".") else self.outside_packages(folder)

    def outside_packages(self, folder: str) -> str:
        """All the folders of one package look up absolute names alike, and so share their answers."""
        if folder not in self._bases:
            is_inner = "__init__.py" in self.listing(folder) and folder not in self.roots and folder != os.sep
            self._bases[folder] = self.outside_packages(os.path.dirname(folder)) if is_inner else folder
        return self._bases[folder]

    def folders_above(self, folder: str) -> list[str]:
        """A folder and those that hold it, nearest first, as far as they are in the project."""
        return [f for f in discovery.ancestors(folder) if any(discovery.is_within(f, r) for r in self.roots)]

    def is_distribution(self, folder: str) -> bool:
        """Whether it is the top of one of a monorepo's projects."""
        return not self.listing(folder).isdisjoint(("pyproject.toml", "setup.py"))

    def packages_above(self, location: str) -> Iterator[str]:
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
            above = self.folders_above(folder)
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
            is_root = os.path.basename(folder) == "src" or self.is_distribution(folder)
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


class ImportIndex:
    def __init__(self, layout: Layout, imports: Mapping[str, list[Import]]) -> None:
        self._layout = layout
        # By a module's last name: how it is spelled, whether that binds it, and where that is looked up.
        self._files: dict[str, dict[tuple[str, bool, str], list[str]]] = {}
        importers: dict[tuple[Import, str], list[str]] = {}
        for path, entries in imports.items():
            folders = layout.lookup_folder("", path), layout.lookup_folder(".", path)
            for entry in entries:
                importers.setdefault((entry, folders[entry.module[0] == "."]), []).append(path)
        for (entry, folder), paths in importers.items():
            spellings = {(entry.module, not entry.name), (entry.target, True), (entry.value, True)}
            for dotted, binds in () if is_jax(entry.module) else spellings:
                name = dotted.rpartition(".")[2] or os.path.basename(_relative_base(dotted, paths[0]))
                self._files.setdefault(name, {}).setdefault((sys.intern(dotted), binds, folder), []).extend(
                    paths
                )

    def importers(self, path: str) -> list[str]:
        """The files that import a module, or bind a package above it."""
        location = path.removesuffix(".py").removesuffix(f"{os.sep}__init__")
        found: set[str] = set()
        for place in [location, *self._layout.packages_above(location)]:
            wanted = (place, f"{place}.py", os.path.join(place, "__init__.py"))
            for (dotted, binds, _), files in self._files.get(os.path.basename(place), {}).items():
                if (binds or place == location) and self._layout.locate(dotted, files[0]) in wanted:
                    found.update(files)
        return sorted(found - {path})
