"""Chooses the sites that get a context, and proves the choice by playing the programs again with it."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from jaxfix.codemods.analysis.meshes import Mesh, axes_differ
from jaxfix.codemods.analysis.scopes import function_of
from jaxfix.codemods.rules.error_context_mesh.conflicts import Fault, conflict
from jaxfix.codemods.rules.error_context_mesh.simulation import Clash, Outcome, Program, Usage, simulate
from jaxfix.codemods.rules.error_context_mesh.steps import How, Place, Site

_MOST_KEEPERS = 6


class Run(NamedTuple):
    program: Program
    outcome: Outcome

    @property
    def sites(self) -> list[Site]:
        """The sites in which something happens."""
        found = self.outcome.usage.items()
        return [
            site for site, usage in found if site and (usage.uses or site.kind == "context with argument")
        ]

    @property
    def is_troubled(self) -> bool:
        return bool(self.outcome.clashes) or any(site.kind == "context with argument" for site in self.sites)


class Remark(NamedTuple):
    """A clause about a place, which stands in it as `{}`."""

    clause: str
    place: Place


@dataclass
class Plan:
    keeper: Mesh | None  # the mesh that stays on the default state
    wrapped: dict[Site, None] = field(default_factory=dict)
    moved: set[Site] = field(default_factory=set)
    cleared: dict[Site, None] = field(default_factory=dict)
    needs_mesh: set[Site] = field(default_factory=set)
    obstacles: list[Remark] = field(default_factory=list)
    risks: list[Remark] = field(default_factory=list)


class Planner:
    def __init__(self, runs: list[Run]) -> None:
        self.runs = runs
        self._runs_with: dict[Site, list[int]] = {}
        self.usage: dict[Site, Usage] = {}
        for index, run in enumerate(runs):
            for site in run.sites:
                self._runs_with.setdefault(site, []).append(index)
                self.usage.setdefault(site, Usage()).absorb(run.outcome.usage[site])
        self._kept: dict[str, Mesh] = {}

    def troubles(self) -> list[list[Run]]:
        """The troubled runs, grouped where they have a site in common."""
        groups: list[list[Run]] = []
        seen: set[int] = set()
        for first in (index for index, run in enumerate(self.runs) if run.is_troubled):
            members = [] if first in seen else [first]
            seen.add(first)
            for index in members:
                others = {other for site in self.runs[index].sites for other in self._runs_with[site]}
                members += [other for other in sorted(others - seen) if self.runs[other].is_troubled]
                seen |= others & set(members)
            groups += [[self.runs[index] for index in members]] if members else []
        return groups

    def best_plan(self, group: list[Run]) -> Plan:
        """Functions of one module are likely to run in one process, so their plans keep the same mesh."""
        clashes = [clash for run in group for clash in run.outcome.clashes]
        meshes = list(dict.fromkeys(visit.mesh for clash in clashes for visit in clash))[:_MOST_KEEPERS]
        path = next((site.module.path for run in group for site in run.sites), "")
        kept = self._kept.get(path)
        plans = [
            self._plan(group, keeper, is_thorough)
            for is_thorough in (True, False)
            for keeper in [*meshes, None]
        ]

        def cost(plan: Plan) -> tuple[bool, ...]:
            is_second_keeper = bool(kept and plan.keeper and not self._agree(kept, plan.keeper, group))
            return bool(plan.obstacles), not plan.obstacles and bool(plan.risks), is_second_keeper

        best = min(plans, key=cost)
        if best.keeper and not best.obstacles:
            self._kept.setdefault(path, best.keeper)
        return best

    def _plan(self, group: list[Run], keeper: Mesh | None, is_thorough: bool) -> Plan:
        """Wrap sites until the programs are clean. A thorough plan also wraps those whose mesh is unknown."""
        plan = Plan(keeper)
        sites = [site for run in group for site in run.sites]
        contexts = dict.fromkeys(site for site in sites if site.kind != "mesh")
        wanted = [site for site in contexts if site.kind == "context with argument"]
        while True:
            plan.wrapped |= dict.fromkeys(wanted)
            sharing = list(self._sharing([*plan.wrapped, *contexts], group))
            contexts |= dict.fromkeys(site for site in sharing if site.kind != "mesh")
            replays = [
                (run, simulate(run.program, plan.wrapped, plan.moved)) for run in self._affected(plan, group)
            ]
            wanted = [site for site in sharing if site.kind == "mesh"]
            wanted += self._of_same_meshes(plan, group) if is_thorough else []
            for run, outcome in replays[: len(group)]:
                open_cases = [*outcome.clashes, *(outcome.doubts if is_thorough else ())]
                wanted += filter(None, (self._to_wrap(clash, plan, run) for clash in open_cases))
            wanted = [site for site in wanted if site not in plan.wrapped]
            dropping = {context for _, outcome in replays for context in outcome.discarding}
            to_move = {site for site in dropping if site in plan.wrapped and site.next_raise} - plan.moved
            if not wanted and not to_move:
                break
            plan.moved |= to_move
        plan.cleared = dict.fromkeys(
            site for site in [*plan.wrapped, *contexts] if self._needs_clearing(site)
        )
        for index, (run, outcome) in enumerate(replays):
            self._judge_replay(plan, run.outcome, outcome, is_troubled=index < len(group))
        self._judge_sites(plan, sites)
        return plan

    def _affected(self, plan: Plan, group: list[Run]) -> list[Run]:
        indices = sorted({index for site in plan.wrapped for index in self._runs_with.get(site, ())})
        own = {id(run) for run in group}
        return [*group, *(self.runs[index] for index in indices if id(self.runs[index]) not in own)]

    def _to_wrap(self, clash: Clash, plan: Plan, run: Run) -> Site | None:
        first, second = clash
        if first.site and (first.site.kind != "mesh" or first.site in plan.wrapped):
            return second.site  # it is inside another site's context
        for site, mesh in (second, first):
            is_kept = plan.keeper is not None and self._agree(plan.keeper, mesh, [run])
            if site and site.kind == "mesh" and site not in plan.wrapped and not is_kept:
                return site
        return None

    def _agree(self, one: Mesh, other: Mesh, group: list[Run]) -> bool:
        release = group[0].program.release
        return conflict(one, other, release) is False and conflict(other, one, release) is False

    def _neighbours(self, group: list[Run]) -> list[Site]:
        """The sites that may run in one process with the group's. Another script is another process."""
        runs = [*group, *(run for run in self.runs if not run.program.is_script)]
        return list(dict.fromkeys(site for run in runs for site in run.sites))

    def _sharing(self, sources: list[Site], group: list[Run]) -> Iterator[Site]:
        """The sites that may hit a trace which one of the sources has cached."""
        cached = [source for source in sources if self.usage[source].cached]
        for site in self._neighbours(group) if cached else ():
            if any(site != source and self._share_traces(site, source) for source in cached):
                yield site

    def _share_traces(self, site: Site, other: Site) -> bool:
        a, b = self.usage[site], self.usage[other]
        if (
            site.module is not other.module
            and a.cached & b.cached == {"jax.numpy"}
            and not a.meshes.keys() & b.meshes
        ):
            return False
        return bool(a.cached & b.cached) and any(not axes_differ(m, n) for m in a.meshes for n in b.meshes)

    def _of_same_meshes(self, plan: Plan, group: list[Run]) -> list[Site]:
        """A mesh that has left the default state leaves it everywhere in its modules."""
        meshes = {mesh for site in plan.wrapped if site.kind == "mesh" for mesh in self.usage[site].meshes}
        modules = {site.module for site in plan.wrapped}
        leaving = meshes - {plan.keeper}
        nearby = (site for site in self._neighbours(group) if site.module in modules and site.kind == "mesh")
        return [site for site in nearby if leaving & self.usage[site].meshes.keys()]

    def _needs_clearing(self, site: Site) -> bool:
        usage = self.usage[site]
        if not usage.cached or _clears_already(site):
            return False
        if How.LOOPED in usage.entered or function_of(site.module, site.statements[0]):
            return True
        return any(other != site and self._share_traces(site, other) for other in self.usage)

    def _judge_replay(self, plan: Plan, before: Outcome, after: Outcome, is_troubled: bool) -> None:
        plan.needs_mesh |= after.changes_mesh
        for place, (fault, site) in after.faults.items():
            if fault is Fault.LIKELY_RANK:
                plan.risks.append(Remark(f"at {{}} {fault.value}", place))
            elif is_troubled or site in plan.wrapped or place not in before.faults:
                plan.obstacles.append(Remark("the use at {} fails in a fresh context too", place))
        for context in after.discarding:
            if context in plan.wrapped:
                plan.obstacles.append(Remark(_DISCARDS, context.place))
        for site in sorted(
            filter(None, after.unraised), key=lambda site: (site.module.path, site.place.line)
        ):
            if site not in before.unraised:
                plan.obstacles.append(Remark(_UNRAISED, site.place))
            elif is_troubled:
                plan.risks.append(
                    Remark("nothing visibly raises the errors that are set under {}", site.place)
                )
        if None in after.unraised - before.unraised:
            plan.obstacles.append(Remark(_UNRAISED, next(iter(after.usage[None].uses))))
        for clash, place in after.clashes.items():
            if is_troubled or clash not in before.clashes:
                plan.obstacles.append(Remark("no block round the use at {} can be given a context", place))
        if is_troubled:
            plan.risks += [
                Remark("the mesh in force at {} is not known", place) for place in after.doubts.values()
            ]
        for site, place in after.maybe_discarded.items():
            if site in plan.wrapped:
                plan.risks.append(Remark("the call at {} may set an error after the last raise", place))
        if not after.is_complete and plan.wrapped:
            plan.risks.append(
                Remark("there are too many paths to {} to follow all", next(iter(plan.wrapped)).place)
            )

    def _judge_sites(self, plan: Plan, sites: list[Site]) -> None:
        for site in plan.wrapped:
            if How.TRACED in self.usage[site].entered:
                plan.obstacles.insert(0, Remark(_TRACED, site.place))
            elif How.COMPILED in self.usage[site].checked:
                plan.obstacles.insert(0, Remark(_COMPILED, site.place))
        for site in sites:
            if How.COMPILED in self.usage[site].checked:
                plan.risks.append(
                    Remark("the executable under {} keeps the state it was lowered with", site.place)
                )
        plan.risks += [
            Remark(_LOOPED, site.place) for site in plan.cleared if How.LOOPED in self.usage[site].entered
        ]


def _clears_already(site: Site) -> bool:
    first = site.statements[0]
    opening = first.body[0] if site.item and isinstance(first, ast.With) else None
    if site.kind == "context":  # the author has thought of it, somewhere
        return "clear_cache" in site.module.text(function_of(site.module, first) or first)
    return isinstance(opening, ast.Expr) and "clear_caches(" in site.module.text(opening)


_DISCARDS = (
    "the block at {} can end before `raise_if_error()` is called, and a context would discard its errors. "
    "Decide where they should be raised, call `raise_if_error()` inside the block, and run jaxfix again"
)
_UNRAISED = (
    "the errors set at {} are raised under another mesh, whose context would hide them. Call "
    "`raise_if_error()` under each mesh, and run jaxfix again"
)
_TRACED = (
    "the block at {} is traced, and a context belongs in Python-level code. Enter the mesh round the call"
)
_COMPILED = (
    "the block at {} makes or runs an executable from `.lower().compile()`, which keeps the state it was "
    "lowered with. Lower, compile and run it inside one `error_checking_context()`"
)
_LOOPED = (
    "a loop enters the block at {} again, so everything recompiles on every pass; where you can, enter the "
    "context once, outside the loop"
)
