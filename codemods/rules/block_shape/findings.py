"""Which faults are worth a finding, and where each is shown."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

from jaxfix.codemods.analysis.module import Module
from jaxfix.codemods.analysis.routes import Source
from jaxfix.codemods.analysis.values import Expr
from jaxfix.codemods.checking.context import Context
from jaxfix.codemods.checking.finding import Finding
from jaxfix.codemods.checking.suppression import Suppressions
from jaxfix.codemods.editing.fix import Declined, Fix
from jaxfix.codemods.rules.block_shape import MISSPELLED, messages
from jaxfix.codemods.rules.block_shape.faults import Fault, Target, written_at
from jaxfix.codemods.rules.block_shape.filters import may_call_the_library
from jaxfix.codemods.rules.block_shape.launches import Arguments, Block, Launch, PallasCalls
from jaxfix.codemods.rules.block_shape.library import library_launches
from jaxfix.codemods.rules.block_shape.lone_specs import LoneSpec, lone_spec, rounded
from jaxfix.codemods.rules.block_shape.observations import observed_launches
from jaxfix.codemods.rules.block_shape.platforms import is_off_tpu
from jaxfix.codemods.rules.block_shape.setting_files import where_it_is_set
from jaxfix.codemods.rules.block_shape.specs import Spec, read_spec
from jaxfix.codemods.rules.block_shape.uses import is_vmap, users_of

if TYPE_CHECKING:
    from jaxfix.codemods.rules.block_shape.repair import Repairer


class Checker:
    def __init__(self, context: Context, module: Module, is_rank1: bool) -> None:
        self.context, self.module, self.is_rank1 = context, module, is_rank1
        self.calls = context.analysis.shared(PallasCalls)
        self.target = Target(context.project, context.settings)
        has_library = not is_rank1 and may_call_the_library(module.code)
        self._library = list(library_launches(self.calls, module)) if has_library else []
        self._settled: set[object] = set()  # a number gets one finding at a call, whoever the callers

    def findings(self, suspects: list[Expr]) -> list[Finding]:
        facts = self.context.analysis.facts
        users = {spec: users_of(self.context.analysis, spec) for spec in suspects}
        pairs = ((site, spec) for spec in suspects for site in users[spec].sites)
        sites = dict.fromkeys(site for site, spec in pairs if self._may_fail(site, spec))
        read = [launch for site in sites for launch in self.calls.launches(site)]
        library = [each for each in self._library if not facts.is_log or facts.within(*each.site[:2])]
        found = [(launch, *each) for launch in library + read for each in self._check(launch)]
        for launch in observed_launches(self.calls, self.module) if facts else ():
            for size, finding in self._check(launch):
                same = [e for e in found if _is_same_call(e[0], launch) and e[1] == size and not e[0].fact]
                if not any(each.fix and each.fix.grade == "safe" for *_, each in same):
                    found = [each for each in found if each not in same] + [(launch, size, finding)]
        findings = [finding for *_, finding in found]
        for spec in suspects:
            lone = lone_spec(self.calls, self.target, spec, users[spec])
            is_seen = any(
                each.fact and each.site.node in [s.node for s in users[spec].sites] for each, *_ in found
            )
            if (
                lone
                and (lone.rank == 1) == self.is_rank1
                and not is_seen
                and not self.context.is_guarded(*spec[:2])
            ):
                findings.append(self._lone(lone))
        return _distinct(findings) + (list(self._misspellings(suspects)) if findings else [])

    def _may_fail(self, site: Expr, spec: Expr) -> bool:
        """False if a spec is fine, or beyond knowing, whatever the callers pass."""
        if self.target.spares(site.module):
            return False
        match read_spec(self.calls.arrays, Source(spec), None):
            case Spec(_, (only,)) if self.target.needs_no_callers(self.calls.arrays, only.site):
                layers = (layer for _, through in self.calls.contexts(*site[:2]) for layer in through)
                return b"vmap" in site.module.code or any(is_vmap(layer.name) for layer in layers)
        return True

    def _misspellings(self, specs: list[Expr]) -> Iterator[Finding]:
        for spec in specs:
            if (name := self.context.analysis.call(spec).name) in MISSPELLED:
                yield self.context.finding(*spec[:2], messages.misspelled(name), reason="misspelled-name")

    def _check(self, launch: Launch) -> Iterator[tuple[int, Finding]]:
        """Each finding, with the size that it is about."""
        groups = self.target.faults(self.calls.arrays, launch)
        flat = [block for block in launch.blocks if self.target.spoilt_by_vmap(launch, block)]
        sizes = [f.size for group in groups for f in group] + [b.dimension.size.value or 1 for b in flat]
        if not sizes or not self._meets_a_tpu(launch, sizes) or self._is_ignored(launch, flat, groups):
            return
        if flat and (self.is_rank1 or self.context.analysis.facts.is_log):
            place = _spec_of(launch, flat[0])
            yield sizes[-1], self.context.finding(*place[:2], messages.VMAPPED, reason="vmap")
        for faults in [] if flat else groups:
            own = [fault for fault in faults if (fault.block.rank == 1) == self.is_rank1]
            numbers = {number.node for fault in own if (number := written_at(self.calls.arrays, fault))}
            keys = {(number, launch.is_tunable or launch.site.node) for number in numbers}
            is_settled = keys <= self._settled or {(number, True) for number in numbers} <= self._settled
            if own and (launch.fact or not keys or not is_settled):
                self._settled |= keys
                yield own[0].size, self._finding(launch, own[0], faults)

    def _meets_a_tpu(self, launch: Launch, sizes: list[int]) -> bool:
        site = launch.site
        if launch.fact and not launch.is_from_a_run:
            return True
        is_read = not launch.is_tunable and launch.kernel is not None
        arguments = Arguments(self.calls.arrays, site) if is_read else None
        if launch.fact and self.context.settings.tpu:  # a run on a laptop has to interpret
            return not is_off_tpu(self.calls.origins, site, minds_interpreter=False)
        return (
            (launch.is_tunable or any(self.target.minds(site.module, size) for size in sizes))
            and not (
                arguments and (arguments.is_for_gpu() or (arguments.is_interpreted() and not launch.fact))
            )
            and not is_off_tpu(self.calls.origins, site, minds_interpreter=not launch.fact)
            and not self.context.is_guarded(site.module, site.node)
        )

    def _is_ignored(self, launch: Launch, flat: list[Block], groups: list[list[Fault]]) -> bool:
        """A comment at the spec counts too, though the finding is shown at the number."""
        blocks = [*flat, *(fault.block for group in groups for fault in group)]
        module, node, _ = _spec_of(launch, blocks[0])
        return b"jaxfix:" in module.code and Suppressions(module.code).silences(
            self.context.finding(module, node, ""), "core"
        )

    @cached_property
    def _repairer(self) -> Repairer:
        from jaxfix.codemods.rules.block_shape.repair import Repairer  # few files have a fault

        return Repairer(self.context, self.calls, self.target, self._library)

    def _finding(self, launch: Launch, fault: Fault, faults: list[Fault]) -> Finding:
        error = messages.fault(self.target, launch, fault)
        spec, number = _spec_of(launch, fault.block), written_at(self.calls.arrays, fault)
        if launch.fact and not number:
            error += where_it_is_set(self.context.project, self.calls.origins, fault)
        best, *others = self._repairer.repairs(launch, faults)
        fix = best.fix
        if launch.is_from_a_run and fix and (not best.reason or best.reason == "unproved-kernel"):
            fix = fix.observed(*((f"{error} {each.message}", each.fix) for each in others if each.fix))
        place, related = spec, []
        # A rerun tells that a fault is still there by its place, which must not move with the edit.
        if number and not launch.is_from_a_run:
            if number.module is spec.module or launch.is_tunable:
                place = number.expr
                is_apart = spec.node not in (number.node, *number.module.ancestors(number.node))
                related = [(spec.module, spec.node, "the block that gets this size")] * is_apart
            else:  # people and tools look for it in the kernel's file
                error += f" The size is written at {self.context.where(number.module, number.node)}."
                related = [(number.module, number.node, "the size is written here")]
        return self.context.finding(
            *place[:2], f"{error} {best.message}", fix, related=related, reason=best.reason
        )

    def _lone(self, lone: LoneSpec) -> Finding:
        fix: Fix | None = None
        with suppress(Declined):
            fix = None if lone.is_in_a_call else rounded(self.calls, self.context.builder(), lone)
        message = messages.lone_spec(self.target, lone, is_fixed=fix is not None)
        return self.context.finding(self.module, lone.spec.node, message, fix, reason="unresolved-call")


def _spec_of(launch: Launch, block: Block) -> Expr:
    spec = block.operand.spec and block.operand.spec.origin
    return spec.expr if spec and spec.module is launch.site.module else launch.site


def _is_same_call(read: Launch, observed: Launch) -> bool:
    """The call of one of JAX's kernels is in the stack of the `pallas_call` that it leads to."""
    site, stack = read.site, observed.fact.stack if observed.fact else ()
    is_caller = read.is_tunable and any(each.path == site.module.path for each in stack)
    return is_caller or site.node is observed.site.node


def _distinct(findings: list[Finding]) -> list[Finding]:
    """A call that fails alike for several callers gets one finding."""
    return list({(each.place, each.fix and each.fix.edits): each for each in reversed(findings)}.values())
