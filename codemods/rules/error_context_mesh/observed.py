"""What a run or a log adds to the source: the calls that led to a check, and the uses that JAX refused."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator

from jaxfix.codemods.analysis import facts
from jaxfix.codemods.analysis.core import Analysis
from jaxfix.codemods.analysis.facts import ErrorCheck, Fact, Stack
from jaxfix.codemods.analysis.meshes import NO_MESH, Mesh, axes_differ, axis_types
from jaxfix.codemods.rules.error_context_mesh import events as ev
from jaxfix.codemods.rules.error_context_mesh.events import Evidence, How, MeshBlock, Place
from jaxfix.codemods.rules.error_context_mesh.mesh_blocks import Simulation
from jaxfix.codemods.rules.error_context_mesh.reasons import Fault
from jaxfix.codemods.rules.error_context_mesh.simulation import simulate
from jaxfix.codemods.rules.error_context_mesh.state import Program, Refusal

_CLASHES = ("axes", "devices", "perhaps-devices")


def refusals(analysis: Analysis) -> list[tuple[Fact, ErrorCheck]]:
    return [(fact, check) for fact, check in analysis.facts.of(ErrorCheck) if check.refusal]


def evidence(analysis: Analysis) -> Evidence:
    def statements(stack: Stack) -> Iterator[Place]:
        for site in stack:
            module = analysis.project.module(site.path)
            if module and site.function != "<lambda>" and (statement := module.statement_at(site.line)):
                yield Place(module, statement)

    found = Evidence({}, {}, set())
    for fact, check in analysis.facts.of(ErrorCheck):
        path = list(statements(fact.stack))
        found.callers.update(dict.fromkeys(path))
        if path and (check.refusal in _CLASHES or (check.action == "set" and not check.refusal)):
            found.checks[path[-1]] = check.refusal != "perhaps-devices"
        found.entries.update(place.node for place in statements(check.mesh_set))
    return found


def is_in(stack: Stack, place: Place, last: ast.AST | None = None) -> bool:
    lines = range(place.line, getattr(last or place.node, "end_lineno", 0) + 1)
    return any(site.path == place.module.path and site.line in lines for site in stack)


def is_within(stack: Stack, place: Place) -> bool:
    """Whether a stack runs through the statement of a place, or the block that this opens."""
    return is_in(stack, place, place.module.statement(place.node))


def is_on_the_path(stack: Stack, block: MeshBlock) -> bool:
    return is_in(stack, Place(block.module, block.statements[0]), block.statements[-1])


def with_refusal(runs: list[Simulation], stack: Stack, check: ErrorCheck) -> list[Simulation]:
    """The runs, with the failure made certain in those that can lead to it."""
    usages = [entry for run in runs for entry in run.outcome.usage.items()]
    failed = [(block, use) for block, usage in usages for use in usage.uses if is_in(stack, use)]
    # The `with` inside a context manager is in no frame, and neither is code under no mesh.
    on_the_path = [block for block, _ in failed if block and is_on_the_path(stack + check.mesh_set, block)]
    blocks = frozenset(on_the_path or (block for block, _ in failed))
    state, use = _mesh(check.state, "state"), _mesh(check.predicate or check.current, "use")
    if None in blocks and NO_MESH in (use, _mesh(check.current, "")):
        blocks = frozenset([None])
    in_force = [mesh for block, usage in usages if block in blocks for mesh in usage.meshes]
    fault = _fault(check, [_mesh(check.current, "")] if check.current else in_force)
    refusal = Refusal(frozenset(use for _, use in failed), blocks, fault, state, use, check.refusal != "axes")
    runs = [
        _replayed(run, refusal, run.program._replace(refusals=(*run.program.refusals, refusal)))
        for run in runs
    ]
    if not failed or fault or any(refused_clashes(run, [refusal]) for run in runs):
        return runs
    # Code that the source does not connect with these runs has made the state.
    unseen = ev.Scope((ev.SetMesh(state), ev.Call((ev.Check(failed[0][1], ev.Array()),), How.NOT_RUN)))
    maker = _maker_of(state, check.state_made, runs) if blocks == {None} else None
    before = maker.events if maker else (unseen,)  # under no mesh, only the maker can be given a context
    return [_replayed(run, refusal, run.program._replace(events=before + run.program.events)) for run in runs]


def _mesh(seen: facts.Mesh | None, unknown: str) -> Mesh:
    if seen is None:
        return Mesh(identity=unknown)
    return Mesh(seen.names, seen.sizes, axis_types(seen.types) or None) if seen.names else NO_MESH


def _maker_of(state: Mesh, made: Stack, runs: list[Simulation]) -> Program | None:
    for run in (run for run in runs if not run.program.is_script):
        for block in run.blocks:
            meshes = run.outcome.usage[block].meshes
            if is_on_the_path(made, block) or any(axes_differ(mesh, state) is False for mesh in meshes):
                return run.program
    return None


def _fault(check: ErrorCheck, in_force: list[Mesh]) -> Fault | None:
    """A failure that lies with the predicate, so that no context would help."""
    if check.refusal in ("rank", "vmap"):
        return Fault.PREDICATE_RANK if check.refusal == "rank" else Fault.CHECK_IN_VMAP
    if check.predicate is None or check.refusal != "axes":
        return None
    predicate = _mesh(check.predicate, "")
    if "Manual" in check.predicate.types:
        return Fault.CHECK_IN_SHARD_MAP
    if NO_MESH not in in_force and all(axes_differ(mesh, predicate) for mesh in in_force):
        return Fault.PREDICATE_ELSEWHERE
    is_measured = check.current is not None and predicate.is_explicit  # a log shows neither mesh nor rank
    return Fault.PREDICATE_RANK if is_measured and check.rank != predicate.rank else None


def refused_clashes(run: Simulation, among: Iterable[Refusal]) -> dict[MeshBlock | None, Refusal]:
    """The blocks in which the run clashes as JAX did."""
    failing = {clash.second.block for clash in run.outcome.clashes}
    return {block: each for each in among for block in each.blocks & failing if _uses(run, each, block)}


def _uses(run: Simulation, refusal: Refusal, block: MeshBlock | None) -> bool:
    usage = run.outcome.usage.get(block)
    return usage is not None and not refusal.places.isdisjoint(usage.uses)


def _replayed(run: Simulation, refusal: Refusal, program: Program) -> Simulation:
    is_involved = any(_uses(run, refusal, block) for block in refusal.blocks)
    return Simulation(program, simulate(program)) if is_involved else run
