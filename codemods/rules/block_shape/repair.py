"""One fix for all the bad blocks of a call. Mending only some would leave it failing."""

from __future__ import annotations

from contextlib import suppress

from jaxfix.codemods.editing.builder import FixBuilder
from jaxfix.codemods.editing.fix import Declined, Fix
from jaxfix.codemods.rules.block_shape import messages
from jaxfix.codemods.rules.block_shape.faults import Fault
from jaxfix.codemods.rules.block_shape.hardware import WIDEST_BITS
from jaxfix.codemods.rules.block_shape.launches import Launch
from jaxfix.codemods.rules.block_shape.planning import Plan, Planner
from jaxfix.codemods.rules.block_shape.writing import Writer


def repair(planner: Planner, builder: FixBuilder, launch: Launch, faults: list[Fault]) -> tuple[Fix, str]:
    """The fix, and what to say of it."""
    plans: list[Plan] = []
    for fault in faults:
        axes = fault.block.dimension.motion.axes
        if not axes:
            raise Declined("the block stays on one part of the array, and another size would be another part")
        if not any(axis.launch is launch and axis.index in axes for plan in plans for axis in plan.axes):
            plans.append(planner.plan(launch, min(axes)))
    writer = Writer(planner.arrays, builder)
    for plan in plans:
        writer.write(plan)
    writer.finish()
    remedy = messages.remedy(plans, writer.spared)
    with suppress(Declined):
        if not plans[0].is_rounding:
            remedy += messages.unknown_dtype(plans[0].size, planner.size_for(plans[0].axes, WIDEST_BITS))
    return builder.build("unsafe" if any(plan.doubt for plan in plans) else "safe"), remedy
