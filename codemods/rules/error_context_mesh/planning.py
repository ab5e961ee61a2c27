"""Chooses the sites that get a context, by playing the programs again until they run cleanly."""

from __future__ import annotations

import ast

from jaxfix.codemods.analysis.meshes import Mesh
from jaxfix.codemods.analysis.module import last_word
from jaxfix.codemods.analysis.scopes import function_of
from jaxfix.codemods.analysis.versions import Version
from jaxfix.codemods.rules.error_context_mesh.conflicts import agree
from jaxfix.codemods.rules.error_context_mesh.simulation import simulate
from jaxfix.codemods.rules.error_context_mesh.steps import How, Site
from jaxfix.codemods.rules.error_context_mesh.survey import Run, Survey
from jaxfix.codemods.rules.error_context_mesh.verdicts import Plan, judge_replay, judge_sites
from jaxfix.codemods.rules.error_context_mesh.worlds import Changes, Clash, Outcome, Usage

_MOST_KEEPERS = 6


class Planner:
    def __init__(self, survey: Survey, release: Version) -> None:
        self.survey, self.release = survey, release
        self._kept: dict[str, Mesh] = {}

    def best_plan(self, group: list[Run]) -> Plan:
        """Try each mesh on the default state, the first one first, and then none."""
        clashes = [clash for run in group for clash in run.outcome.clashes]
        meshes = list(dict.fromkeys(visit.mesh for clash in clashes for visit in clash))[:_MOST_KEEPERS]
        path = next((site.module.path for run in group for site in run.sites), "")
        # The functions of one module are likely to run in one process, so their plans keep the same mesh.
        kept = self._kept.get(path)
        keepers = sorted([*meshes, None], key=lambda m: bool(kept and m and not agree(kept, m, self.release)))
        plans = []
        for is_thorough, keeper in ((thorough, keeper) for thorough in (True, False) for keeper in keepers):
            plans.append(_Draft(self.survey, self.release, group, keeper, is_thorough).finished())
            if not plans[-1].obstacles and not plans[-1].risks:
                break
        best = min(plans, key=lambda plan: (bool(plan.obstacles), not plan.obstacles and bool(plan.risks)))
        if best.keeper and not best.obstacles:
            self._kept.setdefault(path, best.keeper)
        return best


