"""`with mesh:`, its readers and `pjit` work only with one another, so they change together or not at all."""

from __future__ import annotations

import os
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from jaxfix.codemods.analysis.module import Module
from jaxfix.codemods.analysis.project import Project
from jaxfix.codemods.analysis.skim import imported_files, skim_of
from jaxfix.codemods.analysis.values import Expr
from jaxfix.codemods.checking.context import Context
from jaxfix.codemods.editing.builder import FixBuilder
from jaxfix.codemods.editing.fix import Declined
from jaxfix.codemods.upgrades.constructs import PJIT, pjit_calls
from jaxfix.codemods.upgrades.constructs.answers import Outcome, Remedy, alias_made_by, attempt, live_uses
from jaxfix.codemods.upgrades.constructs.filters import may_enter_a_mesh
from jaxfix.codemods.upgrades.constructs.mesh_commitment import mend_commitments
from jaxfix.codemods.upgrades.constructs.mesh_entries import Entry, entries_in, rewrite_entry
from jaxfix.codemods.upgrades.constructs.mesh_readers import ALL_READERS, SET_MESH, readers_in, rewrite_reader
from jaxfix.codemods.upgrades.constructs.tracing import traced_through

ADVICE = (
    "Change these at the same time: `with mesh:` to `with jax.set_mesh(mesh):` (outside any transform), "
    "thread_resources to jax.sharding.get_abstract_mesh(), and pjit to jax.jit."
)
_CAUTION = (
    "Check that no library reads thread_resources, and that the block uses no pmap, other mesh or array "
    "committed to other devices: under jax.set_mesh all its work runs on the mesh."
)


class Verdict(NamedTuple):
    """What holds for a whole family. It has no syntax tree in it, so it outlives the modules."""

    outcome: Outcome = Outcome("")
    has_entries: bool = False  # some `with mesh:` is part of it
    is_joint: bool = False  # otherwise nothing depends on the old context, and each block changes alone


class _Members(NamedTuple):
    entries: list[Entry]  # filled as they are found: the first that cannot change ends the search
    readers: list[Expr]
    pjits: list[Expr]


class _Survey:
    """The files that may take part, by top-level package."""

    def __init__(self, project: Project) -> None:
        self.files: dict[str, list[str]] = {}
        self.dependent: set[str] = set()  # those with a reader or a pjit
        for path in project.files_where(_may_take_part, among=("esh", "ESH", "pjit", "thread_resources")):
            code = project.code(path)
            depends = _may_depend(code) and not skim_of(project, path).prefixes.isdisjoint(
                (PJIT, *ALL_READERS)
            )
            if depends or may_enter_a_mesh(code):
                unit = _unit(project, path)
                self.files.setdefault(unit, []).append(path)
                self.dependent.update([unit] * depends)


def verdict_for(context: Context, module: Module) -> Verdict:
    project, unit = context.project, _unit(context.project, module.path)
    linked = project.remember((_linked_files, unit), lambda: _linked_files(project, unit))
    paths = sorted({module.path, *linked})
    return project.remember((_judge, *context.settings[:2], *paths), lambda: _judge(context, paths))


def rewrite_alone(context: Context, entry: Entry, builder: FixBuilder) -> Remedy:
    _rewrite_entry(context, builder, entry)
    return Remedy(f"The fix enters the mesh with jax.set_mesh. {_CAUTION}", SET_MESH, "work-moves-to-mesh")


def _unit(project: Project, path: str) -> str:
    """The top-level package or folder of a project that a file is in; the project for a loose file."""
    folder = os.path.dirname(path)
    inside = project.folders_above(folder) or [folder]
    root = next((f for f in inside if f in project.roots or project.is_distribution(f)), inside[-1])
    parts = [part for part in os.path.relpath(path, root).split(os.sep)[:-1] if part != "src"]
    return os.path.join(root, parts[0]) if parts and "__init__.py" not in project.listing(root) else root


def _linked_files(project: Project, unit: str) -> list[str]:
    """Those of the units tied to one: either imports the other, and either depends on the old context."""
    survey = project.remember(_Survey, lambda: _Survey(project))

    def reach(start: str) -> set[str]:
        return project.remember((_reach, start), lambda: _reach(project, survey.files.get(start, [])))

    def are_tied(one: str, other: str) -> bool:
        return not survey.dependent.isdisjoint((one, other)) and (other in reach(one) or one in reach(other))

    linked = [unit]
    for current in linked:
        linked += [other for other in survey.files if other not in linked and are_tied(current, other)]
    return [path for one in linked for path in survey.files.get(one, ())]


