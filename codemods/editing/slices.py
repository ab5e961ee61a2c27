"""A few statements of a file as a LibCST tree, and that tree as text again.

The tree is a `cst.Module` at no indentation with one statement to a line, however the source is laid out.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Sequence
from typing import TypeVar

import libcst as cst

from jaxfix.codemods.analysis.module import Module, first_line
from jaxfix.codemods.editing.fix import Declined
from jaxfix.codemods.sources.patterns import CELL_MARK

NodeT = TypeVar("NodeT", bound=cst.CSTNode)

BLANK = cst.EmptyLine(indent=False)

_DEEPEST = 100  # LibCST's parser overflows the native stack on very deep input
_DEFINITIONS = (cst.FunctionDef, cst.ClassDef)
_STAYS_PUT = re.compile(rb"#!|# ?%%|#.*coding[:=]|" + re.escape(CELL_MARK))


class Slice:
    """Consecutive statements of one block, with the comments right above them and those that end them."""

    def __init__(self, module: Module, statements: Sequence[ast.stmt]) -> None:
        self.module, self._block = module, module.block_of(statements[0])
        block = self._block
        asked = first, last = block.index(statements[0]), block.index(statements[-1])
        while first and _follows_a_semicolon(module, block[first]):
            first -= 1
        while last + 1 < len(block) and _follows_a_semicolon(module, block[last + 1]):
            last += 1
        self._range = first, last
        self.neighbours = asked[0] - first, last - asked[1]  # other statements on its first and last line
        self.indent = module.indentation(block[first])
        self._is_elif = isinstance(block[first], ast.If) and module.code.startswith(
            b"elif", module.start(block[first])
        )
        before = _text_before(module, block[first]).rstrip(b"\\ \t\f\r\n")
        self._is_after_colon = before.endswith(b":")
        header = module.parent(block[first])
        outer = module.indentation(header) if isinstance(header, ast.stmt) else self.indent
        self._unit = self.indent.removeprefix(outer) or module.indent_unit
        if self._is_after_colon:
            self.start = module.code.rindex(b":", 0, module.start(block[first])) + 1
            self.indent = outer + module.indent_unit
        else:
            self.start = start_with_comments(module, block[first])
        self.end = _end_with_comments(module, block[last], self.indent)
        self._check(block[first : last + 1])

    def _check(self, statements: Sequence[ast.AST]) -> None:
        module = self.module
        if any(self.start <= start < self.end for start, _ in module.hidden):
            raise Declined("the code holds an IPython magic", reason="notebook-magic")
        if module.document.is_notebook and CELL_MARK in module.code[self.start : self.end]:
            raise Declined("the code spans several cells", reason="several-cells")
        level = list(statements)
        for _ in range(_DEEPEST):
            level = [child for node in level for child in ast.iter_child_nodes(node)]
        if level:
            raise Declined("the code is nested too deeply to rewrite", reason="too-deep")

    def transformed(self, text: str, transformers: Iterable[cst.CSTTransformer]) -> str:
        """The slice's text, in which smaller edits may have been made, after each transformer in turn."""
        whole = self._parse(text)
        first, last = self.neighbours[0], len(whole.body) - self.neighbours[1]
        tree = whole.with_changes(body=whole.body[first:last])
        for transformer in transformers:
            tree = tree.visit(transformer)
        body = [*whole.body[:first], *tree.body, *whole.body[last:]]
        code = self._render(self._set_off(tree.with_changes(body=body), whole.body))
        return code if text.endswith(("\n", "\r")) else code.rstrip("\r\n")

    def parsed(self, text: str | None = None) -> Sequence[cst.BaseStatement]:
        """The statements as the file has them, or as another text of the slice does."""
        body = self._parse(text or self.module.code[self.start : self.end].decode()).body
        return body[self.neighbours[0] : len(body) - self.neighbours[1]]

    def _parse(self, text: str) -> cst.Module:
        wrapper = _parsed(self._opening + text)
        head = wrapper.body[0]
        tree = (
            module_of(head.body) if isinstance(head, cst.If) else wrapper.with_changes(body=wrapper.body[1:])
        )
        body = list(tree.body)
        if self._is_elif:
            body = [cst.ensure_type(cst.ensure_type(body[0], cst.If).orelse, cst.If)]
        return cst.Module(
            one_to_a_line(body), footer=[*tree.footer, *(wrapper.footer if self.indent else ())]
        )

    def _set_off(self, tree: cst.Module, old: Sequence[cst.BaseStatement]) -> cst.Module:
        """Put blank lines between a new definition and its neighbours, as a formatter would."""
        gap, code = 1 if self.indent else 2, self.module.code
        body, footer = spaced(tree.body, gap), list(tree.footer)
        if body and self._range[0] and _is_new_definition(body[0], old[0]):
            body[0] = with_lines_above(body[0], _missing(code[: self.start].splitlines()[::-1], gap))
        if body and self._range[1] + 1 < len(self._block) and _is_new_definition(body[-1], old[-1]):
            footer += _missing(code[self.end :].splitlines(), gap)
        return tree.with_changes(body=body, footer=footer)

    def _render(self, tree: cst.Module) -> str:
        body, newline = list(tree.body), self.module.newline
        style = cst.Module([], default_indent=self._unit, default_newline=newline)
        if not body and (self._is_elif or self._range != (0, len(self._block) - 1)):
            return "".join(self.indent * line.indent + style.code_for_node(line) for line in tree.footer)
        if self._is_elif:
            arm = body[0] if len(body) == 1 and isinstance(body[0], cst.If) else cst.Else(indented(body))
            body = [cst.If(cst.Integer("0"), cst.SimpleStatementSuite([cst.Pass()]), arm)]
        if self.indent:
            block = cst.IndentedBlock(body, indent=self.indent, footer=tree.footer)
            code = style.code_for_node(cst.If(cst.Integer("1"), block))
        else:
            code = f"pass{newline}" + style.with_changes(body=body, footer=tree.footer).code
        return code.removeprefix(self._opening)

    @property
    def _opening(self) -> str:
        """What makes a module of the slice's text."""
        newline = self.module.newline
        block = "if 1:" + newline * (not self._is_after_colon) if self.indent else f"pass{newline}"
        return block + f"{self.indent}if 0: pass{newline}" * self._is_elif


