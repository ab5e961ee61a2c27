"""Hoisting in the old form: the outer block is closed before the inner region and opened again after it."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator

from jaxfix.codemods.analysis.reaching import means_the_same
from jaxfix.codemods.analysis.values import Expr
from jaxfix.codemods.editing.fix import Declined
from jaxfix.codemods.rules.nested_compute_on.drafts import (
    Draft,
    contains,
    leading_start,
    shifted,
    starts_its_line,
)
from jaxfix.codemods.rules.nested_compute_on.movable import is_plain, only_sets_up
from jaxfix.codemods.rules.nested_compute_on.nestings import Nesting
from jaxfix.codemods.rules.nested_compute_on.outline import Outline, fresh_manager
from jaxfix.codemods.rules.nested_compute_on.steps import Lifter, Step, is_whole_value, runs, text_of
from jaxfix.codemods.rules.nested_compute_on.twins import unwrap_block


def hoist_from_blocks(nestings: list[Nesting], draft: Draft) -> None:
    body = nestings[0].body
    assert body is not None
    if isinstance(body.node, ast.With):
        _split_block(nestings, draft, body.node)
        return
    outline = Outline(draft, nestings[0], body.node)
    splitter = _Splitter(nestings, draft, outline.manager(), outline.unit)
    outline.write([], splitter.in_place(outline.statements, outline.body_indent, outline.statement_text))


def _split_block(nestings: list[Nesting], draft: Draft, block: ast.With) -> None:
    region = nestings[0].region
    module, marker = region.module, region.marker
    others = [item for item in block.items if item.context_expr is not marker.node]
    is_bound = any(item.optional_vars for item in block.items if item not in others)
    if is_bound or not only_sets_up(draft.context, marker, block, but=marker.node):
        raise Declined("the outer `with` does more than place")
    is_repeatable = isinstance(marker.node, ast.Call) and means_the_same(marker, block.body[-1])
    outer, inner = module.indentation(block), module.indentation(block.body[0])
    manager = marker.text if is_repeatable else fresh_manager(draft, region)
    splitter = _Splitter(nestings, draft, manager, inner.removeprefix(outer))
    start, end = module.lines_span(block)
    if others:  # they stay round everything
        unwrap_block(draft, module, block, marker.node)
        draft.replace(module, (start, end), splitter.within(block))
        return
    header = module.code[start : leading_start(module, block.body[0])].decode()
    pieces = []
    for run in runs(list(splitter.steps(block.body, inner, splitter.statement_text))):
        if run[0].is_placed:
            pieces.append(header + text_of(run))
            header = f"{outer}with {manager}:\n"
        else:
            pieces.append(shifted(text_of(run), inner, outer))
    draft.replace(module, (start, end), "".join(pieces))


class _Splitter:
    def __init__(self, nestings: list[Nesting], draft: Draft, manager: str, unit: str) -> None:
        self.draft, self.manager, self.unit = draft, manager, unit
        self.sites = [nesting.edge.site for nesting in nestings]
        self.module = self.sites[0].module
        self.blocks = {self.module.statement(site.node) for site in self.sites if _is_manager(site)}

    def statement_text(self, statement: ast.stmt) -> str:
        first = self.module.block_of(statement)[0]
        if not starts_its_line(self.module, first):
            raise Declined("the block is written on one line")
        return self.draft.lines(self.module, statement, self.module.indentation(first))

    def in_place(self, statements: list[ast.stmt], indent: str, text: Callable[[ast.stmt], str]) -> str:
        """Some statements at their own depth, with a block round each run that stays placed."""
        return "".join(
            f"{indent}with {self.manager}:\n{shifted(text_of(run), indent, indent + self.unit)}"
            if run[0].is_placed
            else text_of(run)
            for run in runs(list(self.steps(statements, indent, text)))
        )

    def within(self, block: ast.With) -> str:
        """Another block, such as a named scope, with the outer placement moved inside it."""
        module, first = self.module, block.body[0]
        header = self.draft.text(module, (module.lines_span(block)[0], leading_start(module, first)))
        return header + self.in_place(block.body, module.indentation(first), self.statement_text)

    def steps(
        self, statements: list[ast.stmt], indent: str, text: Callable[[ast.stmt], str]
    ) -> Iterator[Step]:
        module, draft = self.module, self.draft
        lifter = Lifter(draft, [site for site in self.sites if not _is_manager(site)], indent)
        for statement in statements:
            is_round_it = any(contains(module, statement, site.node) for site in self.sites)
            if isinstance(statement, ast.With) and is_round_it and statement not in self.blocks:
                comments = module.code[leading_start(module, statement) : module.lines_span(statement)[0]]
                yield Step(False, comments.decode() + self.within(statement), statement)
                continue
            calls = lifter.calls_in(statement)
            is_whole = bool(calls) and is_whole_value(statement, calls[-1].node)
            for call in calls:
                yield from lifter.arguments(call, lambda argument: is_plain(draft.context, argument))
                if not (is_whole and call is calls[-1]):
                    yield lifter.result(call)
            is_out = is_whole or statement in self.blocks or _only_returns(statement)
            yield Step(not is_out, text(statement), statement)


def _is_manager(site: Expr) -> bool:
    return isinstance(site.module.parent(site.node), ast.withitem)


def _only_returns(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Return) and isinstance(statement.value, ast.Name | None)
