"""One parsed file: positions, parents, and the places where a word stands.

Walking a tree in Python costs more than parsing it, so statements are indexed on demand.
"""

from __future__ import annotations

import ast
import re
import sys
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from operator import attrgetter
from typing import TYPE_CHECKING, Any, TypeVar

from jaxfix.codemods.analysis.lexical import has_word, word_offsets
from jaxfix.codemods.sources.deferring import Outline, unread_body_line
from jaxfix.codemods.sources.document import Document
from jaxfix.codemods.sources.parsing import BLOCK_FIELDS, Parsed, Span, line_starts, parse, parse_expression

if TYPE_CHECKING:
    from jaxfix.codemods.analysis.scopes import Scope

NodeT = TypeVar("NodeT", bound=ast.AST)

_BLOCK_MEMBERS = (ast.stmt, ast.ExceptHandler, ast.match_case)
_END_LINE = attrgetter("end_lineno")
_ONE_BLOCK = (ast.FunctionDef, ast.ClassDef, ast.Module)
_WORD_FIELDS: dict[type, tuple[str, ...]] = {
    ast.keyword: ("arg",),
    ast.alias: ("name", "asname"),
    ast.ImportFrom: ("module",),
}
_GENERICS = frozenset(
    "Callable Dict Iterable Iterator List Mapping Optional Sequence Set Tuple Type Union".split()  # noqa: SIM905
)


