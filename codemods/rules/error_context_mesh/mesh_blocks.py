"""The programs as they are written, indexed by what ties their blocks together."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from typing import NamedTuple

from jaxfix.codemods.analysis.meshes import Mesh, axes_differ
from jaxfix.codemods.analysis.module import Module
from jaxfix.codemods.rules.error_context_mesh.events import MeshBlock
from jaxfix.codemods.rules.error_context_mesh.state import UNSEEN, Outcome, Program, Usage


class Simulation(NamedTuple):
    program: Program
    outcome: Outcome

    @property
    def blocks(self) -> list[MeshBlock]:
        """The contexts, and the other blocks in which something happens."""
        return [
            block
            for block, usage in self.outcome.usage.items()
            if block and (usage.uses or block.kind != "mesh")
        ]

    @property
    def given_arguments(self) -> list[MeshBlock]:
        return [block for block in self.blocks if block.kind == "context with argument"]

    @property
    def is_troubled(self) -> bool:
        return bool(self.outcome.clashes or self.given_arguments)


class BlockIndex:
    def __init__(self, runs: list[Simulation]) -> None:
        self.runs = runs
        self.usage: dict[MeshBlock, Usage] = {}
        self.blockless = Usage()  # of the functions: what runs under no mesh, or under one that an import set
        self._runs_with: dict[MeshBlock, list[int]] = {}
        self._in_functions: set[MeshBlock] = set()
        for index, run in enumerate(runs):
            for block in run.blocks:
                self._runs_with.setdefault(block, []).append(index)
                self.usage.setdefault(block, Usage()).absorb(run.outcome.usage[block])
            if not run.program.is_script:
                self._in_functions.update(run.blocks)
                self.blockless.absorb(run.outcome.usage.get(None, Usage()))
        self._by_check: dict[Hashable, list[MeshBlock]] = {}
        self._by_mesh: dict[tuple[Module, Mesh], list[MeshBlock]] = {}
        for block, usage in self.usage.items():
            for check in usage.cached:
                self._by_check.setdefault(check, []).append(block)
            for mesh in usage.meshes:
                self._by_mesh.setdefault((block.module, mesh), []).append(block)

    def troubles(self) -> Iterator[list[Simulation]]:
        """The runs that fail, grouped where they have a block or a cached check in common."""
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

    def _ties(self, run: Simulation) -> set[Hashable]:
        blocks = [] if run.program.is_script else run.blocks
        cached = ((check, block.module) for block in blocks for check in self.usage[block].cached)
        return {*run.blocks, *(tie if tie[0] == UNSEEN else tie[0] for tie in cached)}

    def is_troubled(self, block: MeshBlock) -> bool:
        return any(self.runs[index].is_troubled for index in self._runs_with[block])

    def runs_with(self, blocks: dict[MeshBlock, None]) -> list[Simulation]:
        indices = {index for block in blocks for index in self._runs_with.get(block, ())}
        return [self.runs[index] for index in sorted(indices)]

    def may_run_with(self, block: MeshBlock, blocks: dict[MeshBlock, None]) -> bool:
        """Any function may run in one process with them. Another script is another process."""
        return block in blocks or block in self._in_functions

    def sharing(self, sources: dict[MeshBlock, Usage]) -> list[MeshBlock]:
        """The blocks that may hit a trace which another one, among the sources, has cached."""
        cachers: dict[tuple[Hashable, Mesh], list[MeshBlock]] = {}
        for source, usage in sources.items():
            for key in ((check, mesh) for check in usage.cached for mesh in (*usage.meshes, *usage.others)):
                cachers.setdefault(key, []).append(source)
        found = {
            block
            for (check, mesh), others in cachers.items()
            for block in self._by_check.get(check, ())
            if others != [block] and self._may_hit(block, check, mesh, others)
        }
        return sorted(found, key=lambda block: block.place.order)

    def _may_hit(self, block: MeshBlock, check: Hashable, mesh: Mesh, cachers: list[MeshBlock]) -> bool:
        meshes = self.usage[block].meshes
        if check == UNSEEN and all(other.module is not block.module for other in cachers):
            return mesh in meshes  # this could be any check, so a far block needs more evidence
        return any(not axes_differ(mesh, other) for other in (*meshes, *self.usage[block].others))

    def of_mesh(self, module: Module, mesh: Mesh) -> list[MeshBlock]:
        return self._by_mesh.get((module, mesh), [])