def _reach(project: Project, paths: list[str]) -> set[str]:
    pending, seen = list(paths), set(paths)
    for path in pending:
        found = [file for file in imported_files(project, path) if file not in seen]
        seen.update(found)
        pending += found
    return {_unit(project, path) for path in seen}


def _may_take_part(code: bytes) -> bool:
    return _may_depend(code) or may_enter_a_mesh(code)


def _may_depend(code: bytes) -> bool:
    return b"thread_resources" in code or b"pjit" in code


def _entries(context: Context, paths: list[str]) -> Iterator[Entry]:
    for module in filter(None, map(context.project.module, paths)):
        yield from entries_in(context, module)


def _dependent_pjits(context: Context, module: Module) -> Iterator[Expr]:
    for use in live_uses(context, module, [PJIT]) if b"pjit" in module.code else ():
        if not alias_made_by(use) and pjit_calls.sharding_kinds(context, use) != {"named"}:
            yield use


def _judge(context: Context, paths: list[str]) -> Verdict:
    project = context.project
    modules = [m for path in paths if _may_depend(project.code(path)) and (m := project.module(path))]
    readers = [reader for module in modules for reader in readers_in(context, module)]
    pjits = [use for module in modules for use in _dependent_pjits(context, module)]
    if not readers and not pjits:
        meshes = [entry for entry in _entries(context, paths) if entry.is_mesh]
        if not any(_transform_round(context, entry) for entry in meshes):
            return Verdict(has_entries=bool(meshes))
    members = _Members([], readers, pjits)
    outcome = attempt(context, partial(_rewrite_all, context, paths, members), ADVICE)
    return Verdict(outcome, bool(members.entries or readers), is_joint=True)


def _require_changeable(context: Context, site: Expr) -> None:
    start, end = site.module.line_starts[site.node.lineno - 1 : site.node.lineno + 1]
    if b"jaxfix: ignore" in site.module.code[start:end]:
        raise Declined(f"{context.where(site.module, site.node)} is to stay as it is", "member-ignored")


def _rewrite_all(context: Context, paths: list[str], members: _Members, builder: FixBuilder) -> Remedy:
    for entry in _entries(context, paths):
        members.entries.append(entry)
        _require_changeable(context, entry.mesh)
        _rewrite_entry(context, builder, entry)
    for site in (*members.readers, *members.pjits):
        _require_changeable(context, site)
    needs = [SET_MESH, *(rewrite_reader(context, builder, reader) for reader in members.readers)]
    for use in members.pjits:
        has_specs = "spec" in pjit_calls.sharding_kinds(context, use)
        is_inside = any(e.block in use.module.ancestors(use.node) for e in members.entries if e.block)
        pjit_calls.rewrite_pjit(
            context, builder, use, is_under_a_mesh=is_inside or (has_specs and bool(members.entries))
        )
    labels = ("`with mesh:` to jax.set_mesh", "thread_resources", "pjit to jax.jit")
    counts = (len(members.entries), len(members.readers), len(members.pjits))
    changes = ", ".join(f"{label} ({count})" for label, count in zip(labels, counts, strict=True) if count)
    outside = "" if members.entries else " Callers must then enter the mesh with jax.set_mesh."
    return Remedy(
        f"The fix changes together: {changes}.{outside} {_CAUTION}", max(needs), "work-moves-to-mesh"
    )


def _transform_round(context: Context, entry: Entry) -> str:
    return traced_through(context, entry.mesh.module, entry.mesh.node)


def _rewrite_entry(context: Context, builder: FixBuilder, entry: Entry) -> None:
    rewrite_entry(context, builder, entry)
    if transform := _transform_round(context, entry):
        where = context.where(entry.mesh.module, entry.mesh.node)
        raise Declined(
            f"{where} enters the mesh under {transform}, where jax.set_mesh raises", "under-transform"
        )
    if entry.block:
        mend_commitments(context, builder, entry.mesh.module, entry.block)