class Module:
    def __init__(self, document: Document, *, lazily: bool = False) -> None:
        """`lazily` leaves each function's body unparsed, and so unchecked, until it is read."""
        self.document = document
        self.path, self.code = document.path, document.code
        self.outline = Outline(self.code)
        outlined = self.outline.tree() if lazily and not document.has_magics else None
        parsed = Parsed(outlined) if outlined else parse(self.code, notebook=document.has_magics)
        self.tree, self.hidden = parsed.tree, parsed.hidden
        self._bounds = self.outline.bounds if outlined else parsed.bounds
        self.scopes: dict[ast.AST, Scope] = {}
        self.node_scopes: dict[ast.AST, Scope] = {}
        self._parents: dict[ast.AST, ast.AST] = {}
        self._covering: dict[int, list[ast.AST]] = {}
        self._indexed: set[ast.AST] = set()
        self._words: defaultdict[str, list[ast.AST]] = defaultdict(list)
        self._lines: dict[str, tuple[int, dict[int, list[ast.AST]]]] = {}  # how many of `_words`, by line
        self._found: dict[str | tuple[ast.stmt, str], list[ast.AST]] = {}
        self._walruses: list[ast.NamedExpr] = []

    def __repr__(self) -> str:
        return f"Module({self.path!r})"

    def forget_scopes(self) -> None:
        """Scopes, their bindings and the module form cycles, which would keep the tree in memory."""
        for scope in self.scopes.values():
            scope.forget()
        self.scopes.clear()
        self.node_scopes.clear()

    @cached_property
    def line_starts(self) -> list[int]:
        return line_starts(self.code)

    @cached_property
    def newline(self) -> str:
        ending = re.search(rb"\r\n?|\n", self.code)
        return ending[0].decode() if ending else "\n"

    @cached_property
    def quote(self) -> str:
        """The quote character that the file prefers."""
        from jaxfix.codemods.sources.masking import tokens

        opened = [token.text.lstrip(b"bfrtuBFRTU") for token in tokens(self.code) if token.kind == "string"]
        return "'" if opened.count(b"'") > opened.count(b'"') else '"'

    @cached_property
    def indent_unit(self) -> str:
        block = re.search(rb"(?m)^(?:def|class|if|for|with|try)\b[^\r\n]*:[\r\n]+([ \t]+)\S", self.code)
        return block[1].decode() if block else "    "

    def span(self, node: ast.AST) -> Span:
        """Byte offsets. Brackets round an expression, and a definition's decorators, are outside."""
        if node not in self._parents:
            self.parent(node)  # indexing mends positions inside f-strings
        placed: Any = node
        return (
            self.line_starts[placed.lineno - 1] + placed.col_offset,
            self.line_starts[placed.end_lineno - 1] + placed.end_col_offset,
        )

    def start(self, node: ast.AST) -> int:
        return self.span(node)[0]

    def text(self, node: ast.AST) -> str:
        start, end = self.span(node)
        return self.code[start:end].decode()

    def line_of(self, offset: int) -> int:
        return max(1, min(bisect_right(self.line_starts, offset), len(self.line_starts) - 1))

    def lines_span(self, statement: ast.stmt) -> Span:
        """The whole lines of a statement: indentation, decorators, trailing comment and line break."""
        return self.line_starts[first_line(statement) - 1], self.line_starts[_last_line(statement)]

    def indentation(self, statement: ast.stmt) -> str:
        start, end = self.line_starts[statement.lineno - 1 : statement.lineno + 1]
        line = self.code[start:end].lstrip(b"\f")
        return line[: len(line) - len(line.lstrip(b" \t"))].decode()

    def owns_its_lines(self, statement: ast.stmt) -> bool:
        """False after `if x:` on the same line, or beside a semicolon."""
        start, end = self.span(statement)
        before = self.code[self.line_starts[statement.lineno - 1] : start]
        after = self.code[end : self.line_starts[_last_line(statement)]].strip(b" \t\f;\r\n")
        return not before.strip() and after[:1] in (b"", b"#")

    def parent(self, node: ast.AST) -> ast.AST | None:
        if node not in self._parents and node is not self.tree:
            self._index_line(next((n.lineno for n in ast.walk(node) if hasattr(n, "lineno")), 0))
            if node not in self._parents:
                self._index_all()
        return self._parents.get(node)

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        parent = self._parents.get(node) or self.parent(node)
        while parent is not None:
            yield parent
            parent = self._parents.get(parent)

    def enclosing(self, node: ast.AST, *kinds: type[NodeT]) -> NodeT | None:
        return next((ancestor for ancestor in self.ancestors(node) if isinstance(ancestor, kinds)), None)

    def statement(self, node: ast.AST) -> ast.stmt:
        """The innermost statement that holds the node, or the node itself."""
        found = node if isinstance(node, ast.stmt) else self.enclosing(node, ast.stmt)
        if found is None:
            raise ValueError("the node is in no statement of this module")
        return found

    def block_of(self, statement: ast.AST) -> list[ast.stmt]:
        """The list of statements that this one is a member of."""
        line = first_line(statement)
        blocks: list[list[ast.stmt]] = blocks_of(self.parent(statement) or self.tree)
        return next((block for block in blocks if statement in _members_on(block, line)), [])

    def statement_at(self, line: int) -> ast.stmt | None:
        """The innermost statement that covers a line."""
        covering = [node for node in self._index_line(line) if isinstance(node, ast.stmt)]
        return covering[-1] if covering else None

    def mentions(self, word: str) -> bool:
        return has_word(self.code, word)

    def occurrences(self, word: str) -> list[ast.AST]:
        """In source order: each Name, Attribute, keyword, import alias and ImportFrom that spells the word,
        in quoted annotations too, and each string that is the word or a dotted name with it."""
        if word not in self._found:
            for line in {self.line_of(offset) for offset in word_offsets(self.code, word)}:
                self._index_line(line)
            self._found[word] = sorted(dict.fromkeys(self._words.get(word, ())), key=self.span)
        return self._found[word]

    def occurrences_in(self, statement: ast.stmt, word: str) -> list[ast.AST]:
        """Those within one statement, without parsing the other functions that spell the word."""
        if (statement, word) not in self._found:
            start, end = self.lines_span(statement)
            for offset in word_offsets(self.code[start:end], word):
                self._index_line(self.line_of(start + offset))
            lines = range(first_line(statement), _last_line(statement) + 1)
            by_line = self._by_line(word)
            inside = (node for line in lines for node in by_line.get(line, ()))
            self._found[statement, word] = sorted(dict.fromkeys(inside), key=self.span)
        return self._found[statement, word]

    def name_ending_at(self, offset: int) -> ast.Name | ast.Attribute | None:
        line = self.line_of(offset - 1)
        self._index_line(line)
        nodes = self._words.get(
            re.split(r"\W", self.code[self.line_starts[line - 1] : offset].decode())[-1], ()
        )
        names = (node for node in reversed(nodes) if isinstance(node, ast.Name | ast.Attribute))
        return next(
            (node for node in names if node.end_lineno == line and self.span(node)[1] == offset), None
        )

    def _by_line(self, word: str) -> dict[int, list[ast.AST]]:
        sorted_in, by_line = self._lines.get(word, (0, {}))
        nodes: list[Any] = self._words[word]
        for node in nodes[sorted_in:]:
            by_line.setdefault(node.lineno, []).append(node)
        self._lines[word] = len(nodes), by_line
        return by_line

    def statements_with(self, keyword: str, kind: type[NodeT]) -> list[NodeT]:
        """The statements of a kind, found through a word on their first line: `("with", ast.With)`."""
        offsets = list(word_offsets(self.code, keyword))
        if keyword == kind.__name__.lower():  # it opens the statement, so prose need not be parsed
            offsets = [
                at for at in offsets if self.code[max(0, at - 200) : at].rstrip(b" \t\f")[-1:] in b"\r\n;:"
            ]
        lines = sorted(set(map(self.line_of, offsets)))
        found = (node for line in lines for node in self._index_line(line) if isinstance(node, kind))
        return list(dict.fromkeys(found))

    @cached_property
    def walruses(self) -> list[ast.NamedExpr]:
        for match in re.finditer(b":=", self.code):
            self._index_line(self.line_of(match.start()))
        return self._walruses

    def _index_line(self, line: int) -> list[ast.AST]:
        if line in self._covering:
            return self._covering[line]
        covering: list[ast.AST] = [self.tree]
        for node in covering:
            for block in blocks_of(node) if line >= unread_body_line(node) else ():
                for member in _members_on(block, line):
                    self._index(member, node)
                    covering.append(member)
        self._covering[line] = covering
        return covering

    def _index_all(self) -> None:
        pending: list[ast.AST] = [] if self.tree in self._indexed else [self.tree]
        self._indexed.add(self.tree)
        for node in pending:
            for block in blocks_of(node):
                for member in block:
                    self._index(member, node)
                    pending.append(member)

    def _index(self, statement: ast.AST, parent: ast.AST) -> None:
        """Record a statement's own expressions, but not the statements in its blocks."""
        if statement in self._indexed:
            return
        self._indexed.add(statement)
        parents = self._parents
        parents[statement] = parent
        pending = [statement]
        while pending:
            node = pending.pop()
            children = self._note(node)
            for child in children:
                parents[child] = node
            pending += children

    def _note(self, node: ast.AST) -> list[ast.AST]:
        """File a node under its words, and return its children other than statements."""
        if type(node) is ast.Name:
            self._words[node.id].append(node)
            return []
        if type(node) is ast.Attribute:
            self._words[node.attr].append(node)
            return [node.value]
        if type(node) is ast.Constant:
            return self._note_string(node, node.value) if isinstance(node.value, str) else []
        for field in _WORD_FIELDS.get(type(node), ()):
            for word in (getattr(node, field) or "").split("."):
                self._words[word].append(node)
        if type(node) is ast.NamedExpr:
            self._walruses.append(node)
        elif type(node) is ast.JoinedStr and sys.version_info < (3, 12):
            self._mend_fields(node)
        children: list[ast.AST] = []
        for value in vars(node).values():
            if type(value) is list:
                if value and not isinstance(value[0], _BLOCK_MEMBERS):
                    children += [item for item in value if isinstance(item, ast.AST)]
            elif isinstance(value, ast.AST) and not isinstance(value, ast.expr_context):
                children.append(value)
        if self._bounds and isinstance(
            node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef | ast.Assign
        ):
            start = self.span(node)[0]
            end = self.span(node.value if isinstance(node, ast.Assign) else node.body[0])[0]
            bounds = (self._expression(*span) for span in self._bounds if start < span[0] < end)
            children += filter(None, bounds)
        return children

    def _note_string(self, node: ast.Constant, value: str) -> list[ast.AST]:
        if self._is_annotation(node):
            start, end = self.span(node)
            quotes = (end - start - len(value.encode(errors="replace"))) // 2
            is_plain = self.code[start + quotes : end - quotes] == value.encode(errors="replace")
            quoted = self._expression(start + quotes, end - quotes) if is_plain else None
            return [quoted] if quoted else []
        if len(value) < 200 and value.replace(".", "_").isidentifier():
            for word in value.split("."):
                self._words[word].append(node)
        return []

    def _is_annotation(self, node: ast.AST) -> bool:
        parent = self._parents[node]
        while isinstance(parent, ast.Tuple | ast.List | ast.BinOp | ast.Subscript):
            if isinstance(parent, ast.Subscript):
                generic = last_word(parent.value)
                if generic in _GENERICS:
                    return True
                if generic == "Literal" or (generic == "Annotated" and isinstance(node, ast.Tuple)):
                    return False
            node, parent = parent, self._parents[parent]
        if isinstance(parent, ast.Call):
            return last_word(parent.func) == "cast" and parent.args[:1] == [node]
        if isinstance(parent, ast.keyword) and isinstance(call := self._parents[parent], ast.Call):
            return parent.arg == "bound" and last_word(call.func) == "TypeVar"
        if isinstance(parent, ast.AnnAssign) and last_word(parent.annotation) == "TypeAlias":
            return True
        return node is getattr(parent, "annotation", None) or node is getattr(parent, "returns", None)

    def _mend_fields(self, node: ast.JoinedStr) -> None:
        """Python 3.11 misplaces the expressions in an f-string's later lines and format specs."""
        specs = [value.format_spec for value in node.values if isinstance(value, ast.FormattedValue)]
        is_plain = node.lineno == node.end_lineno and not any(
            isinstance(part, ast.FormattedValue | ast.Tuple | ast.GeneratorExp)
            for value in node.values
            for part in ast.walk(value)
            if part is not value
        )
        if is_plain or not specs or isinstance(self._parents[node], ast.FormattedValue):
            return
        true = self._expression(*self.span(node))
        wrong_nodes, true_nodes = _field_nodes(node), _field_nodes(true) if true else []
        if list(map(type, wrong_nodes)) == list(map(type, true_nodes)):
            for wrong, right in zip(wrong_nodes, true_nodes, strict=True):
                ast.copy_location(wrong, right)

    def _expression(self, start: int, end: int) -> ast.expr | None:
        return parse_expression(self.code, start, end, self.line_starts)


