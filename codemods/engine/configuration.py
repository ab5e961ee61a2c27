"""Each folder's settings: the command line, then the nearest `[tool.jaxfix]`, then what is detected."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from fnmatch import translate
from functools import cache, partial
from itertools import islice
from typing import Any, NamedTuple

from jaxfix.codemods.analysis.versions import Version, format_version, parse_version
from jaxfix.codemods.catalogue.releases import known_releases
from jaxfix.codemods.checking.settings import LibraryTarget, Settings
from jaxfix.codemods.engine.errors import UsageError
from jaxfix.codemods.engine.line_length import widths_in
from jaxfix.codemods.engine.options import Options, checked
from jaxfix.codemods.engine.registry import RULES
from jaxfix.codemods.engine.targets import (
    Declared,
    Release,
    Requirements,
    Uses,
    declared_in,
    library_targets,
    requirement_files,
)
from jaxfix.codemods.sources import environments
from jaxfix.codemods.sources.discovery import (
    PROJECT_MARKS,
    display_name,
    is_within,
    listing,
    project_root,
    walk,
)
from jaxfix.codemods.sources.document import decode, is_notebook, is_plain_text, read_bytes, read_head
from jaxfix.codemods.sources.errors import SourceError
from jaxfix.codemods.sources.requirements import may_declare

_SAMPLED_FILES = 300  # for a library that is not required; a script's folder may be a whole home folder


class _Exclusion(NamedTuple):
    """A glob with a slash is relative to `base`. One without matches a file or folder name at any depth."""

    base: str
    pattern: re.Pattern[str]

    def covers(self, path: str) -> bool:
        inside = path[len(self.base) :] if is_within(path, self.base) else path
        return bool(self.pattern.match(inside.replace(os.sep, "/").lstrip("/")))


class _Section(NamedTuple):
    folder: str
    options: Options
    exclusions: tuple[_Exclusion, ...]


class Releases(NamedTuple):
    """The releases that a part of the project is checked against, and why."""

    jax: Release
    minimum: Version
    leaving: Release | None
    libraries: tuple[LibraryTarget, ...]


class _Folder(NamedTuple):
    """What the files in a folder and above it say. Folders that add nothing share their parent's."""

    path: str
    requirements: Requirements
    line_length: int | None
    indent_width: int | None = None


