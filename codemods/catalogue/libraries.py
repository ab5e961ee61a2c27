"""JAX and the libraries round it: each has a catalogue, recipes and a target of its own."""

from typing import NamedTuple


class Library(NamedTuple):
    name: str  # of its files in the catalogue and its folder of recipes
    title: str
    distribution: str
    packages: tuple[str, ...]
    loaded: tuple[str, ...] = ()  # prefixes of names that are written from the top package, which loads them


JAX = Library("jax", "JAX", "jax", ("jax", "jaxlib"))
STACK = (
    Library("flax", "Flax", "flax", ("flax",), ("flax.core.",)),
    Library("optax", "Optax", "optax", ("optax",), ("optax.",)),
    Library("chex", "Chex", "chex", ("chex",), ("chex.",)),
    Library("haiku", "Haiku", "dm-haiku", ("haiku",), ("haiku.",)),
    Library("orbax", "Orbax", "orbax-checkpoint", ("orbax",)),
    Library("equinox", "Equinox", "equinox", ("equinox",), ("equinox.",)),
    Library("numpy", "NumPy", "numpy", ("numpy",), ("numpy.",)),
)
LIBRARIES = {library.name: library for library in (JAX, *STACK)}
_BY_PACKAGE = {package: library for library in LIBRARIES.values() for package in library.packages}


def library_of(name: str) -> Library | None:
    """The library that a dotted name belongs to."""
    return _BY_PACKAGE.get(name.partition(".")[0])
