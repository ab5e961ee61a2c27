"""Choosing the new size, the calls that take it together, and the expressions to edit."""

from __future__ import annotations

import ast
import math
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from jaxfix.codemods.analysis.arrays.formulas import is_converted
from jaxfix.codemods.analysis.calls import wrapped_functions
from jaxfix.codemods.analysis.origin_choices import trail_to
from jaxfix.codemods.analysis.routes import Source
from jaxfix.codemods.analysis.scopes import function_of
from jaxfix.codemods.editing.fix import Declined
from jaxfix.codemods.rules.block_shape import hardware
from jaxfix.codemods.rules.block_shape.axes import (
    PARTIAL,
    Axis,
    blocks_on,
    may_meet_other_lengths,
    read_axis,
    tests_the_remainder,
)
from jaxfix.codemods.rules.block_shape.faults import Fault, Target
from jaxfix.codemods.rules.block_shape.grids import (
    GridChange,
    grid_changes,
    padding_change,
    with_zero_padding,
)
from jaxfix.codemods.rules.block_shape.hardware import NARROWEST_ASSUMED_BITS, WIDEST_BITS, Demand
from jaxfix.codemods.rules.block_shape.launches import Launch, PallasCalls
from jaxfix.codemods.rules.block_shape.ownership import Ownership, reads_a_parameter

_UNMASKED = (
    "the kernel accumulates over the blocks and the length is not a constant, so another size "
    "would add padding to the result or drop its tail, unless the kernel masked by global position",
    "unmasked-accumulation",
)
_NARROWEST_SUMMED_BITS = (
    16  # assumed of other callers' arrays, if no size would suit the known ones otherwise
)

Place = tuple[Launch, int]  # a grid axis, before it is known to be resizable


class Resize(NamedTuple):
    axes: list[Axis]
    old: int
    size: int
    is_rounding: bool  # `size` is then what the old size is rounded up to a multiple of, when the code runs
    row: ast.AST | None  # the one of the size's values that changes
    points: dict[Source, Source]
    grids: list[GridChange]
    risk: Declined | None  # why the fix is unsafe


