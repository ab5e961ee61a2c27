"""Writing a requested import into a file, in the file's own order and style."""

from __future__ import annotations

import ast
import re
import sys
from itertools import accumulate, islice, pairwise

from jaxfix.codemods.analysis.module import Module
from jaxfix.codemods.analysis.project import Project
from jaxfix.codemods.editing import syntax
from jaxfix.codemods.editing.fix import Edit, ImportChange
from jaxfix.codemods.sources.patterns import CELL_MARK

ImportNode = ast.Import | ast.ImportFrom

_PLACE_PRAGMA = re.compile(
    r"#.*(?:E402|C0415|import-position|not-at-top|outside-toplevel|isort: ?skip|noqa$).*"
)
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


def addition(project: Project, module: Module, change: ImportChange) -> Edit | None:
    """The edit that adds an import; None if the file has it already."""
    anchor = import_at(module, change.at)
    example = None if anchor else _in_docstring(module, change.at)
    statement = anchor or example or _statement_at(module.tree.body, module, change.at)
    block = module.block_of(statement) if statement else []
    if _is_imported(module, change, statement):
        return None
    if example:  # the module itself has no use for it
        line = f"{module.indentation(example)}{change.statement}\n"
        return _insertion(module, module.lines_span(example)[0], line)
    run = _run_around(block, anchor) if anchor else _run_for(change, block, statement)
    if not run:
        return _first_import(module, change)
    if (host := _statement_to_join(change, run)) is not None:
        return _join(module, host, change)
    return _new_line(project, module, change, run, anchor)


def import_at(module: Module, offset: int) -> ImportNode | None:
    found = module.statement_at(module.line_of(offset))
    on_line = module.block_of(found) if found else []
    return next((s for s in on_line if isinstance(s, ImportNode) and module.start(s) == offset), None)


def source_of(statement: ImportNode) -> str:
    if isinstance(statement, ast.ImportFrom):
        return "." * statement.level + (statement.module or "")
    return statement.names[0].name


def dropping(module: Module, alias: ast.alias) -> ImportChange:
    """The request that removes an import."""
    statement = module.statement(alias)
    names = (source_of(statement), alias.name) if isinstance(statement, ast.ImportFrom) else (alias.name, "")
    return ImportChange(module.path, module.start(statement), *names, alias.asname or "", drop=True)


def matching_alias(statement: ast.stmt, change: ImportChange) -> ast.alias | None:
    if not isinstance(statement, ImportNode) or isinstance(statement, ast.ImportFrom) != bool(change.name):
        return None
    if change.name and source_of(statement) != change.module:
        return None
    wanted = change.name or change.module, change.alias or None
    return next((alias for alias in statement.names if (alias.name, alias.asname) == wanted), None)


def would_be_out_of_order(module: Module, statement: ast.stmt, source: str) -> bool:
    """Whether an import, if it named another module, would pass a neighbour. One with a comment stays put."""
    line = module.code[module.line_starts[max(statement.lineno - 2, 0)] : module.lines_span(statement)[1]]
    if not isinstance(statement, ast.ImportFrom) or b"#" in line:
        return False
    old, new = source_of(statement).lower(), source.lower()
    others = (s for s in _run_around(module.block_of(statement), statement) if isinstance(s, ast.ImportFrom))
    return any(min(old, new) <= source_of(s).lower() <= max(old, new) for s in others if s is not statement)


def _in_docstring(module: Module, offset: int) -> ast.stmt | None:
    """The statement of a docstring's example at an offset."""
    is_local = not module.document.is_notebook and CELL_MARK in module.code[:offset]
    cell = _statement_at(module.tree.body, module, offset) if is_local and not module.document.prose else None
    return _statement_at(cell.body, module, offset) if isinstance(cell, ast.FunctionDef) else None


def _statement_at(body: list[ast.stmt], module: Module, offset: int) -> ast.stmt | None:
    return next(
        (statement for statement in body if module.span(statement)[1] > offset), body[-1] if body else None
    )


def _is_imported(module: Module, change: ImportChange, statement: ast.stmt | None) -> bool:
    """Whether an equal import comes before a statement, or in its run of imports, in a block round it."""
    for node in (statement, *module.ancestors(statement)) if statement else ():
        is_inner = node is not statement and isinstance(node, _DEFINITIONS)
        if is_inner and isinstance(module.enclosing(node, *_DEFINITIONS), ast.ClassDef):
            break  # a method does not see what its class imports
        if isinstance(node, ast.stmt):
            block = module.block_of(node)
            earlier = block[: block.index(node)] + (
                _run_around(block, node) if isinstance(node, ImportNode) else []
            )
            if isinstance(node, ImportNode):  # a cell that repeats an import can be run, or copied, alone
                cell = module.code.rfind(CELL_MARK, 0, module.start(node))
                earlier = [other for other in earlier if module.start(other) > cell]
            if any(matching_alias(other, change) for other in earlier):
                return True
        if is_inner:
            break
    return False


def _run_around(block: list[ast.stmt], member: ImportNode) -> list[ImportNode]:
    """The unbroken series of imports that one belongs to. No other code runs between them."""
    start = end = block.index(member)
    while start and isinstance(block[start - 1], ImportNode):
        start -= 1
    while end < len(block) and isinstance(block[end], ImportNode):
        end += 1
    return [statement for statement in block[start:end] if isinstance(statement, ImportNode)]


