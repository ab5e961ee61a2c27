"""The structural edits, as LibCST transformers that `FixBuilder.transform` runs in turn on a slice.

Each sees the slice as a module of its own, so any other `CSTTransformer` can stand in the same pipeline.
Import this file inside the function that needs it: LibCST is slow to import.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Literal

import libcst as cst

from jaxfix.codemods.editing import slices
from jaxfix.codemods.editing.fix import Declined

_HOLE = "BODY"

Member = int | str | cst.BaseStatement
Group = tuple[str, Sequence[Member]]  # a template, and what stands for its `BODY`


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


class ExtendWith(SliceTransformer):
    """Start the block of a `with` by the line `opening`, and move the statements after it to its end.

    With `depth`, the `with` is that many blocks further in, each time as the last statement.
    `closing` is a line to end it with.
    """

    def __init__(self, opening: str = "", depth: int = 0, closing: str = "") -> None:
        self.opening, self.depth, self.closing = opening, depth, closing

    def transform(self, tree: cst.Module) -> cst.Module:
        return tree.with_changes(body=[self._extended(tree.body[0], tree.body[1:], self.depth)])

    def _extended(
        self, node: cst.BaseStatement, following: Sequence[cst.BaseStatement], depth: int
    ) -> cst.With:
        statement = cst.ensure_type(node, cst.With)
        inner = slices.module_of(statement.body)
        body: list[cst.BaseStatement] = list(inner.body)
        if depth:
            body[-1] = self._extended(body[-1], following, depth - 1)
        else:
            moved = [slices.with_lines_above(each, inner.footer) for each in following[:1]]
            body = [*slices.parse(self.opening), *body, *slices.indented([*moved, *following[1:]]).body]
            body += slices.parse(self.closing)
        block = statement.body if isinstance(statement.body, cst.IndentedBlock) else cst.IndentedBlock([])
        footer = () if following and not depth else inner.footer
        return statement.with_changes(body=block.with_changes(body=body, footer=footer))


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


class Regroup(SliceTransformer):
    """Deal the statements out to several templates. A member is a statement's index, or a new statement."""

    def __init__(self, *groups: Group) -> None:
        self.groups = groups

    def transform(self, tree: cst.Module) -> cst.Module:
        if sum(isinstance(m, int) for _, members in self.groups for m in members) != len(tree.body):
            raise Declined("another change adds statements to the same block", reason="overlapping-edits")
        return tree.with_changes(body=regrouped(self.groups, tree.body))


class Copy(SliceTransformer):
    """Keep the edited statement as a copy beside the `original`, which `Slice.parsed` gives."""

    def __init__(self, original: Sequence[cst.BaseStatement], *, is_first: bool = False) -> None:
        self.original, self.is_first = original, is_first

    def transform(self, tree: cst.Module) -> cst.Module:
        first, second = (tree.body, self.original) if self.is_first else (self.original, tree.body)
        return tree.with_changes(body=[*first, second[0].with_changes(leading_lines=()), *second[1:]])


class ReplaceBody(SliceTransformer):
    """Give a definition one statement for a body."""

    def __init__(self, statement: str) -> None:
        self.statement = statement

    def transform(self, tree: cst.Module) -> cst.Module:
        function = tree.body[0].with_changes(body=slices.indented(slices.parse(self.statement)))
        return tree.with_changes(body=[function])


class SplitFunction(SliceTransformer):
    """Leave a definition its docstring and the statement `call`; a new one below it takes over the body.

    The new one gets the last `decorators` decorators, and `parameters` after the first `at` of the old ones.
    """

    def __init__(
        self, name: str, call: str, *, decorators: int = 0, parameters: Sequence[str] = (), at: int = 0
    ) -> None:
        self.name, self.call, self.decorators = name, call, decorators
        self.parameters, self.at = parameters, at

    def transform(self, tree: cst.Module) -> cst.Module:
        function = cst.ensure_type(tree.body[0], cst.FunctionDef)
        block, staying = slices.module_of(function.body), len(function.decorators) - self.decorators
        skipped = function.get_docstring(clean=False) is not None
        front = function.with_changes(
            decorators=function.decorators[:staying],
            body=_with_body(function, [*block.body[:skipped], *slices.parse(self.call)]),
        )
        kind = "posonly_params" if function.params.posonly_params else "params"
        given = list(getattr(function.params, kind))
        comma = given[0].comma if len(given) > 1 else cst.MaybeSentinel.DEFAULT
        given[self.at : self.at] = (cst.Param(cst.Name(name), comma=comma) for name in self.parameters)
        back = function.with_changes(
            name=cst.Name(self.name),
            params=function.params.with_changes(**{kind: given}),
            leading_lines=(),
            decorators=function.decorators[staying:],
            lines_after_decorators=(),
            body=_with_body(function, slices.without_blank_start(block.body[skipped:]), block.footer),
        )
        return tree.with_changes(body=[front, back])


class LiftFunctions(SliceTransformer):
    """Move some local definitions out of the last function, to stand above it."""

    def __init__(self, names: Collection[str]) -> None:
        self.names = names

    def transform(self, tree: cst.Module) -> cst.Module:
        *earlier, last = tree.body
        function = cst.ensure_type(last, cst.FunctionDef)
        block, lifted, kept = slices.module_of(function.body), [], []
        comments: list[cst.EmptyLine] | None = None
        for statement in block.body:
            if isinstance(statement, cst.FunctionDef) and statement.name.value in self.names:
                lifted.append(statement.with_changes(leading_lines=()))
                comments = [line for line in statement.leading_lines if line.comment]
            else:
                kept.append(statement if comments is None else statement.with_changes(leading_lines=comments))
                comments = None
        body = _with_body(function, kept, block.footer)
        return tree.with_changes(body=[*earlier, *lifted, function.with_changes(body=body)])


def regrouped(groups: Sequence[Group], body: Sequence[cst.BaseStatement] = ()) -> list[cst.BaseStatement]:
    def statement(member: Member) -> cst.BaseStatement:
        if isinstance(member, str):
            return slices.parse(member)[0]
        return body[member] if isinstance(member, int) else member

    return [s for template, members in groups for s in fill(template, [*map(statement, members)])]


def _with_body(
    function: cst.FunctionDef, body: Sequence[cst.BaseStatement], footer: Sequence[cst.EmptyLine] = ()
) -> cst.IndentedBlock:
    block = function.body if isinstance(function.body, cst.IndentedBlock) else cst.IndentedBlock([])
    return block.with_changes(body=body, footer=footer)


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
