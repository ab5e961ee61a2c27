"""Applying fixes in memory: their edits first, then the imports that the chosen ones need or leave unused."""

from __future__ import annotations

import ast
from binascii import crc32
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from jaxfix.codemods.analysis.core import Analysis
from jaxfix.codemods.analysis.lexical import words_in
from jaxfix.codemods.analysis.module import Module
from jaxfix.codemods.analysis.project import Project
from jaxfix.codemods.editing import import_adding, import_removal, tidying
from jaxfix.codemods.editing.fix import (
    Declined,
    Edit,
    Fix,
    ImportChange,
    apply_edits,
    offset_after,
)
from jaxfix.codemods.editing.layout import Layout
from jaxfix.codemods.models import MODELS
from jaxfix.codemods.sources.discovery import display_name
from jaxfix.codemods.sources.document import Document, is_plain_text
from jaxfix.codemods.sources.errors import CellError, SourceError
from jaxfix.codemods.sources.parsing import Span, validate


class Rewritten(NamedTuple):
    before: Document
    after: Document
    steps: list[list[Edit]]  # each sorted, and in the offsets that the step before it left


def apply_fixes(project: Project, fixes: Sequence[Fix]) -> dict[str, Rewritten]:
    """The files that some compatible fixes change. Raises Declined if a result would not parse."""
    files = {path: _File(project.document(path)) for path in sorted({p for f in fixes for p in f.paths})}
    if any(crc32(files[path].code) != known for fix in fixes for path, known in fix.basis if path in files):
        raise SourceError("not written: it was edited while jaxfix ran; run again")
    for path, file in files.items():
        edits = sorted({edit for fix in fixes for edit in fix.edits if edit.path == path})
        file.changes = sorted({change for fix in fixes for change in fix.imports if change.path == path})
        file.apply(edits)
        file.add_imports(project)
    # Whether an import is still exported depends on the other files as they are now.
    modules = {path: file for path, file in files.items() if file.is_python}
    with project.showing([file.module for file in modules.values()]):
        unused = {path: file.unwanted_imports(Analysis(project, MODELS)) for path, file in modules.items()}
    for path, file in modules.items():
        file.remove_imports(unused[path])
        file.lay_out(project, [fix for fix in fixes if path in fix.paths])
    try:
        return {path: Rewritten(d.before, d.before.with_code(d.code), d.steps) for path, d in files.items()}
    except CellError as error:
        raise Declined(str(error), "cannot-be-applied") from None


class _File:
    def __init__(self, before: Document) -> None:
        self.before, self.code = before, before.code
        self.steps: list[list[Edit]] = []
        self.changes: list[ImportChange] = []
        self.released: set[str] = set()
        self._module: Module | None = None

    @property
    def is_python(self) -> bool:
        return bool(self.changes) or not is_plain_text(self.before.path)

    @property
    def module(self) -> Module:
        if self._module is None:
            try:
                self._module = Module(self.before._replace(code=self.code))
            except SourceError as error:
                raise Declined(
                    self._earlier_fault() or f"the result {error}", reason="cannot-be-applied"
                ) from None
        return self._module

    def _earlier_fault(self) -> str:
        """A file of which only parts have been parsed may have been broken all along."""
        try:
            validate(self.before.code, notebook=self.before.has_magics)
        except SourceError as error:
            return f"{display_name(self.before.path)} {error}"
        return ""

    def edit(self, edits: Iterable[Edit]) -> None:
        step = sorted(edits)
        self.code, self._module = apply_edits(self.code, step), None
        self.steps.append(step)
        self.changes = [change._replace(at=offset_after(change.at, step)) for change in self.changes]

    def apply(self, edits: list[Edit]) -> None:
        """Make the fixes' own edits, and tidy up round them."""
        self._release(edits)
        self.edit(edits)
        if not self.is_python:
            return
        if pragmas := list(tidying.kept_pragmas(self.before.code, edits)):
            self.edit(pragmas)
        if gaps := list(tidying.doubled_gaps(self.module, self._written())):
            self.edit(gaps)
        if repeated := list(tidying.repeated_types(self.module, self._written())):
            self._release(repeated)
            self.edit(repeated)

    def _release(self, edits: list[Edit]) -> None:
        """An import that a fix has rewritten is meant to stay, though only other projects may use it."""
        deleted = (self.code[e.start : e.end] for e in edits if not e.text.startswith((b"from ", b"import ")))
        self.released |= words_in(b" ".join(deleted))

    def _written(self) -> list[Span]:
        """Where the new text of every edit stands now."""
        spans: list[Span] = []
        for step in self.steps:
            spans, shift = [(offset_after(start, step), offset_after(end, step)) for start, end in spans], 0
            for edit in step:
                spans.append((edit.start + shift, edit.start + shift + len(edit.text)))
                shift += len(edit.text) - (edit.end - edit.start)
        return spans

    def lay_out(self, project: Project, fixes: Sequence[Fix]) -> None:
        if edits := list(Layout(project, self.module, self.steps, fixes).edits(self._written())):
            self.edit(edits)

    def add_imports(self, project: Project) -> None:
        for index in range(len(self.changes)):
            if not self.changes[index].drop and (
                edit := import_adding.addition(project, self.module, self.changes[index])
            ):
                self.edit([edit])

    def unwanted_imports(self, analysis: Analysis) -> list[ImportChange]:
        module = self.module
        unused = import_removal.unused_imports(analysis, module, self.released)
        dropped = [change for change in self.changes if change.drop]
        return dropped + [import_adding.dropping(module, alias) for alias in unused]

    def remove_imports(self, drops: list[ImportChange]) -> None:
        self.changes = drops
        while aliases := self._dropped_aliases():
            first = self.module.start(self.module.statement(min(aliases, key=self.module.start)))
            self.changes = [change for change in self.changes if change.at != first]
            self.edit(import_removal.removals(self.module, aliases))

    def _dropped_aliases(self) -> list[ast.alias]:
        found = ((import_adding.import_at(self.module, change.at), change) for change in self.changes)
        matches = (
            import_adding.matching_alias(statement, change) for statement, change in found if statement
        )
        return list(filter(None, matches))
