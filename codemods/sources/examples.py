"""The Python examples in docstrings, Markdown and reST, as cells.

A module's cells follow its code, in one function for each docstring: they see its names, as a doctest does.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from functools import lru_cache
from io import StringIO
from itertools import count, repeat
from typing import NamedTuple

from jaxfix.codemods.sources.cells import INDENT, Cell, joined, split
from jaxfix.codemods.sources.document import Document, is_page
from jaxfix.codemods.sources.errors import CellError, SourceError
from jaxfix.codemods.sources.masking import tokens
from jaxfix.codemods.sources.parsing import parse
from jaxfix.codemods.sources.patterns import CELL_MARK

_FENCE = re.compile(r"\s*(```+|~~~+)\s*(?:\{code[-\w]*\}\s*)?\{?\.?([\w+-]*)")
_DIRECTIVE = re.compile(
    r"\s*(?:\.\. (?:code|code-block|sourcecode|test[a-z]+)::\s*(\S*)|(?!\.\. )(?:\S.*)?::)\s*"
)
_PROMPT = re.compile(r"(\s*)(>>>|\.\.\.)(?: |$)")
_TIMING = re.compile(r"(?m)^\s*%time(it)? ")
_FAILURE_TAG = re.compile(r"\s*:tags:.*\braises-exception\b")
_OPENING = re.compile(r">>>|```|~~~|::")
_PYTHON = frozenset({"", "py", "py3", "pycon", "python", "python3", "ipython", "ipython3"})


class _Example(NamedTuple):
    cell: Cell
    start: int  # its lines in the text, from 0
    end: int
    indent: str
    has_prompts: bool
    is_read: bool


def with_examples(document: Document) -> Document | None:
    """A page or module whose code holds its examples, if it has any."""
    text, is_module = document.code.decode(), not is_page(document.path)
    if not _OPENING.search(text) or CELL_MARK in document.code:
        return None
    examples = _examples(text, is_module)
    if not any(example.is_read for example in examples) and not (is_module and examples):
        return None
    code = (f"{text}\n" if is_module else "") + joined([example.cell for example in examples])
    return document._replace(code=code.encode(), prose="" if is_module else text)


def store(code: bytes, prose: str) -> str:
    """The file's text. Without `prose`, the examples go into the module that `code` starts with."""
    return "".join(line for line, _ in _rendered(code, prose))


@lru_cache(maxsize=4)
def positions(code: bytes, prose: str) -> dict[int, tuple[int, str]]:
    """For lines of the code: the number and the text of each in the file."""
    numbered = enumerate(_rendered(code, prose), 1)
    return {origin: (number, line.rstrip("\r\n")) for number, (line, origin) in numbered if origin}


def _rendered(code: bytes, prose: str) -> Iterator[tuple[str, int]]:
    """Each line of the file, and which line of the code it is."""
    boundary = 0 if prose else max(code.find(CELL_MARK), 0)
    text = prose or code[: boundary - 1].decode()
    lines, examples = _lines(text), _examples(text, not prose)
    sources = split(code[boundary:], [example.cell for example in examples])
    marks = [n for n, line in enumerate(code.splitlines(), 1) if line.startswith(CELL_MARK)]
    own = [(line, 0 if prose else number) for number, line in enumerate(lines, 1)]
    position = 0
    for example, source, mark in zip(examples, sources, marks, strict=True):
        yield from own[position : example.start]
        written = lines[example.start : example.end]
        if source != example.cell.source:
            if not example.is_read:
                raise CellError("the new code would stand in an example that does not parse")
            if not prose and re.search(r"\\|'''|\"\"\"", source):
                raise CellError("the new code cannot stand in a docstring")
            written = _written(example, source, written)
        origins = count(mark + 1 + bool(example.cell.header)) if example.is_read else repeat(0)
        yield from zip(written, origins, strict=False)
        position = example.end
    yield from own[position:]


