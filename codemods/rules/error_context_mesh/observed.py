"""What a crash adds to the source: that a use failed, in which block, and the mesh of the state."""

from __future__ import annotations

import re

from jaxfix.codemods.analysis.crash import Crash
from jaxfix.codemods.analysis.meshes import NO_MESH, Devices, Mesh, axes_differ, axis_types
from jaxfix.codemods.analysis.project import Project
from jaxfix.codemods.analysis.scopes import function_of
from jaxfix.codemods.analysis.values import Function
from jaxfix.codemods.rules.error_context_mesh import events as ev
from jaxfix.codemods.rules.error_context_mesh.conflicts import OTHER_DEVICES, SAME_MESH, Fault
from jaxfix.codemods.rules.error_context_mesh.events import CallPath, How, MeshBlock, Place
from jaxfix.codemods.rules.error_context_mesh.mesh_blocks import Simulation
from jaxfix.codemods.rules.error_context_mesh.simulation import simulate
from jaxfix.codemods.rules.error_context_mesh.state import Failure, Program

_MESH = re.compile(r"\bAbstractMesh\(([^=]{0,400}?),? ?axis_types=[({]([^)}]{0,400})")
_AXIS = re.compile(r"'([^']*)': (\d{1,9})")
_UNNAMED = "ARG_SHARDING"  # how JAX names what a jitted function closes over, such as the state
_TYPE = re.compile(r"Auto|Explicit|Manual")


def logged_meshes(message: str) -> tuple[Mesh, Mesh] | None:
    """The mesh of the state and that of the use, if the message is about those."""
    found = [_mesh(axes, types) for axes, types in _MESH.findall(message)]
    if SAME_MESH in message and len(found) == 2:
        return found[0], found[1]
    if "should match the aval mesh" in message and len(found) == 2:
        return found[1], found[0]
    if OTHER_DEVICES in message and "uint32[]" in message:
        return NO_MESH, Mesh(identity="use")
    if any(words in message for words in (SAME_MESH, "should match the aval mesh", OTHER_DEVICES)):
        return Mesh(identity="state"), Mesh(identity="use")
    return None


def _mesh(axes: str, types: str) -> Mesh:
    pairs = _AXIS.findall(axes)
    if not pairs:
        return NO_MESH
    names, sizes = tuple(name for name, _ in pairs), tuple(int(size) for _, size in pairs)
    return Mesh(names, sizes, axis_types(tuple(_TYPE.findall(types))) or None, Devices())


def is_logged(crash: Crash, place: Place) -> bool:
    return _has_frame(crash, place.module.path, place.line, getattr(place.node, "end_lineno", 0))


def is_on_the_path(crash: Crash, block: MeshBlock) -> bool:
    return _has_frame(
        crash, block.module.path, block.statements[0].lineno, block.statements[-1].end_lineno or 0
    )


def _has_frame(crash: Crash, path: str, first: int, last: int) -> bool:
    return any(frame.path == path and first <= frame.line <= last for frame in crash.frames)


def call_path(project: Project, crash: Crash) -> CallPath:
    found: list[tuple[Place, Function]] = []
    caller: Place | None = None
    for frame in crash.frames:
        module = project.module(frame.path)
        statement = module.statement_at(frame.line) if module else None
        if module and statement and frame.function != "<lambda>":
            if caller and (function := function_of(module, statement)):
                found.append((caller, Function(module, function)))
            caller = Place(module, statement)
    failed = caller if logged_meshes(crash.message) else None
    return CallPath(tuple(found), failed, _UNNAMED not in crash.message)


def with_evidence(runs: list[Simulation], crash: Crash) -> list[Simulation]:
    """The runs, with the logged failure made certain in those that can lead to it."""
    usages = [entry for run in runs for entry in run.outcome.usage.items()]
    failed = [(block, use) for block, usage in usages for use in usage.uses if is_logged(crash, use)]
    # The `with` inside a context manager is in no frame, and neither is code under no mesh.
    on_the_path: set[MeshBlock | None] = {
        block for block, _ in failed if block and is_on_the_path(crash, block)
    }
    blocks = frozenset(on_the_path or (block for block, _ in failed))
    meshes = logged_meshes(crash.message)
    if meshes and meshes[1] is NO_MESH and None in blocks:
        blocks = frozenset([None])
    in_force = [mesh for block, usage in usages if block in blocks for mesh in usage.meshes]
    fault = _logged_fault(crash.message, in_force)
    if not failed or not (fault or meshes):
        return runs
    failure = Failure(frozenset(use for _, use in failed), blocks, fault)
    replayed = [_replayed(run, run.program._replace(failure=failure)) for run in runs]
    if fault or not meshes or any(map(shows_clash, replayed)):
        return replayed
    if blocks == {None} and (maker := _maker_of(meshes[0], runs)):  # only its block can be given a context
        return [
            _replayed(run, run.program._replace(events=maker.events + run.program.events)) for run in replayed
        ]
    return [_replayed(run, _after_unseen_use(run.program, meshes[0], failed[0][1])) for run in replayed]


def _maker_of(state: Mesh, runs: list[Simulation]) -> Program | None:
    """A function that uses the state under the mesh which the log names as its owner."""
    for run in runs:
        meshes = (mesh for block in run.blocks for mesh in run.outcome.usage[block].meshes)
        if not run.program.is_script and any(axes_differ(mesh, state) is False for mesh in meshes):
            return run.program
    return None


def _logged_fault(message: str, in_force: list[Mesh]) -> Fault | None:
    """A failure that the message shows to lie with the predicate, so that no context would help."""
    if "applied to the function 'any'" in message:
        return Fault.RANK
    if "with vmapped value" in message:
        return Fault.VMAP
    _, predicate = (logged_meshes(message) if SAME_MESH in message else None) or (None, None)
    if predicate and "Manual" in (predicate.types or ()):
        return Fault.SHARD_MAP
    is_elsewhere = (
        predicate and NO_MESH not in in_force and all(axes_differ(mesh, predicate) for mesh in in_force)
    )
    return Fault.OTHER_MESH if is_elsewhere else None


def shows_clash(run: Simulation) -> bool:
    failure = run.program.failure
    return any(
        clash.second.block in failure.blocks and _uses(run, clash.second.block)
        for clash in run.outcome.clashes
    )


def _uses(run: Simulation, block: MeshBlock | None) -> bool:
    usage = run.outcome.usage.get(block)
    return usage is not None and not run.program.failure.places.isdisjoint(usage.uses)


def _replayed(run: Simulation, program: Program) -> Simulation:
    changed = run._replace(program=program)
    is_involved = any(_uses(changed, block) for block in program.failure.blocks)
    return Simulation(program, simulate(program)) if is_involved else run


def _after_unseen_use(program: Program, state: Mesh, place: Place) -> Program:
    """Code that the source does not connect with this program has already made the state."""
    unseen = ev.Scope((ev.SetMesh(state), ev.Call((ev.Check(place, ev.Array()),), How.NOT_RUN)))
    return program._replace(events=(unseen, *program.events))
