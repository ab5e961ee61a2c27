"""The structural edits, as LibCST transformers that `FixBuilder.transform` runs in turn on a slice.

Each sees the slice as a module of its own, so any other `CSTTransformer` can stand in the same pipeline.
Import this file inside the function that needs it: LibCST is slow to import.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

import libcst as cst

from jaxfix.codemods.editing import slices

_HOLE = "BODY"


class SliceTransformer(cst.CSTTransformer):
    """Changes the row of statements as a whole, without visiting what is inside them."""

    def transform(self, tree: cst.Module) -> cst.Module:
        raise NotImplementedError

    def visit_Module(self, node: cst.Module) -> bool:
        return False

    def leave_Module(self, original_node: cst.Module, updated_node: cst.Module) -> cst.Module:
        return self.transform(updated_node)


class FillTemplate(SliceTransformer):
    """Replace the statements by a template, in which a line `BODY` stands for them.

    The comments above the first statement stay on top.
    """

    def __init__(self, template: str) -> None:
        self.template = template

    def transform(self, tree: cst.Module) -> cst.Module:
        first, *rest = tree.body
        head, *tail = fill(self.template, [first.with_changes(leading_lines=()), *rest])
        return tree.with_changes(body=[slices.with_lines_above(head, slices.lines_above(first)), *tail])


class WrapInWith(FillTemplate):
    """Put the statements in a new block, after the line `opening` if there is one."""

    def __init__(self, *managers: str, opening: str = "") -> None:
        lines = [f"with {', '.join(managers)}:", *filter(None, [opening]), _HOLE]
        super().__init__("\n    ".join(lines))


class ExtractFunction(FillTemplate):
    """Move the statements into a function that is defined where they stood, and call it.

    `results` are the variables that it hands back. With `returns`, the statements end in a `return`.
    """

    def __init__(
        self,
        name: str,
        *,
        parameters: Sequence[str] = (),
        arguments: Sequence[str] = (),
        results: Sequence[str] = (),
        decorators: Sequence[str] = (),
        returns: bool = False,
    ) -> None:
        receiver = "return " if returns else f"{', '.join(results)} = " if results else ""
        call = f"{receiver}{name}({', '.join(arguments)})"
        super().__init__(f"{function_template(name, parameters, results, decorators)}\n{call}")


class Unwrap(SliceTransformer):
    """Replace a `with` or an `if` by one of its blocks. With `item`, take only that one out of a `with`."""

    def __init__(self, block: Literal["body", "orelse"] = "body", *, item: int | None = None) -> None:
        self.block, self.item = block, item

    def transform(self, tree: cst.Module) -> cst.Module:
        (statement,) = tree.body
        assert isinstance(statement, cst.With | cst.If)
        if isinstance(statement, cst.With) and self.item is not None and len(statement.items) > 1:
            return tree.with_changes(body=[_without_item(statement, self.item)])
        comments = slices.lines_above(statement)
        arm = statement.orelse if isinstance(statement, cst.If) and self.block == "orelse" else statement
        if arm is None:
            return cst.Module([], footer=comments)
        if isinstance(arm, cst.If) and arm is not statement:  # an `elif` becomes the `if`
            return tree.with_changes(body=[slices.with_lines_above(arm, comments)])
        comments += arm.leading_lines if arm is not statement else ()
        if isinstance(arm.body, cst.IndentedBlock) and arm.body.header.comment:
            comments.append(cst.EmptyLine(comment=arm.body.header.comment))
        inner = slices.module_of(arm.body)
        first, *rest = slices.without_blank_start(inner.body)
        body = [slices.with_lines_above(first, comments), *rest]
        return tree.with_changes(body=body, footer=[*inner.footer, *tree.footer])


class CopyFunction(SliceTransformer):
    """Follow a definition with a copy under another name.

    Give `original` (`Slice.original`) if the edits made inside the definition are meant for the copy alone.
    """

    def __init__(self, name: str, original: Sequence[cst.BaseStatement] | None = None) -> None:
        self.name, self.original = name, original

    def transform(self, tree: cst.Module) -> cst.Module:
        function = cst.ensure_type(tree.body[0], cst.FunctionDef)
        copy = function.with_changes(name=cst.Name(self.name), leading_lines=())
        return tree.with_changes(body=[*(self.original or tree.body), copy])


def function_template(
    name: str, parameters: Sequence[str], results: Sequence[str] = (), decorators: Sequence[str] = ()
) -> str:
    lines = [*(f"@{decorator}" for decorator in decorators), f"def {name}({', '.join(parameters)}):"]
    return "\n".join([*lines, f"    {_HOLE}", *([f"    return {', '.join(results)}"] if results else [])])


def fill(template: str, body: Sequence[cst.BaseStatement]) -> list[cst.BaseStatement]:
    """A template's statements, with others in the place of the line `BODY`."""
    return _filled(slices.parse(template), body)


def _filled(
    statements: Sequence[cst.BaseStatement], body: Sequence[cst.BaseStatement]
) -> list[cst.BaseStatement]:
    result: list[cst.BaseStatement] = []
    for statement in statements:
        match statement:
            case cst.SimpleStatementLine(body=[cst.Expr(value=cst.Name(value=name))]) if name == _HOLE:
                result += body if result else slices.without_blank_start(body)
            case cst.BaseCompoundStatement(body=cst.IndentedBlock(body=inner)):
                result.append(statement.with_changes(body=slices.indented(_filled(inner, body))))
            case _:
                result.append(statement)
    return result


def _without_item(block: cst.With, index: int) -> cst.With:
    items = [item for position, item in enumerate(block.items) if position != index]
    items[-1] = items[-1].with_changes(comma=block.items[-1].comma)
    return block.with_changes(items=items)
