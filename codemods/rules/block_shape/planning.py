"""Choosing the new size, the calls that take it together, and the expressions to edit."""

from __future__ import annotations

import ast
import math
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from jaxfix.codemods.analysis.arrays.formulas import is_converted
from jaxfix.codemods.analysis.calls import wrapped_functions
from jaxfix.codemods.analysis.routes import Source
from jaxfix.codemods.analysis.scopes import function_of
from jaxfix.codemods.editing.fix import Declined
from jaxfix.codemods.rules.block_shape import hardware
from jaxfix.codemods.rules.block_shape.axes import Axis, blocks_on, read_axis
from jaxfix.codemods.rules.block_shape.faults import Target
from jaxfix.codemods.rules.block_shape.grids import GridChange, grid_changes, padding_change
from jaxfix.codemods.rules.block_shape.hardware import NARROWEST_ASSUMED_BITS, WIDEST_BITS, Demand
from jaxfix.codemods.rules.block_shape.launches import Launch
from jaxfix.codemods.rules.block_shape.ownership import Ownership
from jaxfix.codemods.rules.block_shape.survey import Survey

Place = tuple[Launch, int]  # a grid axis, before it is known to be resizable


class Plan(NamedTuple):
    axes: list[Axis]
    size: int
    is_rounding: bool  # `size` is then what the old size is rounded up to a multiple of, when the code runs
    points: dict[Source, Source]
    grids: list[GridChange]
    doubt: str


