"""The edits that carry out a plan."""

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
from jaxfix.codemods.rules.error_context_mesh.spellings import invented_spellings
from jaxfix.codemods.rules.error_context_mesh.steps import Site
from jaxfix.codemods.rules.error_context_mesh.verdicts import Plan
from jaxfix.codemods.sources.parsing import Span

CLEAR_COMMENT = "# cached traces hold an old error state; recompiles"
_SET_MESH_SINCE = (0, 7, 1)


class Rewriter:
    def __init__(self, builder: FixBuilder, analysis: Analysis, release: Version, plan: Plan) -> None:
        self.builder, self.analysis, self.release, self.plan = builder, analysis, release, plan

    def write(self) -> None:
        """A site inside a range that is being indented would overlap it, and is left to the next pass."""
        ranges = [site for site in self.plan.changes.wrapped if site.item is None]
        for site in dict.fromkeys([*self.plan.changes.wrapped, *self.plan.clearings]):
            if any(_is_inside(site, outer) for outer in ranges):
                continue
            statement = site.statements[0]
            if site.item and isinstance(statement, ast.With):
                self._block(site, statement, site.item)
            elif site.item is None:
                self._statements(site)
            else:
                raise Declined("a context cannot be entered by `async with`")

    def _block(self, site: Site, statement: ast.With, item: ast.withitem) -> None:
        module, body = site.module, statement.body
        if site.early_context:
            self._swap(site, statement, site.early_context, item)
        elif site.kind == "context with argument":
            self._drop_argument(site, item)
        elif site.kind == "mesh":
            added = f"{self._context_name(module, item.context_expr)}()"
            self.builder.insert(module, *syntax.insertion_after(module, _item_span(module, item), [added]))
        if site not in self.plan.clearings and site not in self.plan.changes.moved:
            return
        if not module.owns_its_lines(body[0]) or not module.owns_its_lines(body[-1]):
            raise Declined("the block is written on one line")
        indentation = module.indentation(body[0])
        if site in self.plan.clearings:
            start = _start_with_comments(module, body[0])
            self.builder.insert(module, start, f"{indentation}{self._clearing(module, item.context_expr)}\n")
        if site in self.plan.changes.moved and (after := site.next_raise):
            if not module.owns_its_lines(after):
                raise Declined("the `raise_if_error()` after the block shares its line")
            start, end = module.lines_span(statement)[1], module.lines_span(after)[1]
            lines = syntax.reindented(module, start, end, module.indentation(after), indentation)
            self.builder.replace_span(module, start, end, lines)

    def _swap(self, site: Site, statement: ast.With, context: ast.withitem, mesh: ast.withitem) -> None:
        module, items = site.module, statement.items
        call = context.context_expr
        text = module.code[slice(*_item_span(module, context))].decode()
        if isinstance(call, ast.Call):
            text = text.replace(module.text(call), f"{module.text(call.func)}()", 1)
        rotated = items[items.index(context) : items.index(mesh) + 1]
        texts = [module.code[slice(*_item_span(module, item))].decode() for item in rotated[1:]]
        for item, new in zip(rotated, [*texts, text], strict=True):
            self.builder.replace_span(module, *_item_span(module, item), new)

    def _drop_argument(self, site: Site, item: ast.withitem) -> None:
        module, call = site.module, item.context_expr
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
        if site in self.plan.needs_mesh:
            name = "jax.set_mesh" if self.release >= _SET_MESH_SINCE else "jax.sharding.use_mesh"
            start = module.start(call)
            entry = f"{self.builder.spell(module, call, name)}({module.text(mesh)})"
            self.builder.insert(module, start, f"{entry},{syntax.separator_before(module, start)}")

    def _statements(self, site: Site) -> None:
        import libcst as cst

        from jaxfix.codemods.editing.cst import Slice

        class KeepBlank(cst.CSTTransformer):
            def leave_EmptyLine(
                self, original_node: cst.EmptyLine, updated_node: cst.EmptyLine
            ) -> cst.EmptyLine:
                return updated_node if updated_node.comment else updated_node.with_changes(indent=False)

        module, first = site.module, site.statements[0]
        piece = Slice(module, first, site.statements[-1])
        clearing = [cst.parse_statement(self._clearing(module, first))] if site in self.plan.clearings else []
        entry = cst.WithItem(cst.parse_expression(f"{self._context_name(module, first)}()"))
        block = cst.With([entry], piece.indented([*clearing, *piece.transformed(KeepBlank())]))
        self.builder.replace_span(module, piece.start, piece.end, piece.render([block]))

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


def _is_inside(site: Site, outer: Site) -> bool:
    if site == outer or site.module is not outer.module:
        return False
    start, end = outer.module.start(outer.statements[0]), outer.module.span(outer.statements[-1])[1]
    return start <= site.module.start(site.statements[0]) < end
