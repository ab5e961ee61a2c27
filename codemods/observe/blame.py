"""Whether an error is an installed library's doing, from the frames after the project's last."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from jaxfix.codemods.analysis.layout import is_jax

_INSTALLED = re.compile(r"(?P<folder>.*(?:^|[/\\])(?:site|dist)-packages)[/\\]+(?P<file>.+)")
_LACKING = re.compile(
    r"module '(\w+)[\w.]*' has no attribute|cannot import name '\w+' from '(\w+)|No module named '(\w+)\."
)


class Installed(NamedTuple):
    """A file in site-packages."""

    folder: str  # as the frame spells it
    file: str  # inside the folder, with forward slashes

    @property
    def package(self) -> str:
        return self.file.partition("/")[0].removesuffix(".py")

    def described(self, sites: Iterable[str]) -> str:
        name, version = self.distribution(sites)
        return f"{name} {version}".strip() + f" (imported as {self.package})" * (name != self.package)

    def distribution(self, sites: Iterable[str]) -> tuple[str, str]:
        """Its name and version in the first of some folders that has it."""
        from importlib.metadata import distributions

        found = [(each, each.read_text("RECORD") or "") for each in distributions(path=list(sites))]
        # Distributions may share a package, as orbax's do.
        for wanted in (f"\n{self.file},", f"\n{self.package}/"):
            for distribution in (each for each, record in found if wanted in f"\n{record}"):
                return distribution.metadata["Name"], distribution.version
        return self.package, ""


def installed_at(path: str) -> Installed | None:
    found = _INSTALLED.match(path)
    return Installed(found["folder"], re.sub(r"[/\\]+", "/", found["file"])) if found else None


def culprit(frames: Sequence[Sequence[str]], message: str) -> Installed | None:
    """The library whose own code made the failing call. `frames` are files and functions, outermost first."""
    lacking = {name for found in _LACKING.findall(message) for name in found if name}
    for path, function in reversed(frames):
        if (library := installed_at(path)) is None:
            continue
        # A module that says "I have no such name" is not at fault. Whoever asked is, be that JAX itself.
        if function == "__getattr__" or library.package in lacking:
            lacking.add(library.package)
        elif not is_jax(library.package) or (lacking and not any(map(is_jax, lacking))):
            return library
    return None
