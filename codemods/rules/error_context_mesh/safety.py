"""Whether a wrapping is right: what rules it out, and what makes it unsafe."""

from __future__ import annotations

from dataclasses import dataclass, field

from jaxfix.codemods.analysis.meshes import Mesh, axes_differ
from jaxfix.codemods.rules.error_context_mesh.events import How, MeshBlock, Place
from jaxfix.codemods.rules.error_context_mesh.mesh_blocks import BlockIndex
from jaxfix.codemods.rules.error_context_mesh.reasons import GUESSES, Obstacle, Risk
from jaxfix.codemods.rules.error_context_mesh.state import Changes, Outcome, Remark, Usage


@dataclass
class Wrapping:
    default_mesh: Mesh | None  # the mesh that stays on the default state
    changes: Changes
    clearings: list[MeshBlock] = field(default_factory=list)  # the cleared blocks that lack the call so far
    needs_mesh: set[MeshBlock] = field(default_factory=set)
    obstacles: list[Remark] = field(default_factory=list)
    risks: list[Remark] = field(default_factory=list)


def judge_replay(wrapping: Wrapping, before: Outcome, after: Outcome, is_troubled: bool) -> None:
    """A troubled program must now run cleanly. Another must be no worse off. Neither may lose an error."""
    wrapped, obstacles, risks = wrapping.changes.wrapped, wrapping.obstacles, wrapping.risks
    wrapping.needs_mesh |= after.changes_mesh
    for place, (fault, block) in after.faults.items():
        if fault in GUESSES:
            risks.append(Remark(fault, place))
        elif is_troubled or block in wrapped or place not in before.faults:
            obstacles.append(Remark(Obstacle.FAILS_IN_CONTEXT, place))
    obstacles += [
        Remark(Obstacle.RAISE_OUTSIDE_BLOCK, block.place) for block in after.discarding if block in wrapped
    ]
    for place in after.unraised:
        if place not in before.unraised:
            obstacles.append(Remark(Obstacle.RAISED_UNDER_OTHER_MESH, place))
        elif is_troubled:
            risks.append(Remark(Risk.NEVER_RAISED, place))
    obstacles += [Remark(Obstacle.STALE_TRACE, place) for place in after.stale]
    left = (place for clash, place in after.clashes.items() if is_troubled or clash not in before.clashes)
    obstacles += [Remark(Obstacle.NO_BLOCK, place) for place in left]
    risks += [Remark(Risk.UNKNOWN_MESH, p) for p in after.undecided.values() if is_troubled]
    risks += [Remark(Risk.MESH_FROM_CALLER, p) for p in after.assumed if is_troubled]
    risks += [remark for block, remark in after.maybe_discarding.items() if block in wrapped]
    risks += [Remark(Risk.RAISE_SKIPPED, block.place) for block in after.interrupted if block in wrapped]
    if wrapped and not after.is_complete:
        risks.append(Remark(Risk.TOO_MANY_PATHS, next(iter(wrapped)).place))


def judge_blocks(wrapping: Wrapping, blocks: dict[MeshBlock, Usage], index: BlockIndex) -> None:
    for block, usage in blocks.items():
        is_wrapped = block in wrapping.changes.wrapped
        if is_wrapped and How.TRACED in usage.entered:
            wrapping.obstacles.insert(0, Remark(Obstacle.TRACED_BLOCK, block.place))
        elif is_wrapped and How.COMPILED in usage.checked:
            wrapping.obstacles.insert(0, Remark(Obstacle.COMPILED_EXECUTABLE, block.place))
        elif block.kind == "context" and How.COMPILED in usage.checked:
            wrapping.risks.append(Remark(Risk.OWN_EXECUTABLE, block.place))
        elif is_wrapped and _share_traces(usage, index.blockless):
            wrapping.obstacles.append(Remark(Obstacle.STALE_TRACE, next(iter(index.blockless.uses))))
        if is_wrapped and block.bystander:
            wrapping.risks.append(Remark(Risk.OTHER_CODE_IN_BLOCK, Place(block.module, block.bystander)))
        if block in wrapping.changes.moved and block.may_catch:
            wrapping.risks.append(Remark(Risk.UNKNOWN_MANAGER, block.place))
    wrapping.risks += [
        Remark(Risk.RECOMPILES_IN_LOOP, block.place)
        for block in wrapping.clearings
        if How.REPEATED in blocks[block].entered
    ]


def _share_traces(one: Usage, other: Usage) -> bool:
    pairs = ((a, b) for a in one.meshes for b in other.meshes)
    return not one.cached.isdisjoint(other.cached) and any(axes_differ(*pair) is False for pair in pairs)
