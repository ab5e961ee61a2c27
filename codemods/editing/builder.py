"""Collecting one fix. Any method may raise `Declined`.

Changes may lie inside one another: `rewrite`, `wrap` and `transform` see the smaller changes within them,
whichever was asked for first.
"""

from __future__ import annotations

import ast
import re
from binascii import crc32
from collections.abc import Callable, Collection, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

from jaxfix.codemods.analysis.module import Module
from jaxfix.codemods.analysis.project import Project
from jaxfix.codemods.analysis.versions import Version
from jaxfix.codemods.editing import spelling, syntax
from jaxfix.codemods.editing.fix import Declined, Edit, Fix, Grade, ImportChange, overlap
from jaxfix.codemods.editing.import_adding import dropping, would_be_out_of_order
from jaxfix.codemods.sources.parsing import Span

if TYPE_CHECKING:
    from libcst import CSTTransformer


class _Rewrite(NamedTuple):
    start: int
    end: int
    function: Callable[[str], str]


class FixBuilder:
    def __init__(
        self, project: Project, line_length: int | None = None, indent_width: int | None = None
    ) -> None:
        self.project, self.line_length, self.indent_width = project, line_length, indent_width
        self._edits: list[Edit] = []
        self._imports: list[ImportChange] = []
        self._claims: list[Edit] = []
        self._rewrites: dict[Module, list[_Rewrite]] = {}
        self._names: set[str] = set()

    def replace_span(self, module: Module, start: int, end: int, text: str) -> None:
        """In a file of one kind of line ending, a bare `\\n` in the text becomes that kind."""
        self._edits += _edit(module, start, end, text)

    def rewrite(self, module: Module, span: Span, function: Callable[[str], str]) -> None:
        """Replace a span by a function of its text, with the changes inside it made."""
        self._rewrites.setdefault(module, []).append(_Rewrite(*span, function))

    def wrap(self, module: Module, node: ast.AST, before: str, after: str) -> None:
        self.rewrite(module, module.span(node), lambda text: before + text + after)

    def unwrap(self, module: Module, call: ast.expr, argument: ast.expr) -> None:
        """Leave an argument in the place of its call, in brackets if it needs them there."""
        text, user = module.text(argument), module.parent(call)
        is_item = isinstance(user, ast.Call | ast.keyword | ast.List | ast.Dict)
        is_free = is_item or (isinstance(user, ast.stmt | ast.Tuple) and "\n" not in text)
        is_bare = (is_free and not syntax.binds_tightly(module, call)) or syntax.operand_text(
            module, argument
        ) == text
        has_brackets = not is_bare or isinstance(argument, ast.NamedExpr)
        (start, end), (first, last) = module.span(call), module.span(argument)
        self.replace_span(module, start, first, "(" * has_brackets)
        self.replace_span(module, last, end, ")" * has_brackets)

    def transform(
        self, module: Module, statements: Sequence[ast.stmt], *transformers: CSTTransformer
    ) -> None:
        """Run some of `editing.transformers`, in turn, on consecutive statements of one block."""
        from jaxfix.codemods.editing.slices import Slice  # LibCST is slow to import

        piece = Slice(module, statements)
        if any(piece.neighbours) and any(
            r[:2] == (piece.start, piece.end) for r in self._rewrites.get(module, ())
        ):
            raise Declined("two statements on one line would both change", reason="overlapping-edits")
        self.rewrite(module, (piece.start, piece.end), lambda text: piece.transformed(text, transformers))

    def text(self, module: Module, span: Span) -> str:
        """A span as the changes so far leave it."""
        return _spliced(module, span, self._settled(module, span))

    def changed(self, module: Module, span: Span) -> list[Span]:
        """The spans within one that the fix changes."""
        return [(change.start, change.end) for change in self._changes(module, span)]

    def fresh_name(self, module: Module, wanted: str) -> str:
        """A name that neither the module nor this fix spells yet."""
        name = fresh_name(module, wanted, self._names)
        self._names.add(name)
        return name

    def replace(self, module: Module, node: ast.AST, text: str) -> None:
        self.replace_span(module, *module.span(node), text)

    def keep_comments(self, module: Module, node: ast.AST, text: str) -> None:
        """For a node that gives way to a text: put the comments that this lacks above its statement."""
        statement = module.statement(node)
        if lost := [comment for comment in syntax.comments_in(module, node) if comment not in text]:
            lines = "".join(f"{module.indentation(statement)}{comment}\n" for comment in lost)
            self.insert(module, module.lines_span(statement)[0], lines)

    def replace_keeping_comments(self, module: Module, node: ast.AST, text: str) -> None:
        self.keep_comments(module, node, text)
        self.replace(module, node, text)

    def insert(self, module: Module, offset: int, text: str) -> None:
        """Texts inserted at one offset keep their order."""
        for index, edit in enumerate(self._edits):
            if edit[:3] == (module.path, offset, offset) and edit.text != text.encode():
                text = self._edits.pop(index).text.decode() + text
                break
        self.replace_span(module, offset, offset, text)

    def rename(self, module: Module, node: ast.expr, dotted: str) -> None:
        """Make an expression name something else."""
        self.replace(module, node, self.spell(module, node, dotted))

    def spell(self, module: Module, at: ast.AST, dotted: str) -> str:
        """How to write `module.name` (or `module:name.attribute`) at a node. Requests any import needed."""
        text, changes = spelling.spell(self.project, module, at, dotted)
        for change in changes:
            if any(
                c.path == change.path and c.bound == change.bound and c.value != change.value
                for c in self._added
            ):
                raise Declined(f"it would import two things as {change.bound}", reason="name-taken")
            self._imports.append(change)
        return text

    def string(self, module: Module, at: ast.AST, value: str) -> str:
        """A string literal in the quotes used near a node, or in those that a surrounding f-string allows."""
        outer = module.enclosing(at, ast.JoinedStr, ast.Constant)
        if outer:
            quote = "'" if module.text(outer).endswith('"') else '"'
        else:
            statement = module.statement(at)
            near = re.search("['\"]", module.text(at if hasattr(statement, "body") else statement))
            quote = near[0] if near else module.quote
        return f"{quote}{value}{quote}"

    def add_import(self, module: Module, near: ast.AST, source: str, name: str = "") -> None:
        """Request one exact import, beside `near` if that is in an import statement and else at the top."""
        self._imports.append(ImportChange(module.path, module.start(module.statement(near)), source, name))

    def drop_import(self, module: Module, alias: ast.alias) -> None:
        """Remove an import even if it is still used. One that a fix leaves unused goes by itself."""
        self._imports.append(dropping(module, alias))

    def move_import(self, module: Module, alias: ast.alias, source: str, name: str) -> None:
        """Bind the same local name to `name` from the module `source`."""
        statement, bound = module.statement(alias), alias.asname or alias.name
        renamed = bound if bound != name or alias.asname == alias.name else ""
        change = ImportChange(module.path, module.start(statement), source, name, renamed)
        siblings = [other for other in module.block_of(statement) if isinstance(other, ast.ImportFrom)]
        is_alone = len(getattr(statement, "names", ())) == 1 and all(s.module != source for s in siblings)
        if is_alone and not would_be_out_of_order(module, statement, source):
            self.replace(module, statement, change.statement)
        else:
            self.drop_import(module, alias)
            self._imports.append(change)

    def rename_keyword(self, module: Module, keyword: ast.keyword, name: str) -> None:
        start = module.start(keyword)
        self.replace_span(module, start, start + len((keyword.arg or "").encode()), name)

    def name_argument(self, module: Module, call: ast.Call, argument: ast.expr, name: str) -> None:
        """Pass a positional argument by keyword."""
        self.insert(module, syntax.argument_spans(module, call)[argument][0], f"{name}=")

    def unname_argument(self, module: Module, keyword: ast.keyword) -> None:
        """Pass a keyword argument by position, where it stands."""
        equals = module.code.index(b"=", module.start(keyword))
        self.replace_span(module, module.start(keyword), syntax.skip_gap(module, equals + 1), "")

    def edit_arguments(
        self,
        module: Module,
        call: ast.Call,
        *,
        remove: Collection[ast.expr | ast.keyword] = (),
        append: Collection[str] = (),
    ) -> None:
        """Take arguments out and add others at the end, keeping the layout. Call it once per call."""
        placed = syntax.argument_spans(module, call)
        spans, unwanted = list(placed.values()), {i for i, node in enumerate(placed) if node in remove}
        kept = [span for index, span in enumerate(spans) if index not in unwanted]
        if append and spans and spans[-1][1] == module.span(call)[1]:
            raise Declined("its only argument is a generator without brackets", reason="bare-generator")
        if not kept:
            self.replace_span(
                module, syntax.opening_of(module, call), module.span(call)[1] - 1, ", ".join(append)
            )
            return
        for start, end in syntax.removal_spans(module, spans, unwanted):
            self.replace_span(module, start, end, "")
        if append:
            last = (spans[0][0], kept[0][1]) if len(kept) == 1 else kept[-1]  # it moves to the first's place
            self.insert(module, *syntax.insertion_after(module, last, list(append)))

    def remove_statement(self, module: Module, statement: ast.stmt) -> None:
        is_alone = len(module.block_of(statement)) == 1
        self.replace_span(module, *syntax.statement_removal(module, statement, leaves_block_empty=is_alone))

    def remove_decorator(self, module: Module, decorator: ast.expr) -> None:
        self.replace_span(module, *syntax.decorator_removal(module, decorator))

    def claim(self, module: Module, node: ast.AST) -> None:
        """Make other fixes that touch a node wait for the next pass, when they will see this one's result."""
        self._claims.append(Edit(module.path, *module.span(node), b""))

    def build(self, grade: Grade = "safe", *, needs: Version | None = None) -> Fix:
        rewritten = {module.path for module in self._rewrites}
        edits = [edit for edit in set(self._edits) if edit.path not in rewritten]
        for module in self._rewrites:
            for start, end, text in self._settled(module, (0, len(module.code))):
                edits += _edit(module, start, end, text)
        edits.sort()
        if any(a.path == b.path and overlap(a, b) for a, b in pairwise(edits)):
            raise Declined("the places to change lie inside one another", reason="overlapping-edits")
        if not edits and not self._imports:
            raise Declined("there is nothing here to change", reason="nothing-to-change")
        fix = Fix(grade, tuple(edits), tuple(dict.fromkeys(self._imports)), tuple(self._claims), needs)
        return fix._replace(
            line_length=self.line_length,
            indent_width=self.indent_width,
            basis=tuple((path, crc32(self.project.code(path))) for path in fix.paths),
        )

    def _changes(self, module: Module, span: Span) -> list[Edit | _Rewrite]:
        """Those within a span, each after the ones that it holds."""
        edits = [edit for edit in dict.fromkeys(self._edits) if edit.path == module.path]
        changes: list[Edit | _Rewrite] = [*edits, *self._rewrites.get(module, ())]
        inside = (change for change in changes if span[0] <= change.start and change.end <= span[1])
        return sorted(inside, key=lambda change: (change.end, change.start == change.end, -change.start))

    def _settled(self, module: Module, span: Span) -> list[tuple[int, int, str]]:
        """The outermost changes within a span. An insertion at the edge of a rewrite stays outside it."""
        done: list[tuple[int, int, str]] = []
        for change in self._changes(module, span):
            start, end, inner = change.start, change.end, []
            while isinstance(change, _Rewrite) and done and done[-1][0] >= start and done[-1][1] > start:
                inner.append(done.pop())
            if done and done[-1][1] > start:
                raise Declined("the places to change lie inside one another", reason="overlapping-edits")
            if isinstance(change, _Rewrite):
                done.append((start, end, change.function(_spliced(module, (start, end), inner[::-1]))))
            else:
                done.append((start, end, change.text.decode()))
        return done

    @property
    def _added(self) -> list[ImportChange]:
        return [change for change in self._imports if not change.drop]


def _edit(module: Module, start: int, end: int, text: str) -> list[Edit]:
    if module.newline != "\n" and not re.search(rb"(?<!\r)\n", module.code[start:end]):
        text = re.sub(r"(?<!\r)\n", module.newline, text)
    return [Edit(module.path, start, end, text.encode())] if module.code[start:end] != text.encode() else []


def _spliced(module: Module, span: Span, changes: Sequence[tuple[int, int, str]]) -> str:
    pieces, position = [], span[0]
    for start, end, text in changes:
        pieces += [module.code[position:start].decode(), text]
        position = end
    return "".join(pieces) + module.code[position : span[1]].decode()


def fresh_name(module: Module, wanted: str, taken: Collection[str] = ()) -> str:
    """A name that the module does not spell anywhere."""
    name, number = wanted, 1
    while name in taken or module.mentions(name):
        number += 1
        name = f"{wanted}_{number}"
    return name
