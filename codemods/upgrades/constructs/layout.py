"""Where a block of statements begins."""

import ast

from jaxfix.codemods.analysis.module import Module, first_line


def start_with_comments(module: Module, statement: ast.stmt) -> int:
    """The offset of a statement's first line, or of the comments and empty lines right above it."""
    starts, line = module.line_starts, first_line(statement)
    while line > 1 and module.code[starts[line - 2] : starts[line - 1]].lstrip()[:1] in (b"#", b""):
        line -= 1
    return starts[line - 1]
