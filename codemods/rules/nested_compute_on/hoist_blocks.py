"""Hoisting in the old form: the outer block is closed before the inner region and opened again after it."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator

from jaxfix.codemods.analysis.values import Expr
from jaxfix.codemods.editing.fix import Declined
from jaxfix.codemods.rules.nested_compute_on.drafts import (
    Draft,
    ended,
    leading_start,
    means_the_same,
    shifted,
    with_comments,
)
from jaxfix.codemods.rules.nested_compute_on.movable import is_plain
from jaxfix.codemods.rules.nested_compute_on.nestings import Nesting
from jaxfix.codemods.rules.nested_compute_on.outline import Outline, fresh_manager
from jaxfix.codemods.rules.nested_compute_on.steps import Lifter, Step, is_whole_value, runs, text_of


def hoist_from_blocks(nestings: list[Nesting], draft: Draft) -> None:
    body = nestings[0].body
    assert body is not None
    if isinstance(body.node, ast.With):
        _split_block(nestings, draft, body.node)
        return
    outline = Outline(draft, nestings[0], body.node)
    indent, manager = outline.body_indent, outline.manager()
    steps = list(_steps(nestings, draft, outline.statements, indent, outline.statement_text))
    pieces = (
        f"{indent}with {manager}:\n{shifted(text_of(run), indent, indent + outline.unit)}"
        if run[0].is_placed
        else text_of(run)
        for run in runs(steps)
    )
    outline.write([], "".join(pieces))


def _split_block(nestings: list[Nesting], draft: Draft, block: ast.With) -> None:
    region = nestings[0].region
    module, marker = region.module, region.marker
    if len(block.items) > 1 or block.items[0].optional_vars:
        raise Declined("the outer `with` does more than place")
    is_repeatable = isinstance(marker.node, ast.Call) and means_the_same(marker, block.body[-1])
    outer, inner = module.indentation(block), module.indentation(block.body[0])
    again = f"{outer}with {marker.text if is_repeatable else fresh_manager(draft, region)}:\n"
    start, end = module.lines_span(block)
    header = module.code[start : leading_start(module, block.body[0])].decode()

    def statement_text(statement: ast.stmt) -> str:
        return ended(draft.text(module, with_comments(module, statement)))

    pieces = []
    for run in runs(list(_steps(nestings, draft, block.body, inner, statement_text))):
        if run[0].is_placed:
            pieces.append(header + text_of(run))
            header = again
        else:
            pieces.append(shifted(text_of(run), inner, outer))
    draft.replace(module, (start, end), "".join(pieces))


def _steps(
    nestings: list[Nesting],
    draft: Draft,
    statements: list[ast.stmt],
    indent: str,
    text: Callable[[ast.stmt], str],
) -> Iterator[Step]:
    sites = [nesting.edge.site for nesting in nestings]
    blocks = {site.module.statement(site.node) for site in sites if _is_manager(site)}
    lifter = Lifter(draft, [site for site in sites if not _is_manager(site)], indent)
    for statement in statements:
        calls = lifter.calls_in(statement)
        is_whole = bool(calls) and is_whole_value(statement, calls[-1].node)
        for call in calls:
            yield from lifter.arguments(call, lambda argument: is_plain(draft.context, argument))
            if not (is_whole and call is calls[-1]):
                yield lifter.result(call)
        yield Step(
            not (is_whole or statement in blocks or _only_returns(statement)), text(statement), statement
        )


def _is_manager(site: Expr) -> bool:
    return isinstance(site.module.parent(site.node), ast.withitem)


def _only_returns(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Return) and isinstance(statement.value, ast.Name | None)
