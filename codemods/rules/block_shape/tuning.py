"""Changing the number alone, for a kernel that cannot be read well enough to resize it.

That is right for a size that JAX documents as a tuning parameter. For any other, a run has to prove it.
"""

from __future__ import annotations

import ast
import math
from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

from jaxfix.codemods.analysis.routes import Source
from jaxfix.codemods.analysis.values import Expr, Function
from jaxfix.codemods.editing.fix import Declined
from jaxfix.codemods.rules.block_shape import hardware
from jaxfix.codemods.rules.block_shape.faults import Fault, Target, written_at
from jaxfix.codemods.rules.block_shape.hardware import NARROWEST_ASSUMED_BITS
from jaxfix.codemods.rules.block_shape.inflow import Inflow
from jaxfix.codemods.rules.block_shape.launches import Block, Launch, PallasCalls
from jaxfix.codemods.rules.block_shape.ownership import Ownership, reads_a_parameter

_NESTING = 4  # of tables and calls, in which the number that a run saw is looked for


class Change(NamedTuple):
    places: tuple[Expr, ...]
    old: int
    new: int
    is_rounding: bool = False  # `new` is then what the size is rounded up to a multiple of


class Tuner:
    def __init__(self, calls: PallasCalls, target: Target, peers: Sequence[Launch] = ()) -> None:
        """`peers` are the other calls of JAX's kernels, which may take the same numbers."""
        self.arrays, self.target, self.peers = calls.arrays, target, peers

    def sizes(self, launch: Launch, fault: Fault, unknown_bits: int = NARROWEST_ASSUMED_BITS) -> list[int]:
        """Those that every block of this size would take, the likeliest to keep the kernel right first."""
        blocks = self._sharing(launch, fault)
        demands = [
            self.target.demand_of(each, block, fault, unknown_bits, each.length(block))
            for each, block in blocks
        ]
        dividing = [
            each.length(block)
            for each, block in blocks
            if (
                block.dimension.must_divide if each.is_tunable else not (each.length(block) or 1) % fault.size
            )
        ]
        lengths = [length or hardware.common_multiple(demands, fault.size) for length in dividing]
        whole = math.gcd(*lengths)
        divisors = hardware.dividing_sizes(demands, fault.size, whole, hardware.BLOCK_BUDGET_BYTES // 4)
        divisors = hardware.for_other_lengths(demands, fault.size, divisors, whole)
        if launch.fact and not all(demand._replace(length=None).allows(whole) for demand in demands):
            divisors = [each for each in divisors if each != whole]  # the next run may have another length
        nearest = hardware.next_size([demand._replace(length=None) for demand in demands], fault.size)
        if launch.is_tunable:  # these refuse a block that is longer than its array
            multiple = max(demand.multiple for demand in demands)
            surely_fitting = fault.size // multiple * multiple
            limits = list(filter(None, (each.length(block) or surely_fitting for each, block in blocks)))
            return divisors[:1] if lengths else [min([nearest, *limits])] if nearest else []
        return list(dict.fromkeys([*divisors[:1], *filter(None, [nearest]), *divisors[1:2]]))

    def _sharing(self, launch: Launch, fault: Fault) -> list[tuple[Launch, Block]]:
        number = written_at(self.arrays, fault)
        if not (launch.is_tunable and number):
            return [(launch, b) for b in launch.blocks if b.dimension.size == fault.block.dimension.size]
        return [
            (each, block)
            for each in dict.fromkeys([launch, *self.peers])
            for block in each.blocks
            if block.dimension.motion.axes
            and (own := written_at(self.arrays, fault._replace(block=block, row=number.node)))
            and own.node is number.node
        ]

    def documented(self, launch: Launch, fault: Fault) -> tuple[Change, Declined | None]:
        """For one of JAX's kernels. Also gives the reason why the change is unsafe, if it is."""
        blocks, sizes = self._sharing(launch, fault), self.sizes(launch, fault)
        number = written_at(self.arrays, fault)
        if not sizes:
            raise Declined("no size that a TPU takes divides the length; pad the arrays", "no-feasible-size")
        if number is None:
            raise Declined("the size is computed, and not written as a number", "computed-size")
        sites = [block.dimension.site for _, block in blocks]
        copies = [each.kernel.function for each, _ in blocks if each.kernel]
        ownership = Ownership(self.arrays, [each.module for each in copies if isinstance(each, Function)])
        change = fault.size, sizes[0]
        points = ownership.points(sites, lambda _: True, row=number.node, change=change, trusts_callers=True)
        places = {point.node: point.expr for point in points.values()}
        unmeasured = [
            each for each, block in blocks if block.dimension.must_divide and not each.length(block)
        ]
        risk = None
        if number.node not in places and (unmeasured or any(map(reads_a_parameter, places.values()))):
            risk = Declined(
                "other code reads this number too; check that it takes the new one", "shared-size"
            )
        elif any(each.drops_a_tail for each in unmeasured):
            risk = Declined(f"check that {sizes[0]} divides the length", "other-lengths")
        is_the_number = number.node in places or (risk and risk.reason == "shared-size")
        return Change((number.expr,) if is_the_number else tuple(places.values()), *change), risk

    def guesses(self, launch: Launch, fault: Fault) -> Iterator[Change]:
        """The changes worth trying: each place where the number may be written, then rounding."""
        sizes, site = self.sizes(launch, fault), fault.block.dimension.site
        number = written_at(self.arrays, fault)
        places = [number.expr] if number else self._numbers_near(launch, fault) if launch.fact else []
        groups = [tuple(places)] * (len(places) > 1 and not launch.is_complete) + [
            (place,) for place in places
        ]
        yield from (Change(group, fault.size, size) for size, group in product(sizes, groups[:3]))
        if launch.fact and fault.block.dimension.size.value is None and (read := self._read(launch, site)):
            demands = (
                self.target.demand_of(each, b, fault, NARROWEST_ASSUMED_BITS, None)
                for each, b in self._sharing(launch, fault)
            )
            yield Change((read.expr,), fault.size, max(demand.multiple for demand in demands), True)

    def _numbers_near(self, launch: Launch, fault: Fault) -> list[Expr]:
        """Those equal to the size that may reach it, going by names. Files that were running come first."""
        running = {site.path for site in launch.fact.stack} if launch.fact else set()
        sites = {
            b.dimension.site.expr for b in launch.blocks if b.dimension.size == fault.block.dimension.size
        }
        inflow = Inflow(self.arrays.analysis, by_name_alone=True)
        found = [
            place
            for site in sites
            for depth in range(_NESTING + 1)
            for number, place in inflow.numbers(site, (None,) * depth)
            if number == fault.size
        ]
        return sorted(
            dict.fromkeys(found), key=lambda e: (e.module.path not in running, e.module.path, e.node.lineno)
        )

    def _read(self, launch: Launch, site: Source) -> Source | None:
        """Where the function that makes the call reads the size, before anything is computed from it."""
        function = launch.site.module.enclosing(launch.site.node, ast.FunctionDef)
        trail = [point for point in self.arrays.origins.trail(site)[1:] if not point.path]
        inside = [p for p in trail if isinstance(p.module.parent(p.node), ast.Assign | ast.AnnAssign)]
        return next(
            (p for p in inside[::-1] if p.module.enclosing(p.node, ast.FunctionDef) is function), None
        )
