"""One fix for all the bad blocks of a call. Mending only some would leave it failing."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from jaxfix.codemods.analysis.origins import PALLAS
from jaxfix.codemods.checking.context import Context
from jaxfix.codemods.editing.fix import Declined, Fix
from jaxfix.codemods.rules.block_shape import messages
from jaxfix.codemods.rules.block_shape.axes import check_movement
from jaxfix.codemods.rules.block_shape.faults import Fault, Target, written_at
from jaxfix.codemods.rules.block_shape.hardware import WIDEST_BITS
from jaxfix.codemods.rules.block_shape.launches import Launch, PallasCalls
from jaxfix.codemods.rules.block_shape.planning import Planner, Resize
from jaxfix.codemods.rules.block_shape.tensors import UNRESOLVED_KERNEL
from jaxfix.codemods.rules.block_shape.tuning import Change, Tuner
from jaxfix.codemods.rules.block_shape.writing import Writer

_MOST_TRIES = 4  # each costs a run of the user's command
_NOT_DISPROVED = (UNRESOLVED_KERNEL, "unresolved-call", "index-map")


class Repair(NamedTuple):
    message: str
    fix: Fix | None = None
    reason: str = ""


class Repairer:
    def __init__(self, context: Context, calls: PallasCalls, target: Target, peers: Sequence[Launch]) -> None:
        self.context, self.target, self.arrays = context, target, calls.arrays
        self._planner, self._tuner = Planner(calls, target), Tuner(calls, target, peers)

    def repairs(self, launch: Launch, faults: list[Fault]) -> list[Repair]:
        """The best first. Only a run can make use of the others."""
        try:
            if launch.is_tunable:
                return [self._documented(launch, faults)]
            found = [self._proved(launch, faults)]
            if launch.is_from_a_run and found[0].reason:  # a rerun can settle the doubt
                return self._guesses(launch, faults, Declined("the source leaves a doubt", "")) or found
            if launch.is_from_a_run and any(fault.row for fault in faults):  # it may only be a default
                with suppress(Declined):
                    found.append(self._proved(launch, [fault._replace(row=None) for fault in faults]))
            return found
        except Declined as why:
            advice = messages.by_hand(
                *(self._tuner.sizes(launch, faults[0], *bits) for bits in ((), (WIDEST_BITS,)))
            )
            is_worth_trying = (
                why.reason != "stationary-block"
                and all(fault.block.dimension.kind == "blocked" for fault in faults)
                if launch.is_from_a_run
                else why.reason in _NOT_DISPROVED and all(map(self._is_a_setting, faults))
            )
            guesses = self._guesses(launch, faults, why) if is_worth_trying else []
            return guesses or [Repair(f"Not fixed: {why}. {advice}", reason=why.reason)]

    def _proved(self, launch: Launch, faults: list[Fault]) -> Repair:
        plans: list[Resize] = []
        for fault in faults:
            axes = fault.block.dimension.motion.axes
            if not axes:
                raise Declined(
                    "the block stays on one part of the array, and another size would be another part",
                    "stationary-block",
                )
            check_movement(fault.block.dimension)
            done = (axis for plan in plans for axis in plan.axes if plan.is_rounding or plan.row is fault.row)
            if not any(axis.launch is launch and axis.index in axes for axis in done):
                plans.append(self._planner.plan(launch, min(axes), fault))
        builder = self.context.builder()
        writer = Writer(self.arrays, builder)
        for plan in plans:
            writer.write(plan)
        writer.finish()
        remedy = messages.remedy(plans, writer.spared)
        with suppress(Declined):
            if not plans[0].is_rounding:
                for_float32 = self._planner.size_for(plans[0].axes, faults[0], WIDEST_BITS)
                remedy += messages.unknown_dtype(plans[0].size, for_float32)
        risk = next((plan.risk for plan in plans if plan.risk), None)
        return Repair(remedy, builder.build("unsafe" if risk else "safe"), risk.reason if risk else "")

    def _documented(self, launch: Launch, faults: list[Fault]) -> Repair:
        changes, risks = zip(*(self._tuner.documented(launch, fault) for fault in faults), strict=True)
        return self._changed(
            changes, "JAX's kernel gives the same result for any size.", next(filter(None, risks), None)
        )

    def _is_a_setting(self, fault: Fault) -> bool:
        """Whether the size is a parameter, a field or a row of a table, so that it is meant to be varied."""
        number = written_at(self.arrays, fault)
        steps = number.route if number else ()
        is_passed = any(step.binding is None or step.binding.kind == "parameter" for step in steps)
        return (
            number is not None
            and isinstance(number.node, ast.Constant)
            and (is_passed or fault.row is not None)
        )

    def _guesses(self, launch: Launch, faults: list[Fault], why: Declined) -> list[Repair]:
        distinct = {(fault.block.dimension.size, fault.row): fault for fault in faults}.values()
        options = [list(self._tuner.guesses(launch, fault)) for fault in distinct]
        risk = Declined(f"{why}; `--run` compares the results", "unproved-kernel")
        found = []
        for at in range(min(_MOST_TRIES, max(map(len, options))) if all(options) else 0):
            with suppress(Declined):
                found.append(self._changed([each[min(at, len(each) - 1)] for each in options], "", risk))
        return found

    def _changed(self, changes: Sequence[Change], why: str, risk: Declined | None) -> Repair:
        builder = self.context.builder()
        for (module, node, _), change in {p: each for each in changes for p in each.places}.items():
            text = str(change.new)
            if change.is_rounding:
                text = (
                    f"{builder.spell(module, node, f'{PALLAS}.cdiv')}({module.text(node)}, {text}) * {text}"
                )
            builder.replace(module, node, text)
        sentences = [messages.changed(self.context, change) for change in changes] + [why]
        message = " ".join(filter(None, dict.fromkeys([*sentences, f"Unsafe: {risk}." if risk else ""])))
        return Repair(message, builder.build("unsafe" if risk else "safe"), risk.reason if risk else "")