class Planner:
    def __init__(self, calls: PallasCalls, target: Target) -> None:
        self.calls, self.target, self.arrays, self.origins = calls, target, calls.arrays, calls.origins
        self._ownership = Ownership(self.arrays)
        self._axes: dict[Place, Axis | Declined] = {}
        self._nodes: dict[Launch, dict[ast.AST, set[frozenset[int]]]] = {}

    def axis(self, launch: Launch, index: int) -> Axis:
        if (launch, index) not in self._axes:
            try:
                self._axes[launch, index] = with_zero_padding(
                    self.arrays, read_axis(self.arrays, launch, index)
                )
            except Declined as reason:
                self._axes[launch, index] = reason
        found = self._axes[launch, index]
        if isinstance(found, Declined):
            raise found
        return found

    def plan(self, launch: Launch, index: int, fault: Fault) -> Resize:
        """The number is edited if all its users can take the change; otherwise the least is."""
        axis = self.axis(launch, index)
        others = self._neighbours(axis, fault)
        if fault.row:
            group = self._group(axis, others, whole_trails=False)
            try:
                own = self._plan(self._takers(axis, others, fault), others, fault, fault.row)
            except Declined:
                if axis.behaviour.sees_padding:
                    raise
                return self._plan(group, others, fault, is_rounding=True)
            return self._leaving_callers_their_say(own, group, others, fault)
        if axis.size.value is not None:
            with suppress(Declined):
                joint = self._plan(self._group(axis, others, whole_trails=True), others, fault)
                is_whole = all(
                    point.node is self.origins.origin(site).node for site, point in joint.points.items()
                )
                if is_whole and not self._overrides_a_parameter(joint):
                    return joint
            with suppress(Declined):
                own = self._plan([axis], others, fault)
                return self._leaving_callers_their_say(own, [axis], others, fault)
        group = self._group(axis, others, whole_trails=False)
        return self._plan(group, others, fault)

    def _leaving_callers_their_say(
        self, plan: Resize, axes: list[Axis], launches: list[Launch], fault: Fault
    ) -> Resize:
        """A parameter is rounded up, where that is possible, and not replaced by a number."""
        if not self._overrides_a_parameter(plan):
            return plan
        with suppress(Declined):
            return self._plan(axes, launches, fault, is_rounding=True)
        why = "a parameter no longer sets this size; check its callers"
        return plan._replace(risk=plan.risk or Declined(why, "shared-size"))

    def _takers(self, axis: Axis, launches: list[Launch], fault: Fault) -> list[Axis]:
        """Every axis that may get the size in one row of a table. Each of them must be resizable."""
        places = [
            (launch, index)
            for launch in launches
            for block in launch.blocks
            if block.dimension.size.value in (None, fault.size)
            and trail_to(self.origins, block.dimension.site, fault.row)[-1].node is fault.row
            for index in sorted(block.dimension.motion.axes)
        ]
        return list(dict.fromkeys([axis, *(self.axis(*place) for place in places)]))

    def _overrides_a_parameter(self, plan: Resize) -> bool:
        """Whether a number would take the place of something that a caller or a setting gives."""
        names = (
            point.at(node)
            for point in plan.points.values()
            for node in ast.walk(point.node)
            if isinstance(node, ast.Name)
        )
        steps = (step for name in names for step in self.origins.origin(name).route[len(name.route) :])
        read = [point.expr for point in plan.points.values()] + [step.use for step in steps]
        return any(map(reads_a_parameter, read))

    def _neighbours(self, axis: Axis, fault: Fault) -> list[Launch]:
        """The calls in every module that reads something on the way to this size."""
        points = (point for site in axis.sites for point in trail_to(self.origins, site, fault.row))
        steps = {step for point in points for step in point.route}
        modules = {use.module for step in steps for use in self._ownership.uses(step)} | {
            axis.launch.site.module
        }
        found = [
            each
            for module in sorted(modules, key=lambda m: m.path)
            for each in self.calls.launches_in(module)
        ]
        own = axis.launch
        return [
            own if each is own.read_as else each
            for each in found
            if each is own or each.site.node is not own.site.node or not self._has_another_rank(each)
        ]

    def _has_another_rank(self, launch: Launch) -> bool:
        """JAX would refuse such a call, so something keeps this caller from it, such as a test of `ndim`."""
        return any(
            each.dimensions and each.infer().rank not in (None, len(each.dimensions))
            for each in launch.operands
        )

    def _sized_by(self, launch: Launch) -> dict[ast.AST, set[frozenset[int]]]:
        """Each expression that sizes one of a call's blocks, with the grid axes that move those blocks."""
        if launch not in self._nodes:
            table = self._nodes[launch] = {}
            for block in launch.blocks:
                points = [point for point in self.origins.trail(block.dimension.site) if not point.path]
                for point in filter(None, [block.dimension.holder, *points]):
                    table.setdefault(point.node, set()).add(block.dimension.motion.axes)
        return self._nodes[launch]

    def _group(self, axis: Axis, launches: list[Launch], whole_trails: bool) -> list[Axis]:
        """The resizable axes that share an expression with one: any on its trails, or one in its specs."""
        group, seen = [axis], set[ast.AST]()
        for member in group:
            trails = (self.origins.trail(site)[: None if whole_trails else 1] for site in member.sites)
            nodes = {point.node for trail in trails for point in trail} - seen
            seen |= nodes
            for launch in launches if nodes else ():
                table = self._sized_by(launch)
                indices = {i for node in nodes for axes in table.get(node, ()) for i in axes}
                if self._is_sized_inside(member) and self._kernel_of(launch) == self._kernel_of(
                    member.launch
                ):
                    indices |= (
                        {member.index} if blocks_on(launch, member.index) else set()
                    )  # a size in the kernel ties its calls together
                for index in sorted(indices):
                    with suppress(Declined):
                        other = self.axis(launch, index)
                        group += [other] * (
                            other not in group and (other.size == axis.size or not whole_trails)
                        )
        return group

    def _is_sized_inside(self, axis: Axis) -> bool:
        specified = {self.origins.origin(block.dimension.site).node for block in axis.blocks}
        return any(self.origins.origin(site).node not in specified for site in axis.behaviour.sites)

    def _kernel_of(self, launch: Launch) -> list[ast.AST]:
        found = wrapped_functions(self.origins.analysis, launch.kernel.function) if launch.kernel else []
        return [function.node for function in found]

    def _plan(
        self,
        axes: list[Axis],
        launches: list[Launch],
        fault: Fault,
        row: ast.AST | None = None,
        is_rounding: bool = False,
    ) -> Resize:
        members = {(axis.launch, frozenset([axis.index])) for axis in axes}
        foreign = {
            node
            for launch in launches
            for node, users in self._sized_by(launch).items()
            if any((launch, user) not in members for user in users)
        }
        is_rounding |= not row and any(axis.size.value is None or axis.size != axes[0].size for axis in axes)
        size = self._multiple(axes, fault) if is_rounding else self.size_for(axes, fault)
        change, accumulates = (
            None if is_rounding else (fault.size, size),
            any(a.behaviour.sees_padding for a in axes),
        )

        def is_free(point: Source) -> bool:
            return point.node not in foreign and (not is_rounding or self._is_roundable(point, axes[0]))

        def with_grids(grids: list[GridChange]) -> Resize:
            sites = [site for axis in axes for site in axis.sites] + [s for grid in grids for s in grid.sites]
            dimensions = (block.dimension for axis in axes for block in axis.blocks)
            holders = {each.site: each.holder for each in dimensions if each.holder}
            points = self._ownership.points(sites, is_free, holders, row, change, trusts_callers=accumulates)
            if any(self._may_add_the_tail(axis, points) for axis in axes):
                raise Declined(*_UNMASKED)
            risks = [axis.risk for axis in axes] + list(self._risks(axes, grids, launches, fault, size))
            return Resize(
                axes, fault.size, size, is_rounding, row, points, grids, next(filter(None, risks), None)
            )

        try:
            return with_grids([padding_change(self.arrays, axis) for axis in axes])
        except Declined:
            if any(axis.needs_padding for axis in axes):
                raise
        return with_grids(grid_changes(self.arrays, self._ownership, axes))

    def _may_add_the_tail(self, axis: Axis, points: dict[Source, Source]) -> bool:
        """Whether code that keeps the old size may deal with what is left after the last whole block."""
        is_open = axis.behaviour.sees_padding and axis.extent.value is None
        if not is_open or tests_the_remainder(self.arrays, axis.launch, axis.blocks):
            return False
        module, edited = axis.launch.site.module, {point.node for point in points.values()}
        nodes = ast.walk(function_of(module, axis.launch.site.node) or module.tree)
        return not all(isinstance(node, ast.Constant) for node in edited) or any(
            isinstance(node, ast.Constant) and node.value == axis.size.value and node not in edited
            for node in nodes
        )

    def _is_roundable(self, point: Source, axis: Axis) -> bool:
        """A size that varies is rounded in the function that uses it, and after any conversion."""
        site = axis.launch.site
        scopes: list[ast.AST] = [site.module.tree] if function_of(site.module, site.node) is None else []
        scopes += [node for node in site.module.ancestors(site.node) if isinstance(node, ast.FunctionDef)]
        is_inside = point.node in (site.node, *(block.dimension.site.node for block in axis.blocks)) or any(
            ancestor in scopes for ancestor in point.module.ancestors(point.node)
        )
        is_default = isinstance(point.module.parent(point.node), ast.arguments)
        return (is_inside or point in axis.sites) and not is_converted(point) and not is_default

    def _risks(
        self, axes: list[Axis], grids: list[GridChange], launches: list[Launch], fault: Fault, size: int
    ) -> Iterator[Declined]:
        """What an edited grid means for other callers of the same code."""
        edited = {grid.point.node: grid for grid in grids if grid.action != "follows"}
        members = {(axis.launch, axis.index) for axis in axes}
        for launch in launches if edited else ():
            for index, steps in enumerate(launch.grid or ()):
                shared = [edited[point.node] for point in self.origins.trail(steps) if point.node in edited]
                if not shared or (launch, index) in members:
                    continue
                if shared[0].action == "rewrite":
                    raise Declined("the grid also serves code that must keep its size", "shared-size")
                if not self._takes_a_ragged_block(launch, index):
                    yield Declined(
                        "the grid rounds up for other callers too; check that their sizes divide",
                        "grid-coverage",
                    )
        for axis in (each for each in axes if each.behaviour.sees_padding and fault.size % size):
            is_whole = size == axis.extent.value
            # A caller that chooses the size answers for its dividing the length.
            if may_meet_other_lengths(self.arrays, axis) and (is_whole or not self._is_passed_in(axis)):
                yield Declined(
                    f"the size suits the length in this project, {axis.extent.value}; "
                    "check that no caller has another",
                    "other-lengths",
                )
            is_feasible = hardware.next_size(self._demands([axis], fault, WIDEST_BITS), size) == size
            if is_whole and not is_feasible and not any(map(axis.launch.length, axis.blocks)):
                yield Declined(
                    f"check that the arrays are exactly {size} long, as the grid suggests", "other-lengths"
                )

    def _is_passed_in(self, axis: Axis) -> bool:
        frame = axis.launch.site.frame
        trail = self.origins.trail(axis.blocks[0].dimension.site)
        call = frame.site if frame else None
        return call is not None and any(call.node in point.module.ancestors(point.node) for point in trail)

    def _takes_a_ragged_block(self, launch: Launch, index: int) -> bool:
        blocks = blocks_on(launch, index)
        sizes = [(launch.length(block), block.dimension.size.value) for block in blocks]
        if any(length and size and length % size == 0 for length, size in sizes):
            return True
        with suppress(Declined):
            return not self.axis(launch, index).behaviour.sees_padding and not launch.is_aliased
        return False

    def _demands(
        self, axes: list[Axis], fault: Fault, unknown_bits: int = NARROWEST_ASSUMED_BITS
    ) -> list[Demand]:
        blocks = [(axis, block) for axis in axes for block in axis.blocks]
        if any(self.target.is_exempt(block.operand.array.element) for _, block in blocks):
            raise Declined(
                "keys and 64-bit arrays on the same grid axis follow other rules", "no-feasible-size"
            )
        return [
            self.target.demand_of(
                axis.launch, block, fault, unknown_bits, block.lengths[0].value or axis.extent.value
            )
            for axis, block in blocks
        ]

    def _multiple(self, axes: list[Axis], fault: Fault) -> int:
        if any(axis.behaviour.sees_padding for axis in axes):
            raise Declined(*_UNMASKED)
        return max(demand.multiple for demand in self._demands(axes, fault))

    def size_for(self, axes: list[Axis], fault: Fault, unknown_bits: int = NARROWEST_ASSUMED_BITS) -> int:
        demands = self._demands(axes, fault, unknown_bits)
        summing = [axis for axis in axes if axis.behaviour.sees_padding]
        # Of an unknown length, it is only known that the old size divides it.
        lengths = [fault.size if axis.extent.value is None else axis.extent.value for axis in summing]
        if not lengths:
            if size := hardware.next_size([demand._replace(length=None) for demand in demands], fault.size):
                return size
            raise Declined("no one size suits all the arrays on this grid axis", "no-feasible-size")
        if fault.row and any(length % fault.size for length in lengths):
            raise Declined(*PARTIAL)
        largest = hardware.BLOCK_BUDGET_BYTES // max(map(self._bytes_per_element, axes))
        sizes = hardware.dividing_sizes(demands, fault.size, math.gcd(*lengths), largest)
        if not all(axis.is_fixed_length for axis in summing):
            sizes = hardware.for_other_lengths(demands, fault.size, sizes, math.gcd(*lengths))
        if sizes:
            return sizes[0]
        if None in (known := {axis.extent.value for axis in summing}):
            if len(known) > 1 and unknown_bits < _NARROWEST_SUMMED_BITS:
                return self.size_for(axes, fault, _NARROWEST_SUMMED_BITS)
            raise Declined(*_UNMASKED)
        raise Declined(
            "the kernel accumulates over the blocks, no feasible size divides the length, and the whole "
            "array is too large for one block; mask by global position, or pad with a neutral value",
            "no-feasible-size",
        )

    def _bytes_per_element(self, axis: Axis) -> int:
        """How much memory the blocks take for each element along an axis."""
        total = 0
        for block in axis.blocks:
            across = [
                d.size.value or hardware.LANES for d in block.operand.dimensions if d is not block.dimension
            ]
            total += math.prod(across) * (
                self.target.bits(axis.launch, block.operand.array.element) or WIDEST_BITS
            )
        return max(1, total // 8)
