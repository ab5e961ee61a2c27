"""Which JAX a project locks, pins, declares or has installed."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from operator import itemgetter

from jaxfix.codemods.analysis.versions import Version, parse_version
from jaxfix.codemods.sources.discovery import ancestors, display_name, is_within, project_root
from jaxfix.codemods.sources.document import read_bytes
from jaxfix.codemods.sources.errors import SourceError

Source = tuple[Version, str]  # a release, and where it was read

_LOCKS = ("uv.lock", "poetry.lock", "pdm.lock", "pylock.toml", "Pipfile.lock")
_LOCKED = r'name = "jax"\s+version = "([^"]+)"|"jax":\s*\{[^{}]*"version":\s*"==([^"]+)"'
_DECLARATIONS = (
    r"pyproject\.toml|Pipfile|setup\.(py|cfg)|environment\.ya?ml|.*(requirements|constraints).*\.(txt|in)"
)
_REQUIREMENT = (
    r"""(?im)(?:^[ \t-]*|["']|::|^install_requires[ \t]*=[ \t]*)jax(?:\[[^\]]*\])?"""
    r"[ \t(]*((?:[<>=!~]=?=?[ \t]*\d[\w.*+]*[ \t,]*)+)"
)
_COMMENT = r"(?m)(?:^|[ \t])#.*"
_POETRY = r"""(?m)^jax[ \t]*=[ \t]*(?:\{[^}]*version[ \t]*=[ \t]*)?["']([^"']+)"""


def declared_floor(folder: str) -> Source | None:
    """The oldest release that the nearest requirement on JAX allows."""
    for above in _folders(folder):
        for path, requirement in _requirements(above):
            floors = list(_versions(requirement, ("==", "===", ">=", ">", "~=")))
            return (max(floors), display_name(path)) if floors else None
    return None


def installed(folder: str) -> Source | None:
    """From the name of JAX's metadata folder, in the active or the project's environment, or in ours."""
    environments = [os.environ.get("VIRTUAL_ENV"), os.environ.get("CONDA_PREFIX")]
    environments += [os.path.join(above, ".venv") for above in _folders(folder)]
    sites = [site for environment in environments if environment for site in _site_folders(environment)]
    for site in (*sites, *filter(None, sys.path)):
        for name in _listing(site):
            if name.startswith("jax-") and name.endswith(".dist-info"):
                with suppress(ValueError):
                    return parse_version(name[4:].removesuffix(".dist-info")), "the installed JAX"
    return None


def _site_folders(environment: str) -> list[str]:
    lib = os.path.join(environment, "lib")
    pythons = [os.path.join(lib, name) for name in _listing(lib) if name.startswith("python")]
    return [os.path.join(folder, "site-packages") for folder in (*pythons, os.path.join(environment, "Lib"))]


def _folders(folder: str) -> list[str]:
    root = project_root(folder)
    return [above for above in ancestors(folder) if is_within(above, root)]


def pinned_in(folder: str) -> Source | None:
    """The release in a folder's lock file or exact pin."""
    for path in (os.path.join(folder, name) for name in _LOCKS if name in _listing(folder)):
        # A lock that serves several Pythons lists several releases. The newest is the one that breaks.
        with suppress(ValueError):
            return max(parse_version(a or b) for a, b in re.findall(_LOCKED, _read(path))), display_name(path)
    pins = (
        (version, display_name(path))
        for path, requirement in _requirements(folder)
        for version in _versions(requirement, ("==", "==="))
        if "*" not in requirement
    )
    return max(pins, key=itemgetter(0), default=None)


def _requirements(folder: str) -> Iterator[tuple[str, str]]:
    for path in (
        os.path.join(folder, name) for name in _listing(folder) if re.fullmatch(_DECLARATIONS, name)
    ):
        text = re.sub(_COMMENT, "", _read(path))
        for requirement in re.findall(_REQUIREMENT, text):
            yield path, re.sub(r"^=([^=]+).*", r"==\1", requirement)  # conda's jax=version=build
        for requirement in re.findall(_POETRY, text):
            yield path, re.sub(r"^(?=\d)", "==", re.sub(r"^(\^|~(?!=))", ">=", requirement))


def _versions(requirement: str, operators: tuple[str, ...]) -> Iterator[Version]:
    from packaging.specifiers import SpecifierSet

    with suppress(ValueError):
        for specifier in SpecifierSet(requirement.strip(", \t")):
            if specifier.operator in operators:
                yield parse_version(specifier.version.removesuffix(".*"))


def _read(path: str) -> str:
    try:
        raw = read_bytes(path, size_limit=100_000_000)
    except SourceError:
        return ""
    # PowerShell's `pip freeze >` writes UTF-16.
    return raw.decode("utf-16" if raw[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig", errors="replace")


def _listing(folder: str) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except OSError:
        return []