def _run_for(change: ImportChange, block: list[ast.stmt], before: ast.stmt | None) -> list[ImportNode]:
    earlier = [s for s in block[: block.index(before) if before else 0] if isinstance(s, ImportNode)]
    kindred = [
        statement for statement in earlier if _section(source_of(statement)) == _section(change.module)
    ]
    if not earlier:
        return []
    return _run_around(block, earlier[0] if _section(change.module) == 1 else (kindred or earlier)[-1])


def _section(source: str) -> int:
    top = source.partition(".")[0]
    return 0 if top == "__future__" else 1 if top in sys.stdlib_module_names else 2 if top == "jax" else 3


def _first_import(module: Module, change: ImportChange) -> Edit:
    body, magics = module.tree.body, dict(module.hidden)
    code = (s for s in body if magics.get(module.start(s), 0) < module.span(s)[1])  # after `!pip install`
    first = next(islice(code, ast.get_docstring(module.tree) is not None, None), None)
    if first is not None and not module.owns_its_lines(first) and body[0] is not first:
        return _insertion(module, module.start(first), f"{change.statement}; ")
    offset = module.lines_span(first)[0] if first else len(module.code)
    blank_lines = 2 if isinstance(first, ast.FunctionDef | ast.ClassDef) else 1
    return _insertion(module, offset, change.statement + module.newline * (1 + blank_lines))


def _statement_to_join(change: ImportChange, run: list[ImportNode]) -> ast.ImportFrom | None:
    froms = [statement for statement in run if isinstance(statement, ast.ImportFrom)]
    same = [s for s in froms if source_of(s) == change.module and s.names[0].name != "*"]
    plain_sources = [source_of(s) for s in froms if len(s.names) == 1 and not s.names[0].asname]
    is_one_per_line = len(plain_sources) > len(set(plain_sources))
    if not change.name or not same or (is_one_per_line and len(same[0].names) == 1):
        return None
    if (change.alias or same[0].names[0].asname) and len(same[0].names) == 1:
        return None
    return same[0]


def _join(module: Module, statement: ast.ImportFrom, change: ImportChange) -> Edit:
    later = next(
        (alias for alias in statement.names if _name_order(alias.name) > _name_order(change.name)), None
    )
    if later is None:
        return _insertion(
            module, *syntax.insertion_after(module, module.span(statement.names[-1]), [change.clause])
        )
    start = module.start(later)
    is_continued = module.code[:start].rstrip().endswith(b"\\")
    return _insertion(
        module, start, f"{change.clause},{' ' if is_continued else syntax.separator_before(module, start)}"
    )


def _name_order(name: str) -> tuple[bool, bool, str]:
    return not name.isupper(), not name[:1].isupper(), name.lower()


def _neighbours(
    project: Project, module: Module, change: ImportChange, run: list[ImportNode]
) -> tuple[ImportNode | None, ImportNode, bool]:
    """The import to go before, the one to follow if there is none, and whether a new section starts."""

    def section(source: str) -> int:
        return (
            4
            if source.startswith(".") or project.locate(source.partition(".")[0], module.path)
            else min(_section(source), 2)
        )

    own, top = section(change.module), change.module.partition(".")[0]
    kindred = [s for s in run if source_of(s).partition(".")[0] == top]
    peers = kindred or [s for s in run if section(source_of(s)) == own]
    if not peers:
        return next((s for s in run if section(source_of(s)) > own), None), run[-1], True
    gaps = [
        0,
        *accumulate(
            module.code[module.span(a)[1] : module.start(b)].count(b"\n") > 1 for a, b in pairwise(run)
        ),
    ]
    paragraph = [
        s
        for s, gap in zip(run, gaps, strict=True)
        if gap == gaps[run.index(peers[0])] and section(source_of(s)) == own
    ]
    for rows in (paragraph, peers) if set(peers) <= set(paragraph) else (peers,):
        for froms_last in (True, False):  # as isort sorts, or as Google does
            keys = [
                _order(source_of(s), s.names[0].name * isinstance(s, ast.ImportFrom), froms_last)
                for s in rows
            ]
            modules = [key[:2] for key in keys]  # sorters differ on the order of one module's names
            if modules == sorted(modules) or (rows is peers and not froms_last):
                key = _order(change.module, change.name, froms_last)
                return (
                    next((s for s, other in zip(rows, keys, strict=True) if other > key), None),
                    rows[-1],
                    False,
                )
    raise AssertionError("the last order is always taken")


def _order(source: str, name: str, froms_last: bool) -> tuple[bool, list[str], str]:
    path = source.lower().split(".")
    return (bool(name), path, name.lower()) if froms_last else (False, [*path, name.lower()], "")


def _new_line(
    project: Project, module: Module, change: ImportChange, run: list[ImportNode], anchor: ImportNode | None
) -> Edit:
    later, last, is_new_section = _neighbours(project, module, change, run)
    beside, gap = later or last, module.newline * is_new_section
    if not module.owns_its_lines(beside):
        start, end = module.span(beside)
        return _insertion(
            module, *((start, f"{change.statement}; ") if later else (end, f"; {change.statement}"))
        )
    start, end = module.lines_span(beside)
    model = anchor or beside  # what excuses its place in the file holds for the new import too
    pragma = _PLACE_PRAGMA.search(module.code[slice(*module.lines_span(model))].decode().splitlines()[0])
    line = module.indentation(beside) + change.statement + (f"  {pragma[0]}" if pragma else "")
    ending = module.code[len(module.code[:end].rstrip(b"\r\n")) : end].decode()
    if later:
        return _insertion(module, start, line + (ending or module.newline) + gap)
    return _insertion(module, end, gap + line + ending if ending else module.newline + gap + line)


def _insertion(module: Module, offset: int, text: str) -> Edit:
    return Edit(module.path, offset, offset, text.encode())
