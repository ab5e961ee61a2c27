"""Judging the calls that a spec reaches, or that a log shows."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import TYPE_CHECKING

from jaxfix.codemods.analysis.calls import wrapped_functions
from jaxfix.codemods.analysis.core import Analysis
from jaxfix.codemods.analysis.module import Module, first_line
from jaxfix.codemods.analysis.values import Expr
from jaxfix.codemods.checking.context import Context
from jaxfix.codemods.checking.finding import Finding
from jaxfix.codemods.editing.fix import Declined, Fix
from jaxfix.codemods.rules.block_shape import MISSPELLED, messages
from jaxfix.codemods.rules.block_shape.crashes import observe, read_evidence
from jaxfix.codemods.rules.block_shape.faults import Fault, Target
from jaxfix.codemods.rules.block_shape.fragments import Stray, rounded, stray
from jaxfix.codemods.rules.block_shape.launches import Arguments, Block, Launch
from jaxfix.codemods.rules.block_shape.platforms import is_off_tpu
from jaxfix.codemods.rules.block_shape.survey import Survey
from jaxfix.codemods.rules.block_shape.users import users_of

if TYPE_CHECKING:
    from jaxfix.codemods.rules.block_shape.planning import Planner


class Judge:
    def __init__(self, context: Context, module: Module, is_rank1: bool) -> None:
        self.context, self.module, self.is_rank1 = context, module, is_rank1
        self.evidence = context.crash and read_evidence(context.crash)
        self.survey = Survey(context.analysis) if context.crash else _shared_survey(context.analysis)
        self.target = Target(
            context.project, context.settings, self.evidence.chunk if self.evidence else None
        )
        self._planner: Planner | None = None

    def from_source(self, suspects: list[Expr]) -> list[Finding]:
        users = {spec: users_of(self.survey, spec) for spec in suspects}
        reached = dict.fromkeys(site for each in users.values() for site in each.sites)
        sites = [site for site in reached if not self.target.spares(site.module)]
        found = [
            each for site in sites for launch in self.survey.launches(site) for each in self._judge(launch)
        ]
        for spec in suspects:
            lone = stray(self.survey, self.target, spec, users[spec])
            if (
                lone
                and (lone.rank == 1) == self.is_rank1
                and not self.context.is_guarded(spec.module, spec.node)
            ):
                found.append(self._stray(lone))
        return _distinct(found) + (list(self._misspellings(suspects)) if found else [])

    def _misspellings(self, specs: list[Expr]) -> Iterator[Finding]:
        for spec in specs:
            if (name := self.context.analysis.call(spec).name) in MISSPELLED:
                yield self.context.finding(spec.module, spec.node, messages.misspelled(name))

    def from_crash(self) -> list[Finding]:
        return _distinct([each for launch in self._logged_launches() for each in self._judge(launch)])

    def _logged_launches(self) -> list[Launch]:
        launches = [
            launch for site in self.survey.sites(self.module) for launch in self.survey.launches(site)
        ]
        shown = [each for each in launches if self._is_logged(each.site) or self._is_logged(each.application)]
        shown = shown or list(filter(self._has_logged_kernel, launches))
        if self.evidence:
            shown = [launch for launch in shown if observe(launch, self.evidence)]
        return [launch for launch in shown if self._has_logged_callers(launch)] or shown

    def _has_logged_kernel(self, launch: Launch) -> bool:
        """A call has no frame in the log if one function made it and another applied it."""
        named = self.context.crash.named if self.context.crash else ()
        kernels = wrapped_functions(self.context.analysis, launch.kernel.function) if launch.kernel else []
        return any(
            place.path == kernel.module.path and first_line(kernel.node) <= place.line <= kernel.node.lineno
            for kernel in kernels
            for place in named
        )

    def _is_logged(self, expr: Expr | None) -> bool:
        return expr is not None and self.context.is_logged(expr.module, expr.node)

    def _has_logged_callers(self, launch: Launch) -> bool:
        frame = launch.site.frame
        return frame is None or frame.site is None or self._is_logged(frame.site)

    def _judge(self, launch: Launch) -> Iterator[Finding]:
        faults = self.target.faults(self.survey.arrays, launch)
        flat = (
            [b for b in launch.blocks if b.rank == 1 and b.dimension.motion.axes] if launch.is_vmapped else []
        )
        if not (faults or flat) or not (self.context.crash or self._meets_a_tpu(launch, faults, flat)):
            return
        own = [fault for fault in faults if (fault.block.rank == 1) == self.is_rank1]
        if flat and (self.is_rank1 or self.context.crash):
            yield self._finding(launch, flat[0], messages.VMAPPED)
        elif own and not flat:
            yield self._repaired(launch, own[0], faults)

    def _meets_a_tpu(self, launch: Launch, faults: list[Fault], flat: list[Block]) -> bool:
        site, sizes = launch.site, [f.size for f in faults] + [b.dimension.size.value or 1 for b in flat]
        arguments = Arguments(self.survey.arrays, site)
        return (
            any(self.target.minds(site.module, size) for size in sizes)
            and not (arguments.is_interpreted() or arguments.is_for_gpu())
            and not is_off_tpu(self.survey.origins, site)
            and not self.context.is_guarded(site.module, site.node)
        )

    def _repaired(self, launch: Launch, fault: Fault, faults: list[Fault]) -> Finding:
        # Most files have no fault, and need not pay for loading these.
        from jaxfix.codemods.rules.block_shape.planning import Planner
        from jaxfix.codemods.rules.block_shape.repair import repair

        self._planner = self._planner or Planner(self.survey, self.target)
        error = messages.fault(self.target, launch, fault)
        try:
            fix, remedy = repair(self._planner, self.context.builder(), launch, faults)
        except Declined as reason:
            advice = messages.by_hand(self.target, launch, fault)
            return self._finding(launch, fault.block, f"{error} Not fixed: {reason}. {advice}")
        return self._finding(launch, fault.block, f"{error} {remedy}", fix)

    def _finding(self, launch: Launch, block: Block, message: str, fix: Fix | None = None) -> Finding:
        site, spec = launch.site, block.operand.spec and block.operand.spec.origin
        place = spec.expr if spec and spec.module is site.module else site
        origin = self.survey.origins.origin(block.dimension.site)
        is_elsewhere = origin.module is not place.module
        related = [(origin.module, origin.node, "the size is set here")] * is_elsewhere
        return self.context.finding(place.module, place.node, message, fix, related=related)

    def _stray(self, lone: Stray) -> Finding:
        fix = None
        if not lone.is_in_a_call:
            with suppress(Declined):
                fix = rounded(self.survey, self.context.builder(), lone)
        message = messages.stray(self.target, lone, is_fixed=fix is not None)
        return self.context.finding(self.module, lone.spec.node, message, fix)


@lru_cache(maxsize=1)
def _shared_survey(analysis: Analysis) -> Survey:
    return Survey(analysis)


def _distinct(findings: list[Finding]) -> list[Finding]:
    """A call that fails alike for several callers gets one finding."""
    return list({(each.place, each.fix and each.fix.edits): each for each in reversed(findings)}.values())