class _Draft:
    """A plan that grows. A thorough one also wraps the sites that are not known to need it."""

    def __init__(
        self, survey: Survey, release: Version, group: list[Run], keeper: Mesh | None, is_thorough: bool
    ) -> None:
        self.survey, self.release, self.group, self.is_thorough = survey, release, group, is_thorough
        self.plan = Plan(keeper, Changes({}, set()))
        self.sites = dict.fromkeys(site for run in group for site in run.sites)
        self.contexts = dict.fromkeys(site for site in self.sites if site.kind != "mesh")
        self.usage: dict[Site, Usage] = {}  # as the last replays show it

    def finished(self) -> Plan:
        wrapped, moved, _ = self.plan.changes
        wrapped |= dict.fromkeys(site for run in self.group for site in run.given_arguments)
        while True:
            replays = self._replay()
            sharing = self.survey.sharing({site: self._usage(site) for site in (*wrapped, *self.contexts)})
            sharing = [site for site in sharing if self.survey.may_run_with(site, self.sites)]
            self.contexts |= dict.fromkeys(site for site in sharing if site.kind != "mesh")
            wanted = self._wanted(replays, sharing)
            dropping = {site for _, outcome in replays for site in outcome.discarding}
            to_move = {site for site in dropping if site in wrapped and site.next_raise} - moved
            if not wanted and not to_move:
                break
            wrapped |= wanted
            moved |= set() if wanted else to_move
        shared = set(sharing)
        needing = (site for site in (*wrapped, *self.contexts) if self._may_be_stale(site, site in shared))
        cleared = dict.fromkeys(needing)
        self.plan.changes = Changes(wrapped, moved, cleared)
        for index, (run, outcome) in enumerate(self._replay()):
            judge_replay(self.plan, run.outcome, outcome, is_troubled=index < len(self.group))
        self.plan.clearings = [site for site in cleared if not _clears_already(site)]
        judge_sites(
            self.plan, {site: self._usage(site) for site in (*self.sites, *wrapped, *cleared)}, self.survey
        )
        return self.plan

    def _replay(self) -> list[tuple[Run, Outcome]]:
        """The group's runs, then the others that the changes touch."""
        changes = self.plan.changes
        runs = {id(run): run for run in (*self.group, *self.survey.runs_with(changes.wrapped))}
        replays = [(run, simulate(run.program, changes)) for run in runs.values()]
        self.usage = {}
        for site, usage in (entry for _, outcome in replays for entry in outcome.usage.items()):
            if site:
                self.usage.setdefault(site, Usage()).absorb(usage)
        return replays

    def _usage(self, site: Site) -> Usage:
        return self.usage.get(site) or self.survey.usage[site]

    def _wanted(self, replays: list[tuple[Run, Outcome]], sharing: list[Site]) -> dict[Site, None]:
        wrapped = self.plan.changes.wrapped
        found = [site for site in (*sharing, *self._of_leaving_meshes()) if self._usage(site).is_on_default]
        for _, outcome in replays[: len(self.group)]:
            open_cases = [*outcome.clashes, *(outcome.doubts if self.is_thorough else ())]
            found += filter(None, map(self._to_wrap, open_cases))
        wanted = dict.fromkeys(site for site in found if site.kind == "mesh" and site not in wrapped)
        # An outer site's context may serve an inner one too, so that waits for the next round.
        return {site: None for site in wanted if not self._usage(site).outer & wanted.keys()} or wanted

    def _to_wrap(self, clash: Clash) -> Site | None:
        (first, second), keeper, wrapped = clash, self.plan.keeper, self.plan.changes.wrapped
        if first.site and (first.site.kind != "mesh" or first.site in wrapped):
            return second.site  # it is inside another site's context
        leaving = (
            site for site, mesh in (second, first) if not (keeper and agree(keeper, mesh, self.release))
        )
        return next((site for site in leaving if site and site.kind == "mesh" and site not in wrapped), None)

    def _of_leaving_meshes(self) -> list[Site]:
        """A mesh that has left the default state leaves it throughout the module, or has a plan there."""
        wrapped = [site for site in self.plan.changes.wrapped if site.kind == "mesh" and self.is_thorough]
        leaving = dict.fromkeys((site.module, mesh) for site in wrapped for mesh in self._usage(site).meshes)
        found = (
            s
            for module, mesh in leaving
            if mesh != self.plan.keeper
            for s in self.survey.of_mesh(module, mesh)
        )
        nearby = (site for site in found if self.survey.may_run_with(site, self.sites))
        return [site for site in nearby if site in self.sites or not self.survey.is_troubled(site)]

    def _may_be_stale(self, site: Site, is_shared: bool) -> bool:
        """Only module-level code that runs once, with traces of its own, cannot meet an old trace."""
        usage = self._usage(site)
        is_repeated = How.LOOPED in usage.entered or function_of(site.module, site.statements[0]) is not None
        is_cell = site.module.path.endswith(".ipynb")  # which is run again at will
        return bool(usage.cached) and (is_repeated or is_shared or is_cell)


def _clears_already(site: Site) -> bool:
    first = site.statements[0]
    if site.kind == "context":  # its author has thought of it, somewhere
        return "clear_cache" in site.module.text(function_of(site.module, first) or first)
    opening = first.body[0] if site.item and isinstance(first, ast.With) else None
    call = opening.value if isinstance(opening, ast.Expr) else None
    return isinstance(call, ast.Call) and last_word(call.func) == "clear_caches"