def _written(example: _Example, source: str, old: list[str]) -> list[str]:
    ending = old[0][len(old[0].rstrip("\r\n")) :] or "\n"
    lines = [line.rstrip("\r\n") for line in _lines(source and f"{source}\n")]
    if not example.has_prompts:
        return [(line and example.indent + line) + ending for line in lines]
    continued: set[int] = set()
    for statement in parse(source.encode()).tree.body:
        first = min(node.lineno for node in (statement, *getattr(statement, "decorator_list", ())))
        continued.update(range(first + 1, (statement.end_lineno or first) + 1))
    bare = (line.strip() for line in old if _PROMPT.fullmatch(line.rstrip()))
    prompts = (
        next(bare, "...") if not line else "..." if n in continued else ">>>"
        for n, line in enumerate(lines, 1)
    )
    return [
        f"{example.indent}{prompt} {line}".rstrip() + ending
        for prompt, line in zip(prompts, lines, strict=True)
    ]


def _lines(text: str) -> list[str]:
    return list(StringIO(text, newline=""))


@lru_cache(maxsize=4)
def _examples(text: str, is_module: bool) -> list[_Example]:
    lines = [line.rstrip("\r\n") for line in _lines(text)]
    found: list[_Example] = []
    for first, last in _docstrings(text.encode()) if is_module else [(0, len(lines))]:
        before = len(found)
        for start, end, has_prompts in _blocks(lines, first, last):
            block = lines[start:end]
            indent = min((line[: -len(line.lstrip())] for line in block if line.strip()), key=len, default="")
            source = "\n".join(line[len(indent) + len(INDENT) * has_prompts :] for line in block)
            # In a docstring, a backslash is the string's and not the example's.
            has_magics = not (is_module or has_prompts) and bool(_TIMING.search(source))
            is_read = _is_python(source, has_magics) and not (is_module and "\\" in source)
            fails = any(map(_FAILURE_TAG.match, lines[max(start - 2, 0) : start]))
            cell = Cell(len(found) + 1, source, is_module, len(found) > before, fails)
            found.append(
                _Example(cell if is_read else cell.unread(), start, end, indent, has_prompts, is_read)
            )
    return found


def _is_python(source: str, has_magics: bool) -> bool:
    try:
        body = parse(source.encode(), notebook=has_magics).tree.body
    except SourceError:
        return False
    return not all(isinstance(statement, ast.AnnAssign) for statement in body)  # `key: value` is not


def _docstrings(code: bytes) -> Iterator[tuple[int, int]]:
    """The lines, but for the last, of each string that opens a module or a block."""
    previous, previous_kind, line, position = b":", "newline", 0, 0
    for token in tokens(code):
        if token.kind == "string" and previous == b":" and token.fields is None:
            line += len(re.findall(rb"\r\n?|\n", code[position : token.start]))
            position, opens_line = token.start, previous_kind == "newline"
            if opens_line and token.text.endswith((b'"""', b"'''")):
                yield line, line + len(code[token.start : token.end].splitlines()) - 1
        previous = previous if token.kind == "newline" else token.text
        previous_kind = token.kind


def _blocks(lines: list[str], index: int, last: int) -> Iterator[tuple[int, int, bool]]:
    """Runs of lines with prompts, fenced blocks, and reST's indented ones."""
    while index < last:
        line, start = lines[index], index + 1
        if (prompt := _PROMPT.match(line)) and prompt[2] == ">>>":
            is_next = (
                n for n in range(start, last) if (_PROMPT.match(lines[n]) or ["", None])[1] != prompt[1]
            )
            yield index, (index := next(is_next, last)), True
            continue
        if fence := _FENCE.match(line):
            end = next((n for n in range(start, last) if lines[n].strip().startswith(fence[1])), last)
            language, index = fence[2], end + 1
        elif directive := _DIRECTIVE.fullmatch(line):
            deeper = line[: -len(line.lstrip())]
            end = next((n for n in range(start, last) if not re.match(rf"{deeper}\s|\s*$", lines[n])), last)
            language, index = directive[1] or "", end
        else:
            index = start
            continue
        code = [n for n in range(start, end) if lines[n].strip() and not re.match(r"\s*:[\w-]+:", lines[n])]
        if any(lines[n].lstrip().startswith(">>>") for n in code) or (
            fence and "{" in line and language not in _PYTHON
        ):
            yield from _blocks(lines, start, end)
        elif code and language.lower() in _PYTHON:
            yield code[0], code[-1] + 1, False
