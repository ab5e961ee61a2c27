"""Chooses the blocks that get a context, by playing the programs again until they run cleanly."""

from __future__ import annotations

import ast
from itertools import product

from jaxfix.codemods.analysis.meshes import Mesh
from jaxfix.codemods.analysis.module import last_word
from jaxfix.codemods.analysis.scopes import function_of
from jaxfix.codemods.analysis.versions import Version
from jaxfix.codemods.rules.error_context_mesh.conflicts import agree
from jaxfix.codemods.rules.error_context_mesh.events import How, MeshBlock
from jaxfix.codemods.rules.error_context_mesh.mesh_blocks import BlockIndex, Simulation
from jaxfix.codemods.rules.error_context_mesh.safety import Wrapping, judge_blocks, judge_replay
from jaxfix.codemods.rules.error_context_mesh.simulation import simulate
from jaxfix.codemods.rules.error_context_mesh.state import Changes, Clash, Outcome, Usage

_MESHES_TO_TRY = 6  # on the default state; each try plays every program again


class Wrapper:
    def __init__(self, index: BlockIndex, release: Version) -> None:
        self.index, self.release = index, release
        self._kept: dict[str, Mesh] = {}

    def best(self, group: list[Simulation]) -> Wrapping:
        """Try each mesh on the default state, the first one first, and then none."""
        clashes = [clash for run in group for clash in run.outcome.clashes]
        meshes = list(dict.fromkeys(entry.mesh for clash in clashes for entry in clash))[:_MESHES_TO_TRY]
        path = next((block.module.path for run in group for block in run.blocks), "")
        # The functions of one module are likely to run in one process, so their wrappings keep the same mesh.
        kept = self._kept.get(path)
        defaults = sorted(
            [*meshes, None], key=lambda m: bool(kept and m and not agree(kept, m, self.release))
        )
        wrappings = []
        for is_thorough, default_mesh in product((True, False), defaults):
            wrappings.append(_Attempt(self.index, self.release, group, default_mesh, is_thorough).finished())
            if not wrappings[-1].obstacles and not wrappings[-1].risks:
                break
        best = min(
            wrappings,
            key=lambda wrapping: (bool(wrapping.obstacles), not wrapping.obstacles and bool(wrapping.risks)),
        )
        if best.default_mesh and not best.obstacles:
            self._kept.setdefault(path, best.default_mesh)
        return best


