"""Changes to text that may lie inside one another, and the pieces of code that the rewrites share."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable
from typing import NamedTuple

from jaxfix.codemods.analysis.module import Module, first_line
from jaxfix.codemods.analysis.reaching import means_the_same
from jaxfix.codemods.analysis.values import Expr
from jaxfix.codemods.checking.context import Context
from jaxfix.codemods.editing.builder import fresh_name
from jaxfix.codemods.editing.fix import Declined, Fix, Grade
from jaxfix.codemods.rules.nested_compute_on.arrays import Spaces, spaces_of
from jaxfix.codemods.rules.nested_compute_on.placements import Placement
from jaxfix.codemods.sources.masking import tokens
from jaxfix.codemods.sources.parsing import Span

_LONGEST_LINE = 100


class _Change(NamedTuple):
    start: int
    end: int
    rewrite: Callable[[str], str]


class Draft:
    """Each change is given the text of its span with the changes inside it already made."""

    def __init__(self, context: Context) -> None:
        self.context, self.builder = context, context.builder()
        self._changes: dict[Module, list[_Change]] = {}
        self._names: set[str] = set()

    def change(self, module: Module, span: Span, rewrite: Callable[[str], str]) -> None:
        self._changes.setdefault(module, []).append(_Change(*span, rewrite))

    def replace(self, module: Module, span: Span, text: str) -> None:
        self.change(module, span, lambda _: text)

    def touches(self, module: Module, span: Span) -> bool:
        return any(span[0] <= c.start and c.end <= span[1] for c in self._changes.get(module, ()))

    def text(self, module: Module, span: Span) -> str:
        """A span as the changes so far leave it."""
        pieces, position = [], span[0]
        for start, end, text in self._settled(module, span):
            pieces += [module.code[position:start].decode(), text]
            position = end
        return "".join(pieces) + module.code[position : span[1]].decode()

    def code(self, module: Module, node: ast.AST) -> str:
        return self.text(module, module.span(node))

    def lines(self, module: Module, statement: ast.stmt, indent: str) -> str:
        """A statement with its comments, on lines of its own even if it shared one."""
        if module.owns_its_lines(statement):
            return ended(self.text(module, with_comments(module, statement)))
        (first, last), end = module.lines_span(statement), module.span(statement)[1]
        above = module.code[leading_start(module, statement) : first] * starts_its_line(module, statement)
        rest = module.code[end:last].decode().rstrip().removeprefix(";")
        comment = rest if rest.lstrip().startswith("#") else ""
        return f"{above.decode()}{indent}{self.code(module, statement)}{comment}\n"

    def _settled(self, module: Module, span: Span) -> list[tuple[int, int, str]]:
        inside = [c for c in self._changes.get(module, ()) if span[0] <= c.start and c.end <= span[1]]
        done: list[tuple[int, int, str]] = []
        for start, end, rewrite in sorted(inside, key=lambda change: (change.end, -change.start)):
            pieces, position = [], end
            while done and done[-1][0] >= start:
                first, last, text = done.pop()
                pieces += [module.code[last:position].decode(), text]
                position = first
            if done and done[-1][1] > start:
                raise Declined("the places to change overlap")
            done.append(
                (start, end, rewrite(module.code[start:position].decode() + "".join(reversed(pieces))))
            )
        return done

    def name(self, module: Module, wanted: str) -> str:
        name = fresh_name(module, wanted, self._names)
        self._names.add(name)
        return name

    def spell(self, at: Expr, dotted: str) -> str:
        return self.builder.spell(at.module, at.node, dotted)

    def spaces(self, at: Expr, placement: Placement) -> str:
        """How to write a placement's `out_memory_spaces` somewhere else."""
        written = placement.spaces
        if isinstance(written, Expr) and written.module is at.module and means_the_same(written, at.node):
            return written.text
        return self.literal_spaces(at, spaces_of(self.context, placement))

    def literal_spaces(self, at: Expr, spaces: Spaces) -> str:
        if spaces is None:
            raise Declined("its out_memory_spaces cannot be written at the call")
        if isinstance(spaces, str):
            return self.spell(at, f"jax.memory:Space.{spaces}")
        if isinstance(spaces, dict):
            return "{" + ", ".join(f"{k!r}: {self.literal_spaces(at, v)}" for k, v in spaces.items()) + "}"
        items = ", ".join(self.literal_spaces(at, item) for item in spaces)
        return f"[{items}]" if isinstance(spaces, list) else f"({items}{',' * (len(spaces) == 1)})"

    def build(self, grade: Grade = "safe") -> Fix:
        for module in self._changes:
            for start, end, text in self._settled(module, (0, len(module.code))):
                if any(start <= hidden < end for hidden, _ in module.hidden):
                    raise Declined("the code holds an IPython magic")
                self.builder.replace_span(module, start, end, text)
        return self.builder.build(grade)


