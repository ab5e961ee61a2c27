"""The names of JAX and its libraries that a file may use, found without parsing it."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from functools import cached_property, lru_cache

from jaxfix.codemods.analysis.aliases import canonical
from jaxfix.codemods.analysis.inputs import imports_of
from jaxfix.codemods.analysis.layout import is_jax
from jaxfix.codemods.analysis.lexical import (
    Import,
    assigned_chains,
    chains_from,
    imports_in,
    variables_holding,
    words_in,
)
from jaxfix.codemods.analysis.project import Project

# What these names mean in a fragment that never binds them.
CONVENTIONAL = {
    "jax": "jax",
    "jnp": "jax.numpy",
    "lax": "jax.lax",
    "pl": "jax.experimental.pallas",
    "pltpu": "jax.experimental.pallas.tpu",
    "plgpu": "jax.experimental.pallas.triton",
}

PACKAGES = frozenset({"jax", "jaxlib", "flax", "optax", "chex", "haiku", "orbax", "equinox", "numpy"})

Alias = tuple[str, str]  # a local name, and the JAX name that it may stand for
Origin = tuple[str, str]  # a file, and a name in it or none for the module itself


class Skim:
    def __init__(self, project: Project, path: str, excerpt: bytes | None = None) -> None:
        """With an excerpt, only that part of the file is looked at."""
        self.project, self.path, self._is_excerpt = project, path, excerpt is not None
        self.code = project.code(path) if excerpt is None else excerpt
        self._folders = project.lookup_folder("", path), project.lookup_folder(".", path)
        self._contained: dict[str, bool] = {}
        self._lent: dict[tuple[tuple[str, ...], bool], bool] = {}
        self._traced: dict[str, list[Origin]] = {}

    def contains(self, text: str) -> bool:
        if text not in self._contained:
            self._contained[text] = text.encode() in self.code
        return self._contained[text]

    @property
    def words(self) -> frozenset[str]:
        return words_in(self.code)

    @cached_property
    def imports(self) -> list[Import]:
        return imports_in(self.code) if self._is_excerpt else self.project.imports(self.path)

    @cached_property
    def packages(self) -> set[str]:
        """Those of `PACKAGES` that this very file imports, or uses as a fragment would."""
        imported = {entry.module.partition(".")[0] for entry in self.imports} & PACKAGES
        return imported or {name.partition(".")[0] for name in self._own[0]}

    @cached_property
    def names(self) -> set[str]:
        """JAX's share of `all_names`."""
        return {name for name in self.all_names if name.startswith("jax")}

    @cached_property
    def all_names(self) -> set[str]:
        """Dotted names as far as they are spelled: `jax.numpy.linalg.norm`, `jax.tree_map.__name__`."""
        names = self._own[0] | _expand(self.code, list(self.borrowed_aliases))[0]
        return names.union(map(canonical, names))

    @cached_property
    def prefixes(self) -> set[str]:
        """`all_names` and all their leading parts."""
        return set[str]().union(*map(_prefixes_of, self.all_names))

    @property
    def interface(self) -> str:
        """All that the skims of other files learn from this one: a line for each import, then its aliases."""
        aliases = sorted(f"{alias}={value}" for alias, values in self._own[1].items() for value in values)
        return "\n".join([*map(" ".join, self.imports), " ".join(aliases)])

    def imported_files(self) -> list[str]:
        """The project files that it imports, and those that they pass its imports on from."""
        return list(dict.fromkeys(path for path, _ in self._imported))

    def may_borrow(self, stems: tuple[str, ...]) -> bool:
        """Whether a name with one of some stems may come from another file. Far cheaper than `names`."""
        return any(_skim(self.project, path)._lends(stems, not name) for path, name in self._imported)

    def _lends(self, stems: tuple[str, ...], as_a_module: bool) -> bool:
        key = stems, as_a_module
        if key not in self._lent:
            values = self._own[1].values() if any(map(self.contains, stems)) else ()
            lends = any(stem in value for options in values for value in options for stem in stems)
            behind = self._imported if as_a_module else ()
            self._lent[key] = lends or any(_skim(self.project, p)._lends(stems, False) for p, _ in behind)
        return self._lent[key]

    @cached_property
    def _imported(self) -> list[Origin]:
        return list(dict.fromkeys(origin for entry in self.imports for origin in self._sources(entry)))

    @cached_property
    def _own(self) -> tuple[set[str], dict[str, set[str]]]:
        imported = [entry for entry in self.imports if entry.module.partition(".")[0] in PACKAGES]
        if not imported and b"jax" not in self.code and b"jnp" not in self.code and b"pl." not in self.code:
            return set(), {}
        bound = {entry.bound for entry in self.imports} - {"jax"}
        aliases = [(entry.bound, entry.value) for entry in imported if entry.name != "*"]
        aliases += [alias for alias in CONVENTIONAL.items() if alias[0] not in bound]
        names, found = _expand(self.code, aliases)
        names.update(entry.target for entry in imported if entry.name != "*")
        for star in (entry for entry in imported if entry.name == "*"):
            names.update(f"{star.module}.{word}" for word in words_in(self.code))
        return names, found

    @cached_property
    def borrowed_aliases(self) -> list[Alias]:
        """Names of JAX that reach this file through another of the project's modules."""
        return [(word, canonical(value)) for word, value in self._borrow()]

    def _borrow(self) -> Iterator[Alias]:
        for entry in self.imports:
            for path, name in self._sources(entry):
                source = _skim(self.project, path)
                if name == "*":
                    names = source._own[1].keys()
                    yield from ((alias, value) for alias in names for value in source._own[1][alias])
                elif name:
                    yield from ((entry.bound, value) for value in source._values_of(name))
                else:
                    for word in self._attributes_of(entry.bound):
                        if word not in source._passed_words and "*" not in source._passed_words:
                            continue
                        passed = (_skim(self.project, p)._values_of(n) for p, n in source._origins(word))
                        yield from ((word, value) for values in passed for value in values)

    @cached_property
    def _passed_words(self) -> set[str]:
        return {*self._by_bound, *self._own[1]}

    def _values_of(self, name: str) -> Collection[str]:
        """What a name that this very file imports or assigns may stand for."""
        return self._own[1].get(name, ()) if name else ()

    def _attributes_of(self, name: str) -> list[str]:
        return sorted({word for chain in chains_from(self.code, name) for word in chain.split(".")[1:]})

    @cached_property
    def _by_bound(self) -> dict[str, list[Import]]:
        found: dict[str, list[Import]] = {}
        for entry in dict.fromkeys(self.imports):
            found.setdefault(entry.bound, []).append(entry)
        return found

    def _sources(self, entry: Import) -> list[Origin]:
        key = entry.module, entry.name, self._folders[entry.module[0] == "."]
        if key not in self.project.origins:
            origin = self._origin(entry)
            found = _skim(self.project, origin[0])._origins(origin[1]) if origin else []
            self.project.origins[key] = found
        return self.project.origins[key]

    def _origin(self, entry: Import) -> Origin | None:
        if is_jax(entry.module):
            return None
        if entry.name and (submodule := self.project.find_file(entry.target, self.path)):
            return submodule, ""
        path = self.project.find_file(entry.module, self.path)
        return (path, entry.name) if path else None

    def _origins(self, name: str) -> list[Origin]:
        """This file, and each that it passes a name on from."""
        if name not in self._traced:
            found = [(self.path, name)]
            for path, current in found:
                skim = _skim(self.project, path) if path != self.path else self
                starred = (
                    [star._replace(name=current) for star in skim._by_bound.get("*", ())] if current else []
                )
                origins = map(skim._origin, skim._by_bound.get(current, starred)) if current else ()
                found += [origin for origin in dict.fromkeys(origins) if origin and origin not in found]
            self._traced[name] = found
        return self._traced[name]


