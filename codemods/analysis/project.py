"""The project's files: their code, their parsed modules on demand, and searches among them."""

from __future__ import annotations

import gc
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar
from weakref import WeakSet

from jaxfix.codemods.analysis.inputs import ALL_FILES, Input, Inputs, Query
from jaxfix.codemods.analysis.layout import ImportIndex, Layout
from jaxfix.codemods.analysis.lexical import Import, has_word, imports_in, word_hashes, words_in
from jaxfix.codemods.sources import discovery
from jaxfix.codemods.sources.document import (
    DEFAULT_SIZE_LIMIT,
    Document,
    decode,
    is_page,
    is_plain_text,
    read_bytes,
)
from jaxfix.codemods.sources.errors import SourceError

if TYPE_CHECKING:
    from jaxfix.codemods.analysis.module import Module

AnswerT = TypeVar("AnswerT")

_KEPT_CODE = 800_000  # bytes of parsed source whose trees stay in memory between files
_KEPT_BYTES = 50_000_000  # of files, with their skims


class Project(Layout):
    """The only way to other files. It notes in `inputs` what it is asked, for the cache's sake."""

    def __init__(
        self,
        roots: Sequence[str],
        overlay: Mapping[str, Document] | None = None,
        size_limit: int = DEFAULT_SIZE_LIMIT,
        selected: Collection[str] = (),
        walked: Collection[str] | None = None,
        takes_snapshots: bool = False,
    ) -> None:
        super().__init__(roots, Inputs(takes_snapshots=takes_snapshots))
        self.answers: dict[Query, list[str]] = {}
        self.size_limit = size_limit
        self.overlay = overlay or {}  # contents that differ from what is on disk
        self._selected = selected  # part of the project even where a search would skip them
        self._walked = walked
        self.skims: dict[str, object] = {}
        self.origins: dict[tuple[str, str, str], list[tuple[str, str]]] = {}  # of the skims' imports
        self._modules: dict[str, Module] = {}
        self._refused: dict[str, SourceError] = {}
        self._documents: dict[str, Document] = {}
        self._read = 0
        self._hashes: dict[str, bytes] = {}  # of the words of each file that was let go
        self._imports: dict[str, list[Import]] = {}
        self._drafted: set[str] = set()
        self._remembered: dict[Hashable, tuple[Any, frozenset[Input]]] = {}
        self._has_loaded = False
        self._lingering: WeakSet[Module] = WeakSet()

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker that cannot be forked starts with nothing read."""
        return Project, (
            self.roots,
            self.overlay,
            self.size_limit,
            self._selected,
            self._walked,
            self.inputs.takes_snapshots,
        )

    def with_overlay(self, overlay: Mapping[str, Document]) -> Project:
        """The project after some files have changed in memory."""
        project = Project(self.roots, overlay, self.size_limit, self._selected, self._walked)
        project._listings = self._listings
        return project

    def remember(self, key: Hashable, compute: Callable[[], AnswerT]) -> AnswerT:
        """An answer that many files share. It must be complete: to read on later would hide inputs."""
        if key not in self._remembered:
            # It may use what the caller's analysis has read already, so all of that counts.
            self._remembered[key] = compute(), frozenset(self.inputs.consulted)
        answer: AnswerT = self._remembered[key][0]
        self.inputs.consulted.add(self._remembered[key][1])
        return answer

    def document(self, path: str) -> Document:
        self.inputs.consulted.add(path)
        document = self.overlay.get(path) or self._documents.get(path)
        if document is None:
            raw = None
            try:
                document = decode(path, raw := read_bytes(path, self.size_limit))
            finally:
                self.inputs.saw_file(path, raw)
            # A project that does not fit needs the room for what is kept of each of its files.
            if self._read > (_KEPT_BYTES // 2 if self._hashes else _KEPT_BYTES):
                self._let_go()
            self._documents[path] = document
            self._read += len(document.raw)
        return document

    def _let_go(self) -> None:
        for path in self._documents.keys() - self._hashes.keys():
            self._hashes[path] = word_hashes(words_in(self._documents[path].code))
        self._read = 0
        for table in (self._documents, self.skims, self.origins, self._locations):
            table.clear()

    def code(self, path: str) -> bytes:
        """A file's code without parsing it; nothing if it cannot be read."""
        self.inputs.consulted.add(path)
        try:
            return self._modules[path].code if path in self._modules else self.document(path).code
        except SourceError:
            return b""

    def imports(self, path: str) -> list[Import]:
        self.inputs.consulted.add(path)
        if path in self._drafted:
            return imports_in(self.code(path))
        if path not in self._imports:
            self._imports[path] = imports_in(self.code(path))
        return self._imports[path]

    def assume_imports(self, known: Mapping[str, list[Import]]) -> None:
        self._imports.update(known)

    def load(self, path: str) -> Module:
        from jaxfix.codemods.analysis.module import Module

        self.inputs.consulted.add(path)
        self._has_loaded = True
        if path in self._refused:
            raise self._refused[path]
        try:
            known = self._modules.pop(path, None)
            self._modules[path] = known or Module(self.document(path), lazily=True)
        except SourceError as error:
            self._refused[path] = error
            raise
        return self._modules[path]

    def module(self, path: str) -> Module | None:
        try:
            return self.load(path)
        except SourceError:
            return None

    @contextmanager
    def showing(self, drafts: Sequence[Module]) -> Iterator[None]:
        """Let rewritten modules stand in for their files within a block."""
        kept = self._modules, self.skims, self.origins, self._drafted
        self._drafted = self._drafted | {module.path for module in drafts}
        self._modules = self._modules | {module.path: module for module in drafts}
        self.skims, self.origins = {}, {}
        try:
            yield
        finally:
            self._modules, self.skims, self.origins, self._drafted = kept

    def trim(self) -> None:
        """Forget the least recently used trees. Nodes from before and after this call must not be mixed."""
        if not self._has_loaded:
            return
        self._has_loaded = False
        # Whether a file counts as broken must not depend on which files a worker had before it.
        for path in [path for path, module in self._modules.items() if module.outline.is_broken]:
            del self._modules[path]
        size = sum(module.outline.size for module in self._modules.values())
        while size > _KEPT_CODE:
            module = self._modules.pop(next(iter(self._modules)))
            module.forget_scopes()
            size -= module.outline.size
            self._lingering.add(module)
        # The command turns the collector off. It is slow, so it runs only when cycles hold many trees.
        if self._lingering and sum(module.outline.size for module in self._lingering) > _KEPT_CODE:
            gc.collect()
            self._lingering.clear()

    @property
    def files(self) -> list[str]:
        return self._ask(ALL_FILES, self._find_files)

    def files_with(self, *texts: str) -> list[str]:
        """Those with any of some texts."""
        return self._ask(("holding", *texts), lambda: self.holding(self.files, texts))

    def files_naming(self, *phrases: str) -> list[str]:
        """The same for whole words. A large project need not be read again for these."""
        return self._ask(("naming", *phrases), lambda: self.naming(self.files, phrases))

    def files_where(self, test: Callable[..., bool], *arguments: str, among: Sequence[str]) -> list[str]:
        """Those with any of the texts `among` for which `test(code, *arguments)` holds.

        Unlike a loop over `files_with`, it does not rest on the files that fail the test. The cache finds
        the test again by its name, so it must be a module's own function.
        """
        query = "passing", f"{test.__module__}:{test.__name__}", "\n".join(among), *arguments
        return self._ask(
            query, lambda: [p for p in self.files_with(*among) if test(self.code(p), *arguments)]
        )

    def holding(self, paths: Iterable[str], texts: Iterable[str]) -> list[str]:
        wanted = [text.encode() for text in texts]
        return [path for path in paths if any(map(self.code(path).__contains__, wanted))]

    def naming(self, paths: Iterable[str], phrases: Iterable[str]) -> list[str]:
        wanted = {phrase: [word_hashes([word]) for word in words_in(phrase.encode())] for phrase in phrases}
        return [path for path in paths if any(self._names(path, *each) for each in wanted.items())]

    def _names(self, path: str, phrase: str, hashes: list[bytes]) -> bool:
        self.inputs.consulted.add(path)
        known = None if path in self._drafted else self._hashes.get(path)
        return (known is None or all(each in known for each in hashes)) and has_word(self.code(path), phrase)

    def importers(self, path: str, word: str = "") -> list[str]:
        """The files that import a module, or bind a package above it, and that contain a word."""
        if word:
            return list(
                self._ask(("importers", path, word), lambda: self.holding(self.importers(path), [word]))
            )
        return list(self._ask(("importers", path), lambda: self._import_index.importers(path)))

    def dependents(self, paths: Iterable[str]) -> list[str]:
        """Some files, and those that import them by way of any others."""
        found = list(paths)
        seen = set(found)
        for path in found:
            fresh = [importer for importer in self.importers(path) if importer not in seen]
            seen.update(fresh)
            found += fresh
        return found

    def _ask(self, query: Query, search: Callable[[], list[str]]) -> list[str]:
        """What follows rests on the answer, and not on each file that was searched."""
        self.inputs.consulted.add(query)
        if query not in self.answers:
            with self.inputs.apart():
                self.answers[query] = self.inputs.seen.answers[query] = search()
        return self.answers[query]

    def _find_files(self) -> list[str]:
        if self._walked is None:
            self._walked = [path for root in self.roots for path in discovery.walk(root)]
        found = {*self._walked, *self.overlay, *self._selected}
        return sorted(path for path in found if not (is_plain_text(path) or is_page(path)))

    @cached_property
    def _import_index(self) -> ImportIndex:
        return ImportIndex(self, {path: self.imports(path) for path in self.files})