def parse(text: str) -> list[cst.BaseStatement]:
    """Statements written at no indentation. A new block among them is indented as the file's are."""
    return list(cst.parse_module(f"pass\n{text}\n").body[1:])


def dedented(text: str, indent: str) -> str:
    """An expression from a statement with some indentation, as it reads in a statement with none."""
    if "\n" not in text and "\r" not in text:
        return text
    opening = f"if 1:\n{indent}" if indent else ""
    block = cst.parse_module(f"{opening}_({text})\n").body
    line = module_of(block[0].body).body[0] if isinstance(block[0], cst.If) else block[0]
    return cst.Module([line]).code[len("_(") : -len(")\n")]


def module_of(suite: cst.BaseSuite) -> cst.Module:
    """A block's statements, one to a line, and the comments that end it."""
    if isinstance(suite, cst.SimpleStatementSuite):
        line = cst.SimpleStatementLine(suite.body, trailing_whitespace=suite.trailing_whitespace)
        return cst.Module(one_to_a_line([line]))
    block = cst.ensure_type(suite, cst.IndentedBlock)
    return cst.Module(one_to_a_line(block.body), footer=block.footer)


def indented(body: Sequence[cst.BaseStatement]) -> cst.IndentedBlock:
    """A new block of some statements."""
    block = cst.IndentedBlock(spaced(body, 1))
    return cst.ensure_type(block.visit(_BareBlankLines()), cst.IndentedBlock)


def one_to_a_line(
    body: Iterable[cst.BaseStatement],
) -> list[cst.SimpleStatementLine | cst.BaseCompoundStatement]:
    lines: list[cst.SimpleStatementLine | cst.BaseCompoundStatement] = []
    for statement in body:
        if not isinstance(statement, cst.SimpleStatementLine) or len(statement.body) == 1:
            assert isinstance(statement, cst.SimpleStatementLine | cst.BaseCompoundStatement)
            lines.append(statement)
            continue
        parts = [
            cst.SimpleStatementLine([small.with_changes(semicolon=cst.MaybeSentinel.DEFAULT)])
            for small in statement.body
        ]
        parts[0] = parts[0].with_changes(leading_lines=statement.leading_lines)
        parts[-1] = parts[-1].with_changes(trailing_whitespace=statement.trailing_whitespace)
        lines += parts
    return lines


def lines_above(statement: cst.BaseStatement) -> list[cst.EmptyLine]:
    """The comments and blank lines that lead a statement."""
    return list(getattr(statement, "leading_lines", ()))


