"""Whether a wrapping is right: what rules it out, and what makes it unsafe."""

from __future__ import annotations

from dataclasses import dataclass, field

from jaxfix.codemods.analysis.meshes import Mesh, axes_differ
from jaxfix.codemods.rules.error_context_mesh.conflicts import GUESSES
from jaxfix.codemods.rules.error_context_mesh.events import How, MeshBlock
from jaxfix.codemods.rules.error_context_mesh.mesh_blocks import BlockIndex
from jaxfix.codemods.rules.error_context_mesh.state import Changes, Outcome, Remark, Usage

_DISCARDS = (
    "the block at {} can end before `raise_if_error()` is called, and a context would discard its errors. "
    "Decide where they should be raised, call `raise_if_error()` inside the block, and run jaxfix again"
)
_UNRAISED = (
    "the errors set at {} are raised under another mesh, whose context would hide them. Call "
    "`raise_if_error()` under each mesh, and run jaxfix again"
)
_STALE = (
    "a trace that is cached inside a new context would be used at {} after that context has ended, and its "
    "errors would be lost. Run all the checks of that mesh inside one `error_checking_context()`"
)
_NO_BLOCK = (
    "no block round the use at {} can be given a context. Put `with error_checking_context():` round its "
    "checks and its raise, after the mesh is entered"
)
_TRACED = (
    "the block at {} is traced, and a context belongs in Python-level code. Enter the mesh round the call"
)
_COMPILED = (
    "the block at {} makes or runs an executable from `.lower().compile()` or a jaxpr, which keeps the state "
    "it was traced with. Make it and run it inside one `error_checking_context()`"
)
_INTERRUPTED = (
    "an exception that is caught further out can leave the block at {} before `raise_if_error()`, and the "
    "context then discards its errors"
)
_LOOPED = "a loop enters the block at {} again, so everything recompiles on every pass"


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
            risks.append(Remark(f"at {{}} {fault.value}", place))
        elif is_troubled or block in wrapped or place not in before.faults:
            obstacles.append(Remark("the use at {} fails in a fresh context too", place))
    obstacles += [Remark(_DISCARDS, block.place) for block in after.discarding if block in wrapped]
    for place in after.unraised:
        if place not in before.unraised:
            obstacles.append(Remark(_UNRAISED, place))
        elif is_troubled:
            risks.append(Remark("nothing visibly raises the errors that are set at {}", place))
    obstacles += [Remark(_STALE, place) for place in after.stale]
    left = (place for clash, place in after.clashes.items() if is_troubled or clash not in before.clashes)
    obstacles += [Remark(_NO_BLOCK, place) for place in left]
    risks += [
        Remark("the mesh in force at {} is not known", p) for p in after.undecided.values() if is_troubled
    ]
    risks += [
        Remark("the check at {} needs its caller to set a mesh", p) for p in after.assumed if is_troubled
    ]
    risks += [remark for block, remark in after.maybe_discarding.items() if block in wrapped]
    risks += [Remark(_INTERRUPTED, block.place) for block in after.interrupted if block in wrapped]
    if wrapped and not after.is_complete:
        risks.append(Remark("there are too many paths to {} to follow them all", next(iter(wrapped)).place))


def judge_blocks(wrapping: Wrapping, blocks: dict[MeshBlock, Usage], index: BlockIndex) -> None:
    for block, usage in blocks.items():
        is_wrapped = block in wrapping.changes.wrapped
        if is_wrapped and How.TRACED in usage.entered:
            wrapping.obstacles.insert(0, Remark(_TRACED, block.place))
        elif is_wrapped and How.COMPILED in usage.checked:
            wrapping.obstacles.insert(0, Remark(_COMPILED, block.place))
        elif block.kind == "context" and How.COMPILED in usage.checked:
            wrapping.risks.append(
                Remark("the executable at {} keeps the state it was lowered with", block.place)
            )
        elif is_wrapped and _share_traces(usage, index.siteless):
            wrapping.obstacles.append(Remark(_STALE, next(iter(index.siteless.uses))))
    wrapping.risks += [
        Remark(_LOOPED, block.place) for block in wrapping.clearings if How.LOOPED in blocks[block].entered
    ]


def _share_traces(one: Usage, other: Usage) -> bool:
    pairs = ((a, b) for a in one.meshes for b in other.meshes)
    return not one.cached.isdisjoint(other.cached) and any(axes_differ(*pair) is False for pair in pairs)
