"""What the user has said about one part of a project."""

from __future__ import annotations

from typing import Literal, NamedTuple

from jaxfix.codemods.analysis.versions import Version


class LibraryTarget(NamedTuple):
    distribution: str  # normalised, as "dm-haiku"
    target: Version
    leaving: Version | None = None  # its pin or installed release, where that is older than `target`
    source: str = ""  # why this release; nothing for a library that the project neither declares nor has
    is_given: bool = False
    lost_part: str = ""  # one that the project uses, such as "nnx", and no release runs on the target JAX


class Settings(NamedTuple):
    target: Version  # the release that the code must run on
    minimum: Version  # the oldest release that must keep working; never above `target`
    rules: frozenset[str]
    unsafe_fixes: bool = False
    tpu: str | None = None
    dtype: str | None = None
    compute_on: Literal["hoist", "inline"] | None = None
    leaving: Version | None = None  # the project's own release, where the target is a newer one
    libraries: tuple[LibraryTarget, ...] = ()
    line_length: int | None = None  # the limit that the project gives its formatter or linter
    indent_width: int | None = None  # that which it gives ruff
    recipes: tuple[str, ...] = ()  # the text of each of the project's own recipe files

    def library(self, distribution: str) -> LibraryTarget | None:
        """None stands for the newest release that the library's catalogue knows."""
        return next((found for found in self.libraries if found.distribution == distribution), None)