class Planner:
    def __init__(self, survey: Survey, target: Target) -> None:
        self.survey, self.target, self.arrays, self.origins = survey, target, survey.arrays, survey.origins
        self._ownership = Ownership(self.origins)
        self._axes: dict[Place, Axis | Declined] = {}
        self._nodes: dict[Launch, dict[ast.AST, set[frozenset[int]]]] = {}

    def axis(self, launch: Launch, index: int) -> Axis:
        if (launch, index) not in self._axes:
            try:
                self._axes[launch, index] = read_axis(self.arrays, launch, index)
            except Declined as reason:
                self._axes[launch, index] = reason
        found = self._axes[launch, index]
        if isinstance(found, Declined):
            raise found
        return found

    def plan(self, launch: Launch, index: int) -> Plan:
        """A shared constant is edited if all its users can take the change; otherwise the least is."""
        axis = self.axis(launch, index)
        others = self._neighbours(axis)
        if axis.size.value is not None:
            with suppress(Declined):
                joint = self._plan(self._group(axis, others, whole_trails=True), others)
                if all(point.node is self.origins.origin(site).node for site, point in joint.points.items()):
                    return joint
            with suppress(Declined):
                own = self._plan([axis], others)
                if all(block.rank > 1 for block in axis.blocks) and self._overrides_a_parameter(own):
                    with suppress(Declined):  # the same size, and callers keep their say
                        return self._plan([axis], others, is_rounding=True)
                return own
        group = self._group(axis, others, whole_trails=False)
        return self._plan(group, others)

    def _overrides_a_parameter(self, plan: Plan) -> bool:
        bindings = (b for point in plan.points.values() for b in self.origins.analysis.bindings(point.expr))
        return any(binding.kind == "parameter" for binding in bindings)

    def _neighbours(self, axis: Axis) -> list[Launch]:
        """The calls in every module that reads something on the way to this size."""
        steps = {step for site in axis.sites for point in self.origins.trail(site) for step in point.route}
        modules = {use.module for step in steps for use in self._ownership.uses(step)} | {
            axis.launch.site.module
        }
        sites = (
            site for module in sorted(modules, key=lambda m: m.path) for site in self.survey.sites(module)
        )
        return [launch for site in sites for launch in self.survey.launches(site)]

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

    def _plan(self, axes: list[Axis], launches: list[Launch], is_rounding: bool = False) -> Plan:
        members = {(axis.launch, frozenset([axis.index])) for axis in axes}
        foreign = {
            node
            for launch in launches
            for node, users in self._sized_by(launch).items()
            if any((launch, user) not in members for user in users)
        }
        is_rounding |= any(axis.size.value is None or axis.size != axes[0].size for axis in axes)
        size = self._multiple(axes) if is_rounding else self.size_for(axes, NARROWEST_ASSUMED_BITS)

        def is_free(point: Source) -> bool:
            return point.node not in foreign and (not is_rounding or self._is_roundable(point, axes[0]))

        def with_grids(grids: list[GridChange]) -> Plan:
            sites = [site for axis in axes for site in axis.sites] + [s for grid in grids for s in grid.sites]
            dimensions = (block.dimension for axis in axes for block in axis.blocks)
            holders = {each.site: each.holder for each in dimensions if each.holder}
            points = self._ownership.points(sites, is_free, holders)
            doubts = [axis.doubt for axis in axes] + list(self._doubts(axes, grids, launches, size))
            return Plan(axes, size, is_rounding, points, grids, next(filter(None, doubts), ""))

        with suppress(Declined):
            return with_grids([padding_change(self.arrays, axis) for axis in axes])
        return with_grids(grid_changes(self.arrays, self._ownership, axes))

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

    def _doubts(
        self, axes: list[Axis], grids: list[GridChange], launches: list[Launch], size: int
    ) -> Iterator[str]:
        """What an edited grid means for other callers of the same code."""
        edited = {grid.point.node: grid for grid in grids if grid.action != "follows"}
        members = {(axis.launch, axis.index) for axis in axes}
        for launch in launches if edited else ():
            for index, steps in enumerate(launch.grid or ()):
                shared = [edited[point.node] for point in self.origins.trail(steps) if point.node in edited]
                if not shared or (launch, index) in members:
                    continue
                if shared[0].action == "rewrite":
                    raise Declined("the grid also serves code that must keep its size")
                if not self._takes_a_ragged_block(launch, index):
                    yield "the grid rounds up for other callers too; check that their sizes divide"
        for axis in axes:
            is_whole = axis.behaviour.sees_padding and size == axis.extent.value
            is_known = any(map(axis.launch.length, axis.blocks))
            if (
                is_whole
                and not is_known
                and hardware.next_size(self._demands([axis], WIDEST_BITS), size) != size
            ):
                yield f"check that the arrays are exactly {size} long, as the grid suggests"

    def _takes_a_ragged_block(self, launch: Launch, index: int) -> bool:
        blocks = blocks_on(launch, index)
        sizes = [(launch.length(block), block.dimension.size.value) for block in blocks]
        if any(length and size and length % size == 0 for length, size in sizes):
            return True
        with suppress(Declined):
            return not self.axis(launch, index).behaviour.sees_padding and not launch.is_aliased
        return False

    def _demands(self, axes: list[Axis], unknown_bits: int) -> list[Demand]:
        demands = []
        for axis in axes:
            for block in axis.blocks:
                if self.target.is_exempt(block.operand.array.element):
                    raise Declined("keys and 64-bit arrays on the same grid axis follow other rules")
                bits = self.target.bits(axis.launch, block.operand.array.element) or unknown_bits
                length = block.lengths[0].value or axis.extent.value
                demands.append(self.target.demand(block.rank, block.at, bits, length, of_every_chip=True))
        return demands

    def _multiple(self, axes: list[Axis]) -> int:
        if any(axis.behaviour.sees_padding for axis in axes):
            raise Declined("the kernel accumulates over the blocks, so its size must divide the length")
        demands = self._demands(axes, NARROWEST_ASSUMED_BITS)
        return max(demand.multiple for demand in demands)

    def size_for(self, axes: list[Axis], unknown_bits: int) -> int:
        demands, old = self._demands(axes, unknown_bits), axes[0].size.value or 1
        lengths = [axis.extent.value or 0 for axis in axes if axis.behaviour.sees_padding]
        if not lengths:
            size = hardware.next_size([demand._replace(length=None) for demand in demands], old)
        else:
            largest = hardware.BLOCK_BUDGET_BYTES // max(map(self._bytes_per_element, axes))
            size = hardware.dividing_size(demands, old, math.gcd(*lengths), largest)
        if size is None and lengths:
            raise Declined(
                "the kernel accumulates over the blocks, no feasible size divides the length, and the whole "
                "array is too large for one block; mask by global position, or pad with a neutral value"
            )
        if size is None:
            raise Declined("no one size suits all the arrays on this grid axis")
        return size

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