class _Attempt:
    """A wrapping that grows. A thorough one also wraps the blocks that are not known to need it."""

    def __init__(
        self,
        index: BlockIndex,
        release: Version,
        group: list[Simulation],
        default_mesh: Mesh | None,
        is_thorough: bool,
    ) -> None:
        self.index, self.release, self.group, self.is_thorough = index, release, group, is_thorough
        self.wrapping = Wrapping(default_mesh, Changes({}, set()))
        self.blocks = dict.fromkeys(block for run in group for block in run.blocks)
        self.contexts = dict.fromkeys(block for block in self.blocks if block.kind != "mesh")
        self.usage: dict[MeshBlock, Usage] = {}  # as the last replays show it

    def finished(self) -> Wrapping:
        wrapped, moved, _ = self.wrapping.changes
        wrapped |= dict.fromkeys(block for run in self.group for block in run.given_arguments)
        while True:
            replays = self._replay()
            sharing = self.index.sharing({block: self._usage(block) for block in (*wrapped, *self.contexts)})
            sharing = [block for block in sharing if self.index.may_run_with(block, self.blocks)]
            self.contexts |= dict.fromkeys(block for block in sharing if block.kind != "mesh")
            wanted = self._wanted(replays, sharing)
            dropping = {block for _, outcome in replays for block in outcome.discarding}
            to_move = {
                block for block in dropping if block in wrapped and (block.next_raise or block.is_raised_next)
            } - moved
            if not wanted and not to_move:
                break
            wrapped |= wanted
            moved |= set() if wanted else to_move
        shared = set(sharing)
        needing = (
            block for block in (*wrapped, *self.contexts) if self._may_be_stale(block, block in shared)
        )
        cleared = dict.fromkeys(needing)
        self.wrapping.changes = Changes(wrapped, moved, cleared)
        for number, (run, outcome) in enumerate(self._replay()):
            judge_replay(self.wrapping, run.outcome, outcome, is_troubled=number < len(self.group))
        self.wrapping.clearings = [block for block in cleared if not _clears_already(block)]
        judge_blocks(
            self.wrapping,
            {block: self._usage(block) for block in (*self.blocks, *wrapped, *cleared)},
            self.index,
        )
        return self.wrapping

    def _replay(self) -> list[tuple[Simulation, Outcome]]:
        """The group's runs, then the others that the changes touch."""
        changes = self.wrapping.changes
        runs = {id(run): run for run in (*self.group, *self.index.runs_with(changes.wrapped))}
        replays = [(run, simulate(run.program, changes)) for run in runs.values()]
        self.usage = {}
        for block, usage in (entry for _, outcome in replays for entry in outcome.usage.items()):
            if block:
                self.usage.setdefault(block, Usage()).absorb(usage)
        return replays

    def _usage(self, block: MeshBlock) -> Usage:
        return self.usage.get(block) or self.index.usage[block]

    def _wanted(
        self, replays: list[tuple[Simulation, Outcome]], sharing: list[MeshBlock]
    ) -> dict[MeshBlock, None]:
        wrapped = self.wrapping.changes.wrapped
        found = [
            block for block in (*sharing, *self._of_leaving_meshes()) if self._usage(block).is_on_default
        ]
        for _, outcome in replays[: len(self.group)]:
            open_cases = [*outcome.clashes, *(outcome.undecided if self.is_thorough else ())]
            found += filter(None, map(self._to_wrap, open_cases))
        wanted = dict.fromkeys(block for block in found if block.kind == "mesh" and block not in wrapped)
        # An outer block's context may serve an inner one too, so that waits for the next round.
        return {block: None for block in wanted if not self._usage(block).outer & wanted.keys()} or wanted

    def _to_wrap(self, clash: Clash) -> MeshBlock | None:
        first, second = clash
        default_mesh, wrapped = self.wrapping.default_mesh, self.wrapping.changes.wrapped
        if first.block and (first.block.kind != "mesh" or first.block in wrapped):
            return second.block  # it is inside another block's context
        leaving = (
            block
            for block, mesh in (second, first)
            if not (default_mesh and agree(default_mesh, mesh, self.release))
        )
        return next(
            (block for block in leaving if block and block.kind == "mesh" and block not in wrapped), None
        )

    def _of_leaving_meshes(self) -> list[MeshBlock]:
        """A mesh that has left the default state leaves it throughout the module, or has a wrapping there."""
        wrapped = [
            block for block in self.wrapping.changes.wrapped if block.kind == "mesh" and self.is_thorough
        ]
        leaving = dict.fromkeys(
            (block.module, mesh) for block in wrapped for mesh in self._usage(block).meshes
        )
        others = (key for key in leaving if key[1] != self.wrapping.default_mesh)
        found = (block for module, mesh in others for block in self.index.of_mesh(module, mesh))
        nearby = (block for block in found if self.index.may_run_with(block, self.blocks))
        return [block for block in nearby if block in self.blocks or not self.index.is_troubled(block)]

    def _may_be_stale(self, block: MeshBlock, is_shared: bool) -> bool:
        """Only module-level code that runs once, with traces of its own, cannot meet an old trace."""
        usage = self._usage(block)
        is_repeated = (
            How.LOOPED in usage.entered or function_of(block.module, block.statements[0]) is not None
        )
        is_cell = block.module.path.endswith(".ipynb")  # which is run again at will
        return bool(usage.cached) and (is_repeated or is_shared or is_cell)


def _clears_already(block: MeshBlock) -> bool:
    first = block.statements[0]
    if block.kind == "context":  # its author has thought of it, somewhere
        return "clear_cache" in block.module.text(function_of(block.module, first) or first)
    opening = first.body[0] if block.item and isinstance(first, ast.With) else None
    call = opening.value if isinstance(opening, ast.Expr) else None
    return isinstance(call, ast.Call) and last_word(call.func) == "clear_caches"
