"""What a crash adds to the source: that a use failed, under which site, and the mesh that owned the state."""

from __future__ import annotations

import re

from jaxfix.codemods.analysis.crash import Crash
from jaxfix.codemods.analysis.meshes import NO_MESH, Devices, Mesh, axis_types
from jaxfix.codemods.rules.error_context_mesh import steps as s
from jaxfix.codemods.rules.error_context_mesh.conflicts import OTHER_DEVICES, SAME_MESH
from jaxfix.codemods.rules.error_context_mesh.planning import Run
from jaxfix.codemods.rules.error_context_mesh.simulation import Program, Witness, simulate
from jaxfix.codemods.rules.error_context_mesh.steps import How, Place, Site

_MESH = re.compile(r"\bAbstractMesh\(([^=]{0,400}?),? ?axis_types=[({]([^)}]{0,400})")
_AXIS = re.compile(r"'([^']*)': (\d{1,9})")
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


def is_on_the_path(crash: Crash, site: Site) -> bool:
    return _has_frame(crash, site.module.path, site.statements[0].lineno, site.statements[-1].end_lineno or 0)


def _has_frame(crash: Crash, path: str, first: int, last: int) -> bool:
    return any(frame.path == path and first <= frame.line <= last for frame in crash.frames)


def with_evidence(runs: list[Run], crash: Crash, state: Mesh) -> list[Run]:
    """The runs, with the logged failure made certain in those that can lead to it."""
    failed = [(site, use) for run in runs for site, usage in run.outcome.usage.items() for use in usage.uses]
    failed = [(site, use) for site, use in failed if is_logged(crash, use)]
    # The `with` inside a context manager is in no frame, and neither is code under no mesh.
    sites: set[Site | None] = {site for site, _ in failed if site and is_on_the_path(crash, site)} or {
        site for site, _ in failed
    }
    witness = Witness(frozenset(use for _, use in failed), frozenset(sites))
    replayed = [_replayed(run, run.program._replace(witness=witness)) for run in runs]
    if any(shows_clash(run) for run in replayed):
        return replayed
    return [_replayed(run, _after_unseen_use(run.program, state)) for run in replayed]


def shows_clash(run: Run) -> bool:
    witness = run.program.witness
    return any(
        clash.second.site in witness.sites and _uses(run, clash.second.site) for clash in run.outcome.clashes
    )


def _uses(run: Run, site: Site | None) -> bool:
    usage = run.outcome.usage.get(site)
    return usage is not None and not run.program.witness.places.isdisjoint(usage.uses)


def _replayed(run: Run, program: Program) -> Run:
    changed = run._replace(program=program)
    is_involved = any(_uses(changed, site) for site in program.witness.sites)
    return Run(program, simulate(program)) if is_involved else run


def _after_unseen_use(program: Program, state: Mesh) -> Program:
    """Code that the source does not connect with this program has already made the state."""
    place = next(iter(program.witness.places), None)
    if place is None:
        return program
    unseen = s.Scope((s.SetMesh(state), s.Call((s.Check(place, s.Array()),), How.NOT_RUN)))
    return program._replace(steps=(unseen, *program.steps))
