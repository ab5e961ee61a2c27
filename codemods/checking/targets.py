"""The releases of one library between which an upgrade goes."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

from jaxfix.codemods import catalogue
from jaxfix.codemods.analysis.versions import Version, format_version
from jaxfix.codemods.catalogue.libraries import JAX, Library, library_of
from jaxfix.codemods.catalogue.releases import known_releases
from jaxfix.codemods.checking.settings import Settings


class Target(NamedTuple):
    library: Library
    release: Version
    minimum: Version  # the oldest that must keep working
    oldest: Version  # the oldest on which the code is known to have run

    def crosses(self, release: Version) -> bool:
        """Whether the code is known to have run before `release`, and must now run on or after it."""
        return self.oldest < release <= self.release

    @property
    def title(self) -> str:
        return f"{self.library.title} {format_version(self.release)}"


@cache
def target_of(library: Library, settings: Settings) -> Target:
    if library is JAX:
        oldest = min(settings.leaving or settings.minimum, settings.minimum)
        return Target(JAX, settings.target, settings.minimum, oldest)
    known, chosen = known_releases(library), settings.library(library.distribution)
    release = max(known[0], min(chosen.target, known[-1])) if chosen else known[-1]
    return Target(library, release, release, (chosen and chosen.leaving) or release)


def target_for(name: str, settings: Settings) -> Target:
    """That of the library to which a dotted name belongs."""
    return target_of(library_of(name) or JAX, settings)


def spelled(name: str, settings: Settings) -> str:
    """As `module:rest`, for the speller: `jax.sharding:AxisType.Auto`."""
    library, module = library_of(name), name.rpartition(".")[0]
    if library and f"{name}.".startswith(library.loaded):
        module = name.partition(".")[0]
    elif library:
        module, release = name, target_of(library, settings).release
        while "." in module and not catalogue.importable(module, release):
            module = module.rpartition(".")[0]
    elif module == "os.path":
        module = "os"
    return f"{module}:{name[len(module) + 1 :]}"


def exists(name: str, settings: Settings) -> bool | None:
    return catalogue.exists(name, target_for(name, settings).release)


def importable(name: str, settings: Settings) -> bool | None:
    return catalogue.importable(name, target_for(name, settings).release)