def imports_of_interface(interface: str) -> list[Import]:
    return [Import(*line.split(" ")) for line in interface.split("\n")[:-1]]


def imported_files(project: Project, path: str) -> list[str]:
    """As `Skim.imported_files`, for a caller that wants nothing else of the file."""
    project.inputs.consulted.add(imports_of(path))
    with project.inputs.apart():
        return _skim(project, path).imported_files()


def skim_of(project: Project, path: str) -> Skim:
    project.inputs.consulted.add(path)
    return _skim(project, path)


def _skim(project: Project, path: str) -> Skim:
    skim = project.skims.get(path)
    if not isinstance(skim, Skim):
        skim = project.skims[path] = Skim(project, path)
    return skim


@lru_cache(maxsize=20_000)
def _prefixes_of(name: str) -> tuple[str, ...]:
    return (name, *_prefixes_of(name.rpartition(".")[0])) if name else ()


def _expand(code: bytes, aliases: list[Alias]) -> tuple[set[str], dict[str, set[str]]]:
    """The names spelled through some aliases, and those aliases with the ones assigned from them."""
    names: set[str] = set()
    seen: dict[str, set[str]] = {}
    assigned = assigned_chains(code) if aliases else set()
    for alias, value in aliases:
        if value not in seen.get(alias, ()) and value.count(".") < 8 and len(seen.get(alias, ())) < 32:
            for dotted in chains_from(code, alias):
                seen.setdefault(alias, set()).add(value)
                names.add(value + dotted)
                if (chain := (alias + dotted).encode()) in assigned:
                    aliases += [
                        (name, value + dotted) for name in variables_holding(code, chain) if name != alias
                    ]
    return names, seen


def imported_on_the_way(project: Project, start: str) -> list[str]:
    """The files that one imports, directly or not, each after its own imports."""
    order: list[str] = []
    seen, stack = {start}, [(start, iter(skim_of(project, start).imported_files()))]
    while stack:
        path = next((found for found in stack[-1][1] if found not in seen), None)
        if path is None:
            order.append(stack.pop()[0])
        else:
            seen.add(path)
            stack.append((path, iter(skim_of(project, path).imported_files())))
    return order[:-1]
