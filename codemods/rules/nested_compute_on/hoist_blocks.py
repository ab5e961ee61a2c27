"""Hoisting in the old form: the outer block is closed before the inner region and opened again after it."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator

from jaxfix.codemods.analysis.module import contains
from jaxfix.codemods.analysis.reaching import means_the_same
from jaxfix.codemods.analysis.values import Expr
from jaxfix.codemods.checking.context import Context
from jaxfix.codemods.editing.builder import FixBuilder
from jaxfix.codemods.editing.fix import Declined
from jaxfix.codemods.editing.transformers import Group, Regroup, Unwrap
from jaxfix.codemods.rules.nested_compute_on.movable import is_plain, only_sets_up
from jaxfix.codemods.rules.nested_compute_on.nestings import Nesting
from jaxfix.codemods.rules.nested_compute_on.outer_function import OuterFunction
from jaxfix.codemods.rules.nested_compute_on.placements import NAMES
from jaxfix.codemods.rules.nested_compute_on.regions import Region
from jaxfix.codemods.rules.nested_compute_on.steps import Lifter, Step, is_whole_value, moved_text, runs


def hoist_from_blocks(context: Context, builder: FixBuilder, nestings: list[Nesting]) -> None:
    region, body = nestings[0].region, nestings[0].body
    assert body is not None
    module, marker, node = region.module, region.marker, body.node
    sites = [nesting.edge.site for nesting in nestings]
    if not isinstance(node, ast.With):
        outer = OuterFunction(context, builder, nestings[0], node)
        splitter = _Splitter(context, builder, sites, _manager(context, builder, region, outer.statements))
        outer.rewrite(splitter.groups(outer.statements, outer.member))
        return
    item = module.parent(marker.node)
    if (
        not isinstance(item, ast.withitem)
        or item.optional_vars
        or not only_sets_up(context, marker, node, but=marker.node)
    ):
        raise Declined("the outer `with` does more than place", reason="other-block")
    _Splitter(context, builder, sites, _manager(context, builder, region, node.body)).split(node)
    builder.transform(module, [node], Unwrap(item=node.items.index(item)))


def _manager(context: Context, builder: FixBuilder, region: Region, statements: list[ast.stmt]) -> str:
    """The outer placement as a `with` item. One kept in a variable could be entered only once."""
    marker, placement = region.marker, region.placement
    call = region.node.func if isinstance(region.node, ast.Call) else marker.node
    is_fresh = isinstance(call, ast.Call) and (
        isinstance(region.node, ast.With) or context.analysis.name(marker.at(call.func)) in NAMES
    )
    if is_fresh and means_the_same(marker.at(call), statements[-1]):
        return moved_text(builder, region.module, call)
    if placement.kind is None or marker.frame:
        raise Declined("the outer placement cannot be entered a second time", reason="unrepeatable-placement")
    kind = builder.string(region.module, marker.node, placement.kind)
    return f"{builder.spell(region.module, marker.node, placement.call.name)}({kind})"


class _Splitter:
    def __init__(self, context: Context, builder: FixBuilder, sites: list[Expr], manager: str) -> None:
        self.context, self.builder, self.sites, self.manager = context, builder, sites, manager
        self.module = module = sites[0].module
        managers = [site for site in sites if isinstance(module.parent(site.node), ast.withitem)]
        self.blocks = {module.statement(site.node) for site in managers}
        self.lifter = Lifter(builder, [site for site in sites if site not in managers])

    def split(self, block: ast.With) -> None:
        self.builder.transform(self.module, block.body, Regroup(*self.groups(block.body, block.body.index)))

    def groups(self, statements: list[ast.stmt], member: Callable[[ast.stmt], int | str]) -> list[Group]:
        """A block round each run of statements that stays placed."""
        return [
            (f"with {self.manager}:\n    BODY" if run[0].is_placed else "BODY", [step.member for step in run])
            for run in runs([step for statement in statements for step in self._steps(statement, member)])
        ]

    def _steps(self, statement: ast.stmt, member: Callable[[ast.stmt], int | str]) -> Iterator[Step]:
        is_round_it = any(contains(self.module, statement, site.node) for site in self.sites)
        if isinstance(statement, ast.With) and is_round_it:
            if statement not in self.blocks:  # such as a named scope: the outer placement moves inside it
                self.split(statement)
            yield Step(False, statement, member(statement))
            return
        calls = self.lifter.calls_in(statement)
        is_whole = bool(calls) and is_whole_value(statement, calls[-1].node)
        for call in calls:
            yield from self.lifter.arguments(call, lambda argument: is_plain(self.context, argument))
            if not (is_whole and call is calls[-1]):
                yield self.lifter.result(call)
        only_returns = isinstance(statement, ast.Return) and isinstance(statement.value, ast.Name | None)
        yield Step(not (is_whole or only_returns), statement, member(statement))
