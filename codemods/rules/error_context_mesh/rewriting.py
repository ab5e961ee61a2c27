"""The edits that carry out a wrapping."""

from __future__ import annotations

import ast

from jaxfix.codemods.analysis.core import Analysis
from jaxfix.codemods.analysis.module import Module, first_line
from jaxfix.codemods.analysis.values import Expr
from jaxfix.codemods.analysis.versions import Version
from jaxfix.codemods.editing import syntax
from jaxfix.codemods.editing.builder import FixBuilder
from jaxfix.codemods.editing.fix import Declined
from jaxfix.codemods.rules.error_context_mesh import api
from jaxfix.codemods.rules.error_context_mesh.events import MeshBlock
from jaxfix.codemods.rules.error_context_mesh.safety import Wrapping
from jaxfix.codemods.rules.error_context_mesh.spellings import invented_spellings
from jaxfix.codemods.sources.parsing import Span

CLEAR_COMMENT = "# cached traces hold an old error state; recompiles"
_SET_MESH_SINCE = (0, 7, 1)


class Rewriter:
    def __init__(self, builder: FixBuilder, analysis: Analysis, release: Version, wrapping: Wrapping) -> None:
        self.builder, self.analysis, self.release, self.wrapping = builder, analysis, release, wrapping

    def write(self) -> None:
        """A block inside a range that is being indented would overlap it, and is left to the next pass."""
        ranges = [block for block in self.wrapping.changes.wrapped if block.item is None]
        for block in dict.fromkeys([*self.wrapping.changes.wrapped, *self.wrapping.clearings]):
            if any(_is_inside(block, outer) for outer in ranges):
                continue
            statement = block.statements[0]
            if block.item and isinstance(statement, ast.With):
                self._block(block, statement, block.item)
            elif block.item is None:
                self._statements(block)
            else:
                raise Declined("a context cannot be entered by `async with`")

    def _block(self, block: MeshBlock, statement: ast.With, item: ast.withitem) -> None:
        module, body = block.module, statement.body
        if block.early_context:
            self._swap(block, statement, block.early_context, item)
        elif block.kind == "context with argument":
            self._drop_argument(block, item)
        elif block.kind == "mesh":
            added = f"{self._context_name(module, item.context_expr)}()"
            self.builder.insert(module, *syntax.insertion_after(module, _item_span(module, item), [added]))
        if block not in self.wrapping.clearings and block not in self.wrapping.changes.moved:
            return
        if not module.owns_its_lines(body[0]) or not module.owns_its_lines(body[-1]):
            raise Declined("the block is written on one line")
        indentation = module.indentation(body[0])
        if block in self.wrapping.clearings:
            start = _start_with_comments(module, body[0])
            self.builder.insert(module, start, f"{indentation}{self._clearing(module, item.context_expr)}\n")
        if block in self.wrapping.changes.moved and (after := block.next_raise):
            if not module.owns_its_lines(after):
                raise Declined("the `raise_if_error()` after the block shares its line")
            start, end = module.lines_span(statement)[1], module.lines_span(after)[1]
            lines = syntax.reindented(module, start, end, module.indentation(after), indentation)
            self.builder.replace_span(module, start, end, lines)

    def _swap(self, block: MeshBlock, statement: ast.With, context: ast.withitem, mesh: ast.withitem) -> None:
        module, items = block.module, statement.items
        call = context.context_expr
        text = module.code[slice(*_item_span(module, context))].decode()
        if isinstance(call, ast.Call):
            text = text.replace(module.text(call), f"{module.text(call.func)}()", 1)
        rotated = items[items.index(context) : items.index(mesh) + 1]
        texts = [module.code[slice(*_item_span(module, item))].decode() for item in rotated[1:]]
        for item, new in zip(rotated, [*texts, text], strict=True):
            self.builder.replace_span(module, *_item_span(module, item), new)

    def _drop_argument(self, block: MeshBlock, item: ast.withitem) -> None:
        module, call = block.module, item.context_expr
        arguments = syntax.arguments_of(call) if isinstance(call, ast.Call) else []
        given = arguments[0] if len(arguments) == 1 else None
        mesh = given.value if isinstance(given, ast.keyword) and given.arg == "mesh" else given
        is_direct = isinstance(call, ast.Call) and self.analysis.name(Expr(module, call.func)) in api.ROLES
        if (
            not isinstance(call, ast.Call)
            or not is_direct
            or isinstance(mesh, ast.Starred | ast.keyword | None)
        ):
            raise Declined("what the context is given is not visibly one mesh")
        self.builder.edit_arguments(module, call, remove=arguments)
        if block in self.wrapping.needs_mesh:
            name = "jax.set_mesh" if self.release >= _SET_MESH_SINCE else "jax.sharding.use_mesh"
            start = module.start(call)
            entry = f"{self.builder.spell(module, call, name)}({module.text(mesh)})"
            self.builder.insert(module, start, f"{entry},{syntax.separator_before(module, start)}")

    def _statements(self, block: MeshBlock) -> None:
        import libcst as cst

        from jaxfix.codemods.editing.cst import Slice

        class KeepBlank(cst.CSTTransformer):
            def leave_EmptyLine(
                self, original_node: cst.EmptyLine, updated_node: cst.EmptyLine
            ) -> cst.EmptyLine:
                return updated_node if updated_node.comment else updated_node.with_changes(indent=False)

        module, first = block.module, block.statements[0]
        piece = Slice(module, first, block.statements[-1])
        clearing = (
            [cst.parse_statement(self._clearing(module, first))] if block in self.wrapping.clearings else []
        )
        entry = cst.WithItem(cst.parse_expression(f"{self._context_name(module, first)}()"))
        wrapped = cst.With([entry], piece.indented([*clearing, *piece.transformed(KeepBlank())]))
        self.builder.replace_span(module, piece.start, piece.end, piece.render([wrapped]))

    def _clearing(self, module: Module, at: ast.AST) -> str:
        return f"{self.builder.spell(module, at, 'jax.clear_caches')}()  {CLEAR_COMMENT}"

    def _context_name(self, module: Module, at: ast.AST) -> str:
        for node in invented_spellings(self.analysis, module):
            if isinstance(node, ast.alias | ast.ImportFrom):  # once that is mended, it can be used
                self.builder.claim(module, node)
        return self.builder.spell(module, at, f"{api.REAL_MODULE}.{api.CONTEXT}")


def _item_span(module: Module, item: ast.withitem) -> Span:
    return module.start(item.context_expr), module.span(item.optional_vars or item.context_expr)[1]


def _start_with_comments(module: Module, statement: ast.stmt) -> int:
    """The start of a statement's line, or of the comments right above it."""
    line, starts = first_line(statement) - 1, module.line_starts
    while module.code[starts[line - 1] : starts[line]].lstrip().startswith(b"#"):
        line -= 1
    return starts[line]


def _is_inside(block: MeshBlock, outer: MeshBlock) -> bool:
    if block == outer or block.module is not outer.module:
        return False
    start, end = outer.module.start(outer.statements[0]), outer.module.span(outer.statements[-1])[1]
    return start <= block.module.start(block.statements[0]) < end
