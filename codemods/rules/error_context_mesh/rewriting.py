"""The edits that carry out a wrapping."""

from __future__ import annotations

import ast
from typing import cast

from jaxfix.codemods.analysis.core import Analysis
from jaxfix.codemods.analysis.module import Module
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
        for block in dict.fromkeys([*self.wrapping.changes.wrapped, *self.wrapping.clearings]):
            statement = block.statements[0]
            if block.item and isinstance(statement, ast.With):
                self._block(block, statement, block.item)
            elif block.enter_method:
                self._hand_over(block, statement)
            elif block.item is None:
                self._statements(block)
            else:
                raise Declined("a context cannot be entered by `async with`", reason="async-with")

    def _block(self, block: MeshBlock, statement: ast.With, item: ast.withitem) -> None:
        module = block.module
        if block.early_context:
            self._swap(block, statement, block.early_context, item)
        elif block.kind == "context with argument":
            self._drop_argument(block, item)
        elif block.kind == "mesh":
            added = f"{self._context_name(module, item.context_expr)}()"
            self.builder.insert(module, *syntax.insertion_after(module, _item_span(module, item), [added]))
        after = block.next_raise if block in self.wrapping.changes.moved else None
        closing = ""
        if block in self.wrapping.changes.moved and not after:
            closing = f"{self.builder.spell(module, statement, f'{api.REAL_MODULE}.{api.RAISE}')}()"
        if (opening := self._clearing(block)) or after or closing:
            from jaxfix.codemods.editing.transformers import ExtendWith  # LibCST is slow to import

            outer, depth = statement, 0
            while after and after not in module.block_of(outer):
                outer, depth = cast(ast.With, module.parent(outer)), depth + 1
            self.builder.transform(
                module, [outer, *filter(None, [after])], ExtendWith(opening, depth, closing)
            )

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
            raise Declined("what the context is given is not visibly one mesh", reason="unknown-argument")
        self.builder.edit_arguments(module, call, remove=arguments)
        if block in self.wrapping.needs_mesh:
            start, entry = module.start(call), self._entry(module, call, module.text(mesh))
            self.builder.insert(module, start, f"{entry},{syntax.separator_before(module, start)}")

    def _hand_over(self, block: MeshBlock, statement: ast.stmt) -> None:
        from jaxfix.codemods.editing.transformers import FillTemplate

        entry = f"{block.enter_method}({self._context_name(block.module, statement)}())"
        lines = filter(None, ["BODY", entry, self._clearing(block)])
        self.builder.transform(block.module, [statement], FillTemplate("\n".join(lines)))

    def _statements(self, block: MeshBlock) -> None:
        from jaxfix.codemods.editing.transformers import WrapInWith

        module, first = block.module, block.statements[0]
        managers = [self._entry(module, first, block.enters)] if block.enters else []
        managers.append(f"{self._context_name(module, first)}()")
        self.builder.transform(module, block.statements, WrapInWith(*managers, opening=self._clearing(block)))

    def _entry(self, module: Module, at: ast.AST, mesh: str) -> str:
        name = "jax.set_mesh" if self.release >= _SET_MESH_SINCE else "jax.sharding.use_mesh"
        return f"{self.builder.spell(module, at, name)}({mesh})"

    def _clearing(self, block: MeshBlock) -> str:
        if block not in self.wrapping.clearings:
            return ""
        return f"{self.builder.spell(*block.place, 'jax.clear_caches')}()  {CLEAR_COMMENT}"

    def _context_name(self, module: Module, at: ast.AST) -> str:
        for node in invented_spellings(self.analysis, module):
            if isinstance(node, ast.alias | ast.ImportFrom):  # once that is mended, it can be used
                self.builder.claim(module, node)
        return self.builder.spell(module, at, f"{api.REAL_MODULE}.{api.CONTEXT}")


def _item_span(module: Module, item: ast.withitem) -> Span:
    return module.start(item.context_expr), module.span(item.optional_vars or item.context_expr)[1]