def with_lines_above(statement: NodeT, lines: Sequence[cst.EmptyLine]) -> NodeT:
    return statement.with_changes(leading_lines=[*lines, *getattr(statement, "leading_lines", ())])


def without_blank_start(body: Sequence[cst.BaseStatement]) -> list[cst.BaseStatement]:
    if not body:
        return []
    lines = lines_above(body[0])
    return [body[0].with_changes(leading_lines=lines[_blank_count(lines) :]), *body[1:]]


def spaced(body: Sequence[cst.BaseStatement], gap: int) -> list[cst.BaseStatement]:
    """At least `gap` blank lines on each side of a definition."""
    result = list(body[:1])
    for statement in body[1:]:
        is_apart = isinstance(statement, _DEFINITIONS) or isinstance(result[-1], _DEFINITIONS)
        missing = is_apart * gap - _blank_count(lines_above(statement))
        result.append(with_lines_above(statement, [BLANK] * missing))
    return result


def start_with_comments(module: Module, statement: ast.stmt) -> int:
    """Where a statement's first line starts, or the comments right above it."""
    block, line, starts = module.block_of(statement), first_line(statement), module.line_starts
    index = block.index(statement)
    floor = (block[index - 1].end_lineno or 0) if index else 0
    comment = module.indentation(statement).encode() + b"#"
    while line - 1 > floor:
        above = module.code[starts[line - 2] : starts[line - 1]]
        if not above.startswith(comment) or _STAYS_PUT.match(above):
            break
        line -= 1
    return starts[line - 1]


def _end_with_comments(module: Module, statement: ast.stmt, indent: str) -> int:
    """The end of a statement's last line, or of the comments that close its block."""
    end = module.lines_span(statement)[1]
    closing = re.compile(rb"(?:(?:[ \t]*\r?\n)*%b[ \t]+#[^\r\n]*\r?\n)+" % re.escape(indent.encode()))
    found = closing.match(module.code, end) if hasattr(statement, "body") else None
    return found.end() if found else end


def _text_before(module: Module, statement: ast.stmt) -> bytes:
    """What precedes a statement on its line, and on the lines that backslashes join to that."""
    line, starts = statement.lineno - 1, module.line_starts
    while line and re.match(rb"[^#]*[:;][ \t]*\\\r?\n", module.code[starts[line - 1] : starts[line]]):
        line -= 1
    return module.code[starts[line] : module.start(statement)]


def _follows_a_semicolon(module: Module, statement: ast.stmt) -> bool:
    return _text_before(module, statement).rstrip(b"\\ \t\f\r\n").endswith(b";")


def _blank_count(lines: Sequence[cst.EmptyLine]) -> int:
    return next((index for index, line in enumerate(lines) if line.comment), len(lines))


def _missing(lines: list[bytes], gap: int) -> list[cst.EmptyLine]:
    """The blank lines to add where some lines follow, so that there are `gap`. None at a cell's edge."""
    count, line = next(((count, line) for count, line in enumerate(lines) if line.strip()), (gap, b""))
    return [] if line.startswith(CELL_MARK) else [BLANK] * (gap - count)


def _is_new_definition(new: cst.BaseStatement, old: cst.BaseStatement) -> bool:
    return isinstance(new, _DEFINITIONS) and not isinstance(old, _DEFINITIONS)


def _parsed(source: str) -> cst.Module:
    try:
        tree = cst.parse_module(source)
    except (cst.ParserSyntaxError, cst.CSTValidationError):
        tree = None
    if tree is None or tree.code != source:
        raise Declined("LibCST cannot reproduce the code", reason="unsupported-syntax")
    return tree.visit(_OwnIndents(tree.default_indent))


class _OwnIndents(cst.CSTTransformer):
    """The parser takes a slice's first indentation for the file's, and leaves it implicit."""

    def __init__(self, default: str) -> None:
        self.default = default

    def visit_SimpleStatementLine(self, node: cst.SimpleStatementLine) -> bool:
        return False

    def leave_IndentedBlock(
        self, original_node: cst.IndentedBlock, updated_node: cst.IndentedBlock
    ) -> cst.IndentedBlock:
        return updated_node.with_changes(indent=updated_node.indent or self.default)


class _BareBlankLines(cst.CSTTransformer):
    """A blank line from the top level counts as indented, and would gain trailing spaces in a block."""

    def leave_EmptyLine(self, original_node: cst.EmptyLine, updated_node: cst.EmptyLine) -> cst.EmptyLine:
        return updated_node if updated_node.comment else BLANK
