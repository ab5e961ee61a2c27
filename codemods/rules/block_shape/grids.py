"""What must happen to the number of steps when a block size changes."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from contextlib import suppress
from typing import Literal, NamedTuple

from jaxfix.codemods.analysis.arrays.inference import Arrays
from jaxfix.codemods.analysis.arrays.sizes import BLOCK, ONE, Size
from jaxfix.codemods.analysis.onward import onward_uses
from jaxfix.codemods.analysis.routes import Source
from jaxfix.codemods.analysis.scopes import function_of
from jaxfix.codemods.analysis.values import Expr
from jaxfix.codemods.editing.fix import Declined
from jaxfix.codemods.rules.block_shape.axes import Axis, parts_of, read_axis
from jaxfix.codemods.rules.block_shape.ownership import Ownership


class GridChange(NamedTuple):
    axis: Axis
    point: Source
    action: Literal["follows", "round up", "rewrite"]
    sites: list[Source]  # where the grid's arithmetic means the block size
    last_steps: list[Source]  # tests for the last step that will not follow by themselves


def grid_changes(arrays: Arrays, ownership: Ownership, axes: Sequence[Axis]) -> list[GridChange]:
    changes = _grid_changes(arrays, ownership, axes, set())
    # A count that must be computed from the length is written where the arrays are in sight.
    distant = {
        point.node
        for axis, _, action, _, _ in changes
        for point in arrays.origins.trail(axis.steps)
        if action == "rewrite" and not axis.is_fixed_length and not _is_beside(point, axis.steps)
    }
    return _grid_changes(arrays, ownership, axes, distant) if distant else changes


def _is_beside(point: Source, other: Source) -> bool:
    return function_of(point.module, point.node) is function_of(other.module, other.node)


def _grid_changes(
    arrays: Arrays, ownership: Ownership, axes: Sequence[Axis], kept: set[ast.expr]
) -> list[GridChange]:
    counts = {last: _count_in(arrays, last) for axis in axes for last in axis.behaviour.last_steps}
    points = ownership.points(
        [*(axis.steps for axis in axes), *filter(None, counts.values())], lambda point: point.node not in kept
    )
    changes = []
    for axis in axes:
        point, origin = points[axis.steps], arrays.origins.origin(axis.steps)
        following = {
            last: c
            for last in axis.behaviour.last_steps
            if (c := counts[last]) and points[c].node is point.node
        }
        stale = [last for last in axis.behaviour.last_steps if last not in following]
        roots = [axis.steps, *following.values()] if point.node is origin.node else []
        sites = [site for root in roots for site in _divisors(arrays, axis, root)]
        steps = _resized(arrays, sites).size(axis.steps)
        if steps == axis.extent.cdiv(BLOCK) or (
            axis.behaviour.sees_padding and steps == axis.extent // BLOCK
        ):
            changes.append(GridChange(axis, point, "follows", sites, stale))
        else:
            is_floor = isinstance(point.node, ast.BinOp) and isinstance(point.node.op, ast.FloorDiv)
            rounds_up = is_floor and steps == axis.extent // BLOCK
            inner = (point.at(node) for node in ast.walk(point.node) if isinstance(node, ast.Name))
            sites += [name for name in inner if arrays.size(name) == axis.size != axis.extent]
            changes.append(GridChange(axis, point, "round up" if rounds_up else "rewrite", sites, stale))
    return changes


def padding_change(arrays: Arrays, axis: Axis) -> GridChange:
    """For arrays that are padded to whole blocks, and a result that is cut back: the padding follows too."""
    launch = axis.launch
    sources = [source for block in axis.blocks for source in block.operand.array.sources]
    # The tests that decide whether to pad and to cut back follow too.
    places = [*(block.operand.array.made_by for block in axis.blocks), *_results(arrays, axis)]
    branches = ((each, each.module.parent(each.module.statement(each.node))) for each in places if each)
    sources += [
        Source(each.at(branch.test))
        for each, branch in branches
        if isinstance(branch, ast.If) and len(branch.body) == 1 and arrays.gaps_at(Source(each))
    ]
    sites = [part for root in (axis.steps, *sources) for part in parts_of(arrays, root, axis.size)]
    sites = [site for site in sites if arrays.size(site) == axis.size]
    resized = _resized(arrays, sites)
    covered = resized.size(axis.steps) * BLOCK
    is_padded = covered.mentions(BLOCK) and all(
        block.operand.value and covered == resized.array(block.operand.value).extent(block.at)
        for block in axis.blocks
    )
    is_counted = axis.behaviour.merges and not axis.needs_padding
    if not is_padded or is_counted or launch.is_aliased or not _is_cut_back(arrays, axis):
        raise Declined("the arrays are not padded to whole blocks", "unresolved-call")
    return GridChange(axis, axis.steps, "follows", sites, axis.behaviour.last_steps)


def with_zero_padding(arrays: Arrays, axis: Axis) -> Axis:
    """An accumulation may be indifferent to the zeros that pad its arrays to whole blocks."""
    makers = [block.operand.array.made_by for block in axis.blocks]
    calls = [arrays.analysis.call(each) for each in makers if each and isinstance(each.node, ast.Call)]
    pads = [
        call for call in calls if call.name.endswith("numpy.pad") and len(call.args) + len(call.keywords) == 2
    ]
    if axis.behaviour.sees_padding and len(pads) == len(makers):
        with suppress(Declined):
            padded = read_axis(arrays, axis.launch, axis.index, is_padded=True)
            padding_change(arrays, padded)
            return axis if padded.behaviour.sees_padding else padded
    return axis


def _results(arrays: Arrays, axis: Axis) -> list[Expr]:
    result = axis.launch.application
    return (onward_uses(arrays.analysis, result) or [result]) if result else []


def _is_cut_back(arrays: Arrays, axis: Axis) -> bool:
    uses = _results(arrays, axis)
    outputs = [block for block in axis.blocks if block.operand.is_output]
    ends = [[_end_of_cut(use, block.at) for block in outputs] for use in uses]
    # After `if padded > n: out = out[:n]`, the other uses see the cut array.
    is_replaced = any(
        end
        and block.lengths[0] - arrays.size(end) in arrays.gaps_at(end)
        and ast.unparse(end.module.statement(end.node)).startswith(f"{uses[0].text} = {uses[0].text}[")
        for block, end in zip(outputs, ends[0] if ends else (), strict=False)
    )
    return bool(uses) and all(map(all, ends[:1] if is_replaced else ends))


def _end_of_cut(use: Expr, at: int) -> Source | None:
    """The `n` of `result[:n]`, in one dimension."""
    parent = use.module.parent(use.node)
    index = parent.slice if isinstance(parent, ast.Subscript) else None
    match (index.elts if isinstance(index, ast.Tuple) else [index])[at:]:
        case [ast.Slice(_, ast.expr() as end), *_] if not isinstance(end, ast.UnaryOp):
            return Source(use.at(end))
    return None


def _divisors(arrays: Arrays, axis: Axis, root: Source) -> list[Source]:
    """The block sizes in a count of steps, other than those that the length itself is made from."""
    return [
        part
        for part in parts_of(arrays, root, axis.size, axis.extent)
        if arrays.size(part) == axis.size != axis.extent
    ]


def _count_in(arrays: Arrays, last_step: Source) -> Source | None:
    """The `steps` of `steps - 1`."""
    origin = arrays.origins.origin(last_step)
    match origin.node:
        case ast.BinOp(left, ast.Sub(), right) if arrays.size(origin.at(right)) == ONE:
            return origin.at(left)
    return None


def _resized(arrays: Arrays, sites: list[Source]) -> Arrays:
    replaced: dict[ast.AST, Size] = {site.node: BLOCK for site in sites}
    return Arrays(arrays.origins, replaced)