class Configuration:
    def __init__(self, given: Options, *, reads_files: bool = True) -> None:
        self._given, self._reads_files = given, reads_files
        self._exclusions = _exclusions(os.getcwd(), given)
        self._listing = cache(listing)
        self._sections: dict[str, _Section] = {}
        self._roots: set[str] = set()
        self._folders: dict[str, _Folder] = {}
        self._settings: dict[tuple[str, str], Settings] = {}
        self.targets: dict[Releases, None] = {}  # in the order met
        self.requirement_files: dict[str, None] = {}  # those that were read
        self.unread: dict[str, str] = {}  # and the cause for each that could not be

    def option(self, key: str, folder: str, default: Any = None) -> Any:
        return self._given.get(key, self._section(folder).options.get(key, default))

    def file(self, key: str, folder: str) -> str | None:
        """A path in a configuration starts at that file's folder."""
        start = os.getcwd() if key in self._given else self._section(folder).folder
        name = self.option(key, folder)
        return os.path.realpath(os.path.join(start, name)) if name else None

    def running(self, release: str, site: str) -> Configuration:
        """The same, with the JAX that a run imported as the default target, and the libraries beside it."""
        return Configuration(self._given | {"running-jax": parse_version(release), "running-site": [site]})

    def is_excluded(self, path: str) -> bool:
        exclusions = self._exclusions + self._section(path.rpartition(os.sep)[0] or os.sep).exclusions
        return any(exclusion.covers(path) for exclusion in exclusions)

    def settings(self, path: str) -> Settings:
        folder = path.rpartition(os.sep)[0] or os.sep
        found = self._folder(folder)
        if own := self._declared_by_script(path):
            levels = (own, *found.requirements.levels)
            found = found._replace(path=path, requirements=found.requirements._replace(levels=levels))
        key = found.path, self._section(folder).folder
        if key not in self._settings:
            self._settings[key] = self._settings_of(folder, found)
        return self._settings[key]

    def requirements(self, folder: str) -> Requirements:
        return self._folder(folder).requirements

    def _settings_of(self, folder: str, found: _Folder) -> Settings:
        own, newest = found.requirements.release("jax"), known_releases()[-1]
        uses = cache(partial(self._uses, found))
        jax = self._named_target(folder) or own or self._default_target(found.requirements, uses)
        minimum = self.option("min-jax", folder, jax.oldest or jax.version)
        if minimum > jax.version:
            raise UsageError(
                f"min-jax {format_version(minimum)} is newer than the target, "
                f"JAX {format_version(jax.version)} ({jax.source})"
            )
        target = min(jax.version, newest)
        leaving = Release(own.oldest or own.version, own.source) if own and own.version < target else None
        given = self._section(folder).options.get("target", {}) | self._given.get("target", {})
        libraries = library_targets(found.requirements, target, given, uses)
        self.targets[Releases(jax, minimum, leaving, libraries)] = None
        ignored = self._given.get("ignore", frozenset())
        if "select" not in self._given:  # a rule asked for by name overrides the configuration's `ignore`
            ignored |= self._section(folder).options.get("ignore", frozenset())
        return Settings(
            target=target,
            minimum=min(minimum, newest),
            rules=self.option("select", folder, frozenset(RULES)) - ignored,
            unsafe_fixes=self.option("unsafe-fixes", folder, False),
            tpu=self.option("tpu", folder),
            dtype=self.option("dtype", folder),
            compute_on=self.option("compute-on", folder),
            recipes=self._recipes(self._section(folder)),
            leaving=leaving.version if leaving else None,
            libraries=libraries,
            line_length=found.line_length,
            indent_width=found.indent_width,
        )

    def _named_target(self, folder: str) -> Release | None:
        if "target-jax" in self._given:
            return Release(self._given["target-jax"], "from --target-jax")
        section = self._section(folder)
        if "target-jax" in section.options:
            name = display_name(self._pyproject(section.folder))
            return Release(section.options["target-jax"], f"from {name}")
        return Release(self._given["running-jax"], "from the run") if "running-jax" in self._given else None

    def _default_target(self, requirements: Requirements, uses: Uses) -> Release:
        beside = requirements.beside_jaxfix() if self._reads_files else None
        return beside or requirements.newest_usable(uses)

    def _uses(self, found: _Folder, library: str, part: str) -> bool:
        """Whether a script, or a source file below a folder, names a part of a library."""
        if not self._reads_files:
            return False
        is_required = found.requirements.declares(library) or found.requirements.release(library)
        paths = walk(found.path) if os.path.isdir(found.path) else [found.path]
        for path in islice(paths, None if is_required else _SAMPLED_FILES):
            with suppress(SourceError):
                code, word = read_bytes(path), part.encode()
                if word in code and re.search(rb"\b%b(?:\.| import)|import %b\b" % (word, word), code):
                    return True
        return False

    def _folder(self, folder: str) -> _Folder:
        if folder not in self._folders:
            self._folders[folder] = (
                self._read_folder(folder)
                if self._reads_files
                else _Folder(folder, Requirements((), {}), None)
            )
        return self._folders[folder]

    def _read_folder(self, folder: str) -> _Folder:
        names = self._listing(folder)
        is_top = self._is_top(folder, names)
        outer = (
            _Folder(folder, Requirements((), {}), None) if is_top else self._folder(os.path.dirname(folder))
        )
        documents = requirement_files(folder, names, self.unread.__setitem__)
        self.requirement_files |= dict.fromkeys([*(document.path for document in documents), *self.unread])
        level, (length, indent) = declared_in(documents, self.unread.__setitem__), widths_in(folder, names)
        if not (is_top or level or length):
            return outer
        installed = environments.installed(
            environments.site_folders(folder) + self._given.get("running-site", [])
        )
        requirements = Requirements((level, *outer.requirements.levels), installed)
        return _Folder(folder, requirements, length or outer.line_length, indent or outer.indent_width)

    def _is_top(self, folder: str, names: list[str]) -> bool:
        if not PROJECT_MARKS.isdisjoint(names) or not any(is_within(folder, root) for root in self._roots):
            self._roots.add(project_root(folder))
        return folder in self._roots or os.path.dirname(folder) == folder

    def _declared_by_script(self, path: str) -> Declared:
        """A script's block of metadata, or what a notebook installs."""
        if self._reads_files and not is_plain_text(path) and path not in self.requirement_files:
            with suppress(SourceError, OSError):
                if may_declare(path, read_bytes(path) if is_notebook(path) else read_head(path)):
                    return declared_in([decode(path, read_bytes(path))], self.unread.__setitem__)
        return ()

    def _recipes(self, section: _Section) -> tuple[str, ...]:
        own = (os.path.join(section.folder, name) for name in section.options.get("recipes", ()))
        paths = [*map(os.path.abspath, self._given.get("recipes", ())), *own]
        return tuple(map(_read_recipes, dict.fromkeys(paths)))

    def _section(self, folder: str) -> _Section:
        if folder not in self._sections:
            options = _read_section(self._pyproject(folder)) if self._reads_files else None
            if options is None and os.path.dirname(folder) != folder:
                self._sections[folder] = self._section(os.path.dirname(folder))
            else:
                exclusions = _exclusions(folder, options or {}) + self._outer_exclusions(folder)
                self._sections[folder] = _Section(folder, options or {}, exclusions)
        return self._sections[folder]

    def _pyproject(self, folder: str) -> str:
        """In any case, so that a checkout means on Linux what it does on macOS and Windows."""
        names = (name for name in self._listing(folder) if name.lower() == "pyproject.toml")
        return os.path.join(folder, max(names, default="pyproject.toml"))

    def _outer_exclusions(self, folder: str) -> tuple[_Exclusion, ...]:
        """What a monorepo leaves out stays out in its sub-projects, unless the run starts in one."""
        working = os.getcwd()
        is_below = folder != working and is_within(folder, working)
        return self._section(os.path.dirname(folder)).exclusions if is_below else ()