def _field_nodes(node: ast.AST) -> list[ast.AST]:
    """The nodes of the expressions in an f-string, in source order."""
    if isinstance(node, ast.JoinedStr):
        return [inner for v in node.values if isinstance(v, ast.FormattedValue) for inner in _field_nodes(v)]
    own = [] if isinstance(node, ast.FormattedValue) else [node]
    return own + [inner for child in ast.iter_child_nodes(node) for inner in _field_nodes(child)]


def contains(module: Module, outer: ast.AST, node: ast.AST) -> bool:
    return node is outer or outer in module.ancestors(node)


def last_word(node: ast.AST) -> str:
    return node.id if isinstance(node, ast.Name) else node.attr if isinstance(node, ast.Attribute) else ""


def root_of(node: ast.expr) -> ast.expr:
    """`a` for `a.b.c`."""
    while isinstance(node, ast.Attribute):
        node = node.value
    return node


def blocks_of(node: ast.AST) -> list[list[Any]]:
    """The lists of statements, handlers or cases directly under a statement."""
    if isinstance(node, _ONE_BLOCK):
        return [node.body] if node.body else []
    fields = node.__dict__
    if "body" not in fields and "cases" not in fields:
        return []
    return [block for field in BLOCK_FIELDS if (block := fields.get(field)) and isinstance(block, list)]


def first_line(node: Any) -> int:
    if isinstance(node, ast.match_case):
        return node.pattern.lineno
    decorators = node.__dict__.get("decorator_list")
    return int((decorators[0] if decorators else node).lineno)


def _last_line(node: Any) -> int:
    return int((node.body[-1] if isinstance(node, ast.match_case) else node).end_lineno or 0)


def _members_on(block: list[Any], line: int) -> list[Any]:
    key = _last_line if type(block[0]) is ast.match_case else _END_LINE
    start = end = bisect_left(block, line, key=key)
    while end < len(block) and first_line(block[end]) <= line:
        end += 1
    return block[start:end]
