"""The programs as they are written, indexed by what ties their sites together."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from typing import NamedTuple

from jaxfix.codemods.analysis.meshes import Mesh, axes_differ
from jaxfix.codemods.analysis.module import Module
from jaxfix.codemods.rules.error_context_mesh.steps import Site
from jaxfix.codemods.rules.error_context_mesh.worlds import UNSEEN, Outcome, Program, Usage


class Run(NamedTuple):
    program: Program
    outcome: Outcome

    @property
    def sites(self) -> list[Site]:
        """The contexts, and the other sites in which something happens."""
        return [
            site for site, usage in self.outcome.usage.items() if site and (usage.uses or site.kind != "mesh")
        ]

    @property
    def given_arguments(self) -> list[Site]:
        return [site for site in self.sites if site.kind == "context with argument"]

    @property
    def is_troubled(self) -> bool:
        return bool(self.outcome.clashes or self.given_arguments)


class Survey:
    def __init__(self, runs: list[Run]) -> None:
        self.runs = runs
        self.usage: dict[Site, Usage] = {}
        self.siteless = Usage()  # of the functions: what runs under no mesh, or under one that an import set
        self._runs_with: dict[Site, list[int]] = {}
        self._in_functions: set[Site] = set()
        for index, run in enumerate(runs):
            for site in run.sites:
                self._runs_with.setdefault(site, []).append(index)
                self.usage.setdefault(site, Usage()).absorb(run.outcome.usage[site])
            if not run.program.is_script:
                self._in_functions.update(run.sites)
                self.siteless.absorb(run.outcome.usage.get(None, Usage()))
        self._by_check: dict[Hashable, list[Site]] = {}
        self._by_mesh: dict[tuple[Module, Mesh], list[Site]] = {}
        for site, usage in self.usage.items():
            for check in usage.cached:
                self._by_check.setdefault(check, []).append(site)
            for mesh in usage.meshes:
                self._by_mesh.setdefault((site.module, mesh), []).append(site)

    def troubles(self) -> Iterator[list[Run]]:
        """The runs that fail, grouped where they have a site or a cached check in common."""
        ties = {index: self._ties(run) for index, run in enumerate(self.runs) if run.is_troubled}
        tied: dict[Hashable, list[int]] = {}
        for index, tie in ((index, tie) for index, found in ties.items() for tie in found):
            tied.setdefault(tie, []).append(index)
        waiting = set(ties)
        for first in (index for index in ties if index in waiting):
            members = [first]
            waiting.remove(first)
            for others in (tied.pop(tie, []) for index in members for tie in ties[index]):
                members += [other for other in others if other in waiting]
                waiting.difference_update(others)
            yield [self.runs[index] for index in sorted(members)]

    def _ties(self, run: Run) -> set[Hashable]:
        sites = [] if run.program.is_script else run.sites
        cached = ((check, site.module) for site in sites for check in self.usage[site].cached)
        return {*run.sites, *(tie if tie[0] == UNSEEN else tie[0] for tie in cached)}

    def is_troubled(self, site: Site) -> bool:
        return any(self.runs[index].is_troubled for index in self._runs_with[site])

    def runs_with(self, sites: dict[Site, None]) -> list[Run]:
        indices = {index for site in sites for index in self._runs_with.get(site, ())}
        return [self.runs[index] for index in sorted(indices)]

    def may_run_with(self, site: Site, sites: dict[Site, None]) -> bool:
        """Any function may run in one process with them. Another script is another process."""
        return site in sites or site in self._in_functions

    def sharing(self, sources: dict[Site, Usage]) -> list[Site]:
        """The sites that may hit a trace which another one, among the sources, has cached."""
        cachers: dict[tuple[Hashable, Mesh], list[Site]] = {}
        for source, usage in sources.items():
            for key in ((check, mesh) for check in usage.cached for mesh in usage.meshes):
                cachers.setdefault(key, []).append(source)
        found = {
            site
            for (check, mesh), others in cachers.items()
            for site in self._by_check.get(check, ())
            if others != [site] and self._may_hit(site, check, mesh, others)
        }
        return sorted(found, key=lambda site: site.place.order)

    def _may_hit(self, site: Site, check: Hashable, mesh: Mesh, cachers: list[Site]) -> bool:
        meshes = self.usage[site].meshes
        if check == UNSEEN and all(other.module is not site.module for other in cachers):
            return mesh in meshes  # this could be any check, so a far site needs more evidence
        return any(not axes_differ(mesh, other) for other in meshes)

    def of_mesh(self, module: Module, mesh: Mesh) -> list[Site]:
        return self._by_mesh.get((module, mesh), [])