def _exclusions(base: str, options: Options) -> tuple[_Exclusion, ...]:
    globs = []
    for glob in options.get("exclude", ()):
        glob = glob.replace("\\", "/").rstrip("/")
        glob = os.path.normpath(os.path.join(base, glob)) if glob.startswith("../") else glob
        glob = glob[len(base) :] if is_within(glob, base) else glob
        anchored = glob.removeprefix("./").lstrip("/")
        spellings = {anchored, anchored.replace("**/", "")} | ({f"*/{glob}"} if "/" not in glob else set())
        globs += [translate(spelling + below) for spelling in sorted(spellings) for below in ("", "/*")]
    return (_Exclusion(base, re.compile("|".join(globs))),) if globs else ()


@contextmanager
def _reading_toml(path: str) -> Iterator[None]:
    try:
        yield
    except UnicodeError:
        raise UsageError(f"{display_name(path)}: cannot be decoded: TOML must be saved as UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{display_name(path)}: not valid TOML: {error}") from None
    except SourceError as error:
        raise UsageError(f"{display_name(path)}: {error}") from None


def _read_section(path: str) -> Options | None:
    if not os.path.isfile(path):
        return None
    with _reading_toml(path):
        raw = read_bytes(path)
        if b"jaxfix" not in raw.replace(b"\0", b"").lower():  # with NULs, it is refused below
            return None
        import tomllib

        tools = tomllib.loads(raw.decode("utf-8-sig")).get("tool")
    tables = tools.items() if isinstance(tools, dict) else ()
    section = next((table for name, table in tables if name.lower() == "jaxfix"), None)
    if section is not None and not isinstance(section, dict):
        raise UsageError(f"{display_name(path)}: tool.jaxfix must be a table")
    return None if section is None else checked(section, f"{display_name(path)}: [tool.jaxfix] ")


def _read_recipes(path: str) -> str:
    from jaxfix.codemods.upgrades.recipes.reading import RecipeError, parse

    with _reading_toml(path):
        text = read_bytes(path).decode("utf-8-sig")
    try:
        parse(text, display_name(path))
    except RecipeError as error:
        raise UsageError(str(error)) from None
    return text
