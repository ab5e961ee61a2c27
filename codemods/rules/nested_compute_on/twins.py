"""The text of an unplaced twin: a function's split-off body, or a copy that belongs to the region."""

from __future__ import annotations

import ast

from jaxfix.codemods.analysis.module import Module
from jaxfix.codemods.editing.fix import Declined
from jaxfix.codemods.rules.nested_compute_on.drafts import (
    Draft,
    attached_start,
    call_line,
    decorator_lines,
    ended,
    gap,
    leading_start,
    missing_gap,
    name_span,
    shifted,
    trimmed,
)
from jaxfix.codemods.rules.nested_compute_on.placements import forwarded_arguments, statements_of


def _handing_on(module: Module, function: ast.FunctionDef) -> tuple[str, list[str]]:
    """What comes before the name of a sibling that a function calls, and the arguments for it."""
    arguments = forwarded_arguments(function)
    is_method = isinstance(module.parent(function), ast.ClassDef) and arguments
    return (f"{arguments[0]}.", arguments[1:]) if is_method else ("", arguments)


def forwarded_to(module: Module, function: ast.FunctionDef) -> str | None:
    """The sibling that is a function's whole body, as an earlier split leaves it."""
    receiver, arguments = _handing_on(module, function)
    match statements_of(function):
        case [ast.Return(ast.Call() as call)]:
            siblings = (
                s for s in module.block_of(function) if isinstance(s, ast.FunctionDef) and s is not function
            )
            for sibling in siblings:
                is_called = ast.unparse(call) == f"{receiver}{sibling.name}({', '.join(arguments)})"
                if is_called and ast.dump(sibling.args) == ast.dump(function.args):
                    return sibling.name
    return None


def split_function(
    draft: Draft, module: Module, function: ast.FunctionDef, placing: ast.expr, name: str
) -> None:
    """Move the body and the decorators beneath `placing` to a new function above, and call that."""
    statements, indent = statements_of(function), module.indentation(function)
    start, end = attached_start(module, function), module.lines_span(function)[1]
    beneath, signature = decorator_lines(module, placing)[1], module.line_starts[function.lineno - 1]
    first, rest = leading_start(module, function.body[0]), leading_start(module, statements[0])
    name_start, name_end = name_span(module, function)

    def part(first: int, last: int) -> str:
        return module.code[first:last].decode()

    body = part(beneath, name_start) + name + part(name_end, first) + ended(trimmed(part(rest, end)))
    receiver, arguments = _handing_on(module, function)
    call = call_line(module.indentation(statements[0]), f"return {receiver}{name}", arguments)
    draft.replace(
        module, (start, end), body + gap(indent) + part(start, beneath) + part(signature, rest) + call
    )


def split_assignment(
    draft: Draft, module: Module, statement: ast.stmt, function: ast.expr, name: str
) -> None:
    """Give the function in `g = compute_on(function, ...)` a name of its own."""
    indent = module.indentation(statement)
    if isinstance(function, ast.Lambda) and name.isidentifier():
        header = f"{indent}def {name}({ast.unparse(function.args)}):\n"
        value = module.text(function.body)
        value = f"({value})" if "\n" in value and not isinstance(function.body, ast.Call) else value
        body = f"{header}{indent}{module.indent_unit}return {value}\n{gap(indent)}"
        body = missing_gap(module, statement) + body
    else:
        body = f"{indent}{name} = {module.text(function)}\n"
    draft.replace(module, module.span(function), name)
    draft.change(module, (attached_start(module, statement), _own_lines(module, statement)[1]), body.__add__)


def add_copy(draft: Draft, module: Module, statement: ast.stmt, *, before: bool = False) -> None:
    """Leave a statement as it was, and put what the draft makes of it beside it."""
    span = _own_lines(module, statement)
    original = module.code[span[0] : span[1]].decode()
    between = gap(module.indentation(statement)) if isinstance(statement, ast.FunctionDef) else ""
    draft.change(
        module, span, lambda copy: ended(copy) + original if before else ended(original) + between + copy
    )


def unwrap_block(draft: Draft, module: Module, block: ast.With, manager: ast.expr) -> None:
    """Take one item out of a `with`, and the statement itself if that was all it had."""
    index = [item.context_expr for item in block.items].index(manager)
    if block.items[index].optional_vars:
        raise Declined("the inner block is bound to a name")
    if len(block.items) > 1:
        spans = [
            (module.start(i.context_expr), module.span(i.optional_vars or i.context_expr)[1])
            for i in block.items
        ]
        draft.replace(
            module, (spans[index - 1][1], spans[index][1]) if index else (spans[0][0], spans[1][0]), ""
        )
    elif not module.owns_its_lines(block.body[0]):
        draft.replace(module, (module.start(block), module.start(block.body[0])), "")
    else:
        outer, inner = module.indentation(block), module.indentation(block.body[0])
        start, first = module.lines_span(block)[0], leading_start(module, block.body[0])
        _, mark, comment = module.code[module.span(manager)[1] : first].decode().partition("#")
        draft.replace(module, (start, first), inner + mark + comment if mark else "")
        draft.change(module, module.lines_span(block), lambda text: shifted(text, inner, outer))


def _own_lines(module: Module, statement: ast.stmt) -> tuple[int, int]:
    if not module.owns_its_lines(statement):
        raise Declined("a statement shares its line with another")
    return module.lines_span(statement)
