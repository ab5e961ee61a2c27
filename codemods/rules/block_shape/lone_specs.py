"""A `BlockSpec` that no readable `pallas_call` uses."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from jaxfix.codemods.analysis.arrays.sizes import ONE
from jaxfix.codemods.analysis.module import Module
from jaxfix.codemods.analysis.routes import Source
from jaxfix.codemods.analysis.values import Expr
from jaxfix.codemods.editing.fix import Declined, Fix
from jaxfix.codemods.rules.block_shape import hardware
from jaxfix.codemods.rules.block_shape.faults import Target
from jaxfix.codemods.rules.block_shape.hardware import NARROWEST_ASSUMED_BITS, WIDEST_BITS
from jaxfix.codemods.rules.block_shape.launches import Arguments, PallasCalls
from jaxfix.codemods.rules.block_shape.ownership import Ownership
from jaxfix.codemods.rules.block_shape.specs import Dimension, read_spec
from jaxfix.codemods.rules.block_shape.uses import Users

if TYPE_CHECKING:
    from jaxfix.codemods.editing.builder import FixBuilder


class Change(NamedTuple):
    at: int
    dimension: Dimension
    size: int
    for_float32: int


class LoneSpec(NamedTuple):
    spec: Source
    rank: int
    changes: list[Change]
    is_in_a_call: bool


def lone_spec(calls: PallasCalls, target: Target, spec: Expr, users: Users) -> LoneSpec | None:
    source = Source(spec)
    read = read_spec(calls.arrays, source, None)
    dimensions = (read and read.dimensions) or ()
    changes = list(_changes(target, spec.module, dimensions))
    if not changes or users.is_pipeline or any(_settles(calls, site, spec) for site in users.sites):
        return None
    return LoneSpec(source, len(dimensions), changes, users.is_certain)


def rounded(calls: PallasCalls, builder: FixBuilder, lone: LoneSpec) -> Fix:
    if any(change.dimension.kind != "blocked" for change in lone.changes):
        raise Declined("the block is not placed by block number", "index-map")
    ownership = Ownership(calls.arrays)
    sizes = {change.dimension.site: change.size for change in lone.changes}
    for size in set(sizes.values()):
        sites = [site for site in sizes if sizes[site] == size]
        for point in ownership.points(sites, lambda _: True).values():
            builder.replace(point.module, point.node, str(size))
    return builder.build("unsafe")


def _changes(target: Target, module: Module, dimensions: tuple[Dimension, ...]) -> Iterator[Change]:
    rank, dtype = len(dimensions), target.settings.dtype
    bits = hardware.bits_of(dtype, target.settings.target) if dtype else None
    for at, dimension in enumerate(dimensions):
        size, motion = dimension.size.value, dimension.motion
        if not size or size < 0 or not motion.axes or (rank > 1 and not motion.is_identity):
            continue
        is_feasible = target.demand(rank, at, bits or WIDEST_BITS, None, of_every_chip=False).allows(size)
        if not is_feasible and target.minds(module, size):
            needed, for_float32 = (
                hardware.next_size([target.demand(rank, at, each, None, of_every_chip=True)], size) or size
                for each in (bits or NARROWEST_ASSUMED_BITS, bits or WIDEST_BITS)
            )
            yield Change(at, dimension, needed, for_float32)


def _settles(calls: PallasCalls, site: Expr, spec: Expr) -> bool:
    """Whether a call is judged with the spec, or would need no finding whatever its specs."""
    for launch in calls.launches(site):
        if launch.uses(spec):
            return True
        arguments = Arguments(calls.arrays, launch.site)
        has_one_step = launch.grid is not None and all(calls.arrays.size(each) == ONE for each in launch.grid)
        if not launch.is_complete and (has_one_step or arguments.is_interpreted() or arguments.is_for_gpu()):
            return True
    return False
