"""Each folder's settings: the command line, then the nearest `[tool.jaxfix]`, then what is detected."""

from __future__ import annotations

import os
import re
from fnmatch import translate
from typing import Any, NamedTuple

from jaxfix.codemods.analysis.versions import format_version, parse_version
from jaxfix.codemods.catalogue.releases import known_releases
from jaxfix.codemods.checking.settings import Settings
from jaxfix.codemods.engine import requirements
from jaxfix.codemods.engine.errors import UsageError
from jaxfix.codemods.engine.options import Options, checked
from jaxfix.codemods.engine.registry import RULES
from jaxfix.codemods.engine.requirements import Source
from jaxfix.codemods.sources.discovery import display_name, is_within, project_root
from jaxfix.codemods.sources.document import read_bytes
from jaxfix.codemods.sources.errors import SourceError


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


class Configuration:
    def __init__(self, given: Options, *, reads_files: bool = True) -> None:
        self._given, self._reads_files = given, reads_files
        self._exclusions = _exclusions(os.getcwd(), given)
        self._sections: dict[str, _Section] = {}
        self._settings: dict[str, Settings] = {}
        self._pins: dict[str, Source | None] = {}
        self.targets: dict[str, None] = {}  # each release in use and why, in the order met

    def option(self, key: str, folder: str, default: Any = None) -> Any:
        return self._given.get(key, self._section(folder).options.get(key, default))

    def running(self, release: str) -> Configuration:
        """The same, with the JAX that a run imported as the default target."""
        return Configuration(self._given | {"running-jax": parse_version(release)})

    def is_excluded(self, path: str) -> bool:
        exclusions = self._exclusions + self._section(path.rpartition(os.sep)[0] or os.sep).exclusions
        return any(exclusion.covers(path) for exclusion in exclusions)

    def settings(self, path: str) -> Settings:
        folder = path.rpartition(os.sep)[0] or os.sep
        if folder not in self._settings:
            self._settings[folder] = self._settings_of(folder)
        return self._settings[folder]

    def _settings_of(self, folder: str) -> Settings:
        (target, reason), newest = self._target(folder), known_releases()[-1]
        note = f"JAX {format_version(target)} ({reason})"
        if target > newest:
            note += f", treated as {format_version(newest)}, the newest release known"
        minimum = self.option("min-jax", folder, target)
        if minimum > target:
            raise UsageError(f"min-jax {format_version(minimum)} is newer than the target, {note}")
        self.targets[note + (f", back to {format_version(minimum)}" if minimum < target else "")] = None
        ignored = self._given.get("ignore", frozenset())
        if "select" not in self._given:  # a rule asked for by name overrides the configuration's `ignore`
            ignored |= self._section(folder).options.get("ignore", frozenset())
        pinned = self._detected(folder) if self._reads_files else None
        return Settings(
            target=min(target, newest),
            minimum=min(minimum, newest),
            rules=self.option("select", folder, frozenset(RULES)) - ignored,
            unsafe_fixes=self.option("unsafe-fixes", folder, False),
            tpu=self.option("tpu", folder),
            dtype=self.option("dtype", folder),
            compute_on=self.option("compute-on", folder),
            recipes=self._recipes(self._section(folder)),
            leaving=pinned[0] if pinned and pinned[0] < min(target, newest) else None,
        )

    def _target(self, folder: str) -> Source:
        if "target-jax" in self._given:
            return self._given["target-jax"], "from --target-jax"
        section = self._section(folder)
        if "target-jax" in section.options:
            name = display_name(os.path.join(section.folder, "pyproject.toml"))
            return section.options["target-jax"], f"from {name}"
        if "running-jax" in self._given:
            return self._given["running-jax"], "from the run"
        detected = self._detected(folder) if self._reads_files else None
        return (
            (detected[0], f"from {detected[1]}") if detected else (known_releases()[-1], "the newest known")
        )

    def _detected(self, folder: str) -> Source | None:
        if folder not in self._pins:
            is_top = project_root(folder) == folder or os.path.dirname(folder) == folder
            self._pins[folder] = requirements.pinned_in(folder) or (
                requirements.installed(folder) if is_top else self._detected(os.path.dirname(folder))
            )
        return self._pins[folder]

    def _recipes(self, section: _Section) -> tuple[str, ...]:
        own = (os.path.join(section.folder, name) for name in section.options.get("recipes", ()))
        paths = [*map(os.path.abspath, self._given.get("recipes", ())), *own]
        return tuple(map(_read_recipes, dict.fromkeys(paths)))

    def _section(self, folder: str) -> _Section:
        if folder not in self._sections:
            options = _read_section(os.path.join(folder, "pyproject.toml")) if self._reads_files else None
            if options is None and os.path.dirname(folder) != folder:
                self._sections[folder] = self._section(os.path.dirname(folder))
            else:
                exclusions = _exclusions(folder, options or {}) + self._outer_exclusions(folder)
                self._sections[folder] = _Section(folder, options or {}, exclusions)
        return self._sections[folder]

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


def _read_section(path: str) -> Options | None:
    if not os.path.isfile(path):
        return None
    try:
        raw = read_bytes(path)
        if b"jaxfix" not in raw.replace(b"\0", b"").lower():
            return None
        import tomllib

        tools = tomllib.loads(raw.decode("utf-8-sig")).get("tool")
    except UnicodeError:
        raise UsageError(f"{display_name(path)}: cannot be decoded: TOML must be saved as UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{display_name(path)}: not valid TOML: {error}") from None
    except SourceError as error:
        raise UsageError(f"{display_name(path)}: {error}") from None
    tables = tools.items() if isinstance(tools, dict) else ()
    section = next((table for name, table in tables if name.lower() == "jaxfix"), None)
    if section is not None and not isinstance(section, dict):
        raise UsageError(f"{display_name(path)}: tool.jaxfix must be a table")
    return None if section is None else checked(section, f"{display_name(path)}: [tool.jaxfix] ")


def _read_recipes(path: str) -> str:
    from jaxfix.codemods.upgrades.recipes.reading import RecipeError, parse

    try:
        text = read_bytes(path).decode("utf-8-sig")
        parse(text, display_name(path))
    except (SourceError, UnicodeError) as error:
        raise UsageError(f"{display_name(path)}: {error}") from None
    except RecipeError as error:
        raise UsageError(str(error)) from None
    return text
