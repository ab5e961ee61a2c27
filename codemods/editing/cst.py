"""Running a LibCST transformer on one statement. Import this only when a structural fix is being built."""

from __future__ import annotations

import ast
from collections.abc import Sequence

import libcst as cst

from jaxfix.codemods.analysis.module import Module
from jaxfix.codemods.editing.fix import Declined

_DEEPEST = 100  # LibCST's parser overflows the native stack on very deep input


class Slice:
    """Consecutive statements of one block, as LibCST nodes. Comments above the first are not part of it."""

    def __init__(self, module: Module, first: ast.stmt, last: ast.stmt | None = None) -> None:
        last = last or first
        if not (module.owns_its_lines(first) and module.owns_its_lines(last)):
            raise Declined("the statement shares its line with another")
        self.module = module
        self.start, self.end = module.lines_span(first)[0], module.lines_span(last)[1]
        if any(self.start <= start < self.end for start, _ in module.hidden):
            raise Declined("the statement holds an IPython magic")
        block = module.block_of(first)
        if _depth(block[block.index(first) : block.index(last) + 1]) > _DEEPEST:
            raise Declined("the statement is nested too deeply to rewrite")
        self._header = f"if 1:{module.newline}" if module.indentation(first) else ""
        source = self._header + module.code[self.start : self.end].decode()
        try:
            tree = cst.parse_module(source)
        except (cst.ParserSyntaxError, cst.CSTValidationError):
            raise Declined("LibCST cannot parse the statement") from None
        if tree.code != source:
            raise Declined("LibCST would not keep the statement's layout")
        self._tree = tree

    @property
    def statements(self) -> Sequence[cst.BaseStatement]:
        wrapper = self._tree.body[0]
        if self._header and isinstance(wrapper, cst.If) and isinstance(wrapper.body, cst.IndentedBlock):
            return wrapper.body.body
        return self._tree.body

    def transformed(self, transformer: cst.CSTTransformer) -> list[cst.BaseStatement]:
        results = (statement.visit(transformer) for statement in self.statements)
        flat = (r.nodes if isinstance(r, cst.FlattenSentinel) else [r] for r in results)
        return [node for nodes in flat for node in nodes if isinstance(node, cst.BaseStatement)]

    def render(self, statements: Sequence[cst.BaseStatement]) -> str:
        """Statements as text to put between `start` and `end`, indented as the slice is."""
        wrapper = self._tree.body[0]
        if self._header and isinstance(wrapper, cst.If):
            statements = [wrapper.with_changes(body=wrapper.body.with_changes(body=statements))]
        tree = self._tree.with_changes(body=statements)
        return tree.code[len(self._header) :]

    def indented(self, statements: Sequence[cst.BaseStatement]) -> cst.IndentedBlock:
        """A new block with the file's indentation."""
        return cst.IndentedBlock(statements, indent=self.module.indent_unit)


def _depth(statements: Sequence[ast.AST]) -> int:
    depth, level = 0, list(statements)
    while level:
        depth, level = depth + 1, [child for node in level for child in ast.iter_child_nodes(node)]
    return depth