def contains(module: Module, outer: ast.AST, node: ast.AST) -> bool:
    return node is outer or outer in module.ancestors(node)


def shifted(text: str, old: str, new: str) -> str:
    """Whole lines with one indentation exchanged for another, except inside strings."""
    code = text.encode()
    strings = [(token.start, token.end) for token in tokens(code) if token.kind == "string"]
    lines, start = [], 0
    for line in code.splitlines(keepends=True):
        is_fixed = not line.strip() or any(first < start < last for first, last in strings)
        lines.append(
            line if is_fixed or not line.startswith(old.encode()) else new.encode() + line[len(old) :]
        )
        start += len(line)
    return b"".join(lines).decode()


def ended(text: str) -> str:
    return text if text.endswith(("\n", "\r")) else text + "\n"


def trimmed(text: str) -> str:
    """Whole lines without the empty ones that lead them."""
    lines = text.encode().splitlines(keepends=True)
    return b"".join(lines[next((i for i, line in enumerate(lines) if line.strip()), len(lines)) :]).decode()


def gap(indent: str) -> str:
    """The empty lines between two definitions."""
    return "\n" if indent else "\n\n"


def call_line(indent: str, head: str, arguments: Iterable[str], tail: str = "") -> str:
    joined = ", ".join(arguments)
    if len(indent + head + joined + tail) + 2 <= _LONGEST_LINE or not joined:
        return f"{indent}{head}({joined}){tail}\n"
    return f"{indent}{head}(\n{indent}    {joined}\n{indent}){tail}\n"


def leading_start(module: Module, statement: ast.stmt) -> int:
    """Where a statement's lines start, with the comments and empty lines above it."""
    line = first_line(statement)
    block = module.block_of(statement)
    index = block.index(statement)
    floor = (block[index - 1].end_lineno or 0) if index else 0
    while line - 1 > floor:
        above = module.code[module.line_starts[line - 2] : module.line_starts[line - 1]].strip()
        if above and not above.startswith(b"#"):
            break
        line -= 1
    return module.line_starts[line - 1]


def with_comments(module: Module, statement: ast.stmt) -> Span:
    if not module.owns_its_lines(statement):
        raise Declined("a statement shares its line with another")
    return leading_start(module, statement), module.lines_span(statement)[1]


def starts_its_line(module: Module, statement: ast.stmt) -> bool:
    return not module.code[module.line_starts[statement.lineno - 1] : module.start(statement)].strip()


def header_text(module: Module, start: int, first: ast.stmt) -> str:
    """Whole lines from an offset up to the first statement of a body, which may follow its colon."""
    if starts_its_line(module, first):
        return module.code[start : leading_start(module, first)].decode()
    return module.code[start : module.start(first)].decode().rstrip() + "\n"


def decorator_lines(module: Module, decorator: ast.expr) -> Span:
    start, end = module.span(decorator)
    line_start = module.line_starts[module.line_of(start) - 1]
    if module.code[line_start:start].strip() != b"@":
        raise Declined("a decorator is laid out in an unusual way")
    return line_start, module.line_starts[module.line_of(end - 1)]


def name_span(module: Module, function: ast.FunctionDef) -> Span:
    start = module.code.index(function.name.encode(), module.start(function) + len("def"))
    return start, start + len(function.name.encode())


def attached_start(module: Module, statement: ast.stmt) -> int:
    """Where the comment directly above a statement starts."""
    floor, start = leading_start(module, statement), module.lines_span(statement)[0]
    for line in reversed(module.code[floor:start].splitlines(keepends=True)):
        if not line.strip() or (module.document.is_notebook and not line.startswith(b" ")):
            break
        start -= len(line)
    return start


def missing_gap(module: Module, statement: ast.stmt) -> str:
    """The empty lines to add above a statement if a definition is to stand next to it."""
    above = module.code[leading_start(module, statement) : attached_start(module, statement)]
    is_first = module.block_of(statement)[0] is statement
    return "" if is_first else gap(module.indentation(statement))[len(above.splitlines()) :]
