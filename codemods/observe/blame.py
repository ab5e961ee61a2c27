"""Whether an error is an installed library's doing, from the frames between the project's last and JAX's."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from jaxfix.codemods.analysis.project import is_jax

_INSTALLED = re.compile(r"(?P<folder>.*(?:^|[/\\])(?:site|dist)-packages)[/\\]+(?P<package>[^/\\]+)")
_MISSING_FROM = re.compile(r"module '([\w.]+)' has no attribute|cannot import name '\w+' from '([\w.]+)'")


class Installed(NamedTuple):
    package: str  # as it is imported
    folder: str  # the site-packages that holds it, as the frame spells it


def installed_at(path: str) -> Installed | None:
    found = _INSTALLED.match(path)
    return Installed(found["package"].removesuffix(".py"), found["folder"]) if found else None


def culprit(frames: Sequence[Sequence[str]], message: str) -> Installed | None:
    """The library whose own code made the failing call. `frames` are files and functions, outermost first."""
    missing_from = [name.partition(".")[0] for found in _MISSING_FROM.findall(message) for name in found]
    for path, function in reversed(frames):
        library = installed_at(path)
        if library is None or is_jax(library.package):
            continue
        # A module that says "I have no such name" is not at fault: whoever asked for the name is.
        if function != "__getattr__" and library.package not in missing_from:
            return library
    return None
