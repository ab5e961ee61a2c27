"""The JAX names that a file may use, found without parsing it. Rules filter files on this."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cached_property

from jaxfix.codemods.analysis.lexical import Import, chains_from, imports_in, words_in
from jaxfix.codemods.analysis.project import Project, is_jax

# What these names mean in a fragment that never binds them.
CONVENTIONAL = {
    "jax": "jax",
    "jnp": "jax.numpy",
    "lax": "jax.lax",
    "pl": "jax.experimental.pallas",
    "pltpu": "jax.experimental.pallas.tpu",
    "plgpu": "jax.experimental.pallas.triton",
}
_LONGEST_RE_EXPORT = 6

Alias = tuple[str, str]  # a local name, and the JAX name that it may stand for


class Skim:
    def __init__(self, project: Project, path: str, code: bytes) -> None:
        self.project, self.path, self.code = project, path, code

    def contains(self, text: str) -> bool:
        return text.encode() in self.code

    @cached_property
    def imports(self) -> list[Import]:
        return imports_in(self.code)

    @cached_property
    def names(self) -> set[str]:
        """Dotted names as far as they are spelled: `jax.numpy.linalg.norm`, `jax.tree_map.__name__`."""
        return self._own[0] | _expand(self.code, list(self.borrowed_aliases))[0]

    @cached_property
    def prefixes(self) -> set[str]:
        """`names` and all their leading parts."""
        found: set[str] = set()
        for name in self.names:
            while name and name not in found:
                found.add(name)
                name = name.rpartition(".")[0]
        return found

    def imported_files(self) -> list[str]:
        """The project files that it imports, and those that they pass its imports on from."""
        found = [path for entry in self.imports for path, _ in self._sources(entry, _LONGEST_RE_EXPORT)]
        return list(dict.fromkeys(found))

    @cached_property
    def _own(self) -> tuple[set[str], dict[str, set[str]]]:
        if b"jax" not in self.code and b"jnp" not in self.code and b"pl." not in self.code:
            return set(), {}
        imported = [entry for entry in self.imports if is_jax(entry.module)]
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
        return list(self._borrow())

    def _borrow(self) -> Iterator[Alias]:
        for entry in self.imports:
            for path, name in self._sources(entry, _LONGEST_RE_EXPORT):
                aliases = skim_of(self.project, path)._own[1]
                if name not in ("", "*"):
                    yield from ((entry.bound, value) for value in aliases.get(name, ()))
                elif aliases:
                    used = aliases.keys() if name else aliases.keys() & self._attributes_of(entry)
                    yield from ((alias, value) for alias in used for value in aliases[alias])

    def _attributes_of(self, entry: Import) -> set[str]:
        chains = re.findall(rb"%b\.([\w.]+)" % re.escape(entry.bound.encode()), self.code)
        return set(b".".join(chains).decode().split("."))

    def _sources(self, entry: Import, depth: int) -> Iterator[tuple[str, str]]:
        """Each file on the way to what an import brings, with its name there (none for the module itself)."""
        if entry.name and (submodule := self.project.find_file(entry.target, self.path)):
            yield submodule, ""
        elif path := self.project.find_file(entry.module, self.path):
            yield path, entry.name
            source = skim_of(self.project, path)
            for passed in source.imports if depth and entry.name else ():
                if passed.name == "*":
                    yield from source._sources(passed._replace(name=entry.name), depth // 2)
                elif passed.bound == entry.name:
                    yield from source._sources(passed, depth - 1)


def skim_of(project: Project, path: str) -> Skim:
    skim = project.skims.get(path)
    if not isinstance(skim, Skim):
        skim = project.skims[path] = Skim(project, path, project.code(path))
    return skim


def _expand(code: bytes, aliases: list[Alias]) -> tuple[set[str], dict[str, set[str]]]:
    """The names spelled through some aliases, and those aliases with the ones assigned from them."""
    names: set[str] = set()
    seen: dict[str, set[str]] = {}
    for alias, value in aliases:
        if value not in seen.get(alias, ()) and value.count(".") < 8 and len(seen.get(alias, ())) < 32:
            for dotted, variables in chains_from(code, alias):
                seen.setdefault(alias, set()).add(value)
                names.add(value + dotted)
                aliases += [(variable, value + dotted) for variable in variables if variable != alias]
    return names, seen
