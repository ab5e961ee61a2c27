"""Statements that could become a block: those after a global `set_mesh`, and checks of a placed array."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

from jaxfix.codemods.analysis.flow import calls_in, evaluated
from jaxfix.codemods.analysis.frames import stack_of
from jaxfix.codemods.analysis.meshes import NO_MESH, Mesh
from jaxfix.codemods.analysis.reaching import means_the_same
from jaxfix.codemods.analysis.scopes import function_of
from jaxfix.codemods.analysis.values import Attribute, Expr
from jaxfix.codemods.rules.error_context_mesh import events as ev
from jaxfix.codemods.rules.error_context_mesh.events import Array, Events, Holds, MeshBlock

if TYPE_CHECKING:
    from jaxfix.codemods.rules.error_context_mesh.statements import EventReader, Here


class Row(NamedTuple):
    """Consecutive statements and their events."""

    statements: tuple[ast.stmt, ...]
    events: Events


def joined(rows: Sequence[Row]) -> Row:
    return Row(tuple(s for row in rows for s in row.statements), tuple(e for row in rows for e in row.events))


def with_new_blocks(reader: EventReader, rows: list[Row], here: Here, is_switched: bool) -> Events:
    held = [reader.contents.of(row.events) for row in rows]
    for last in reversed([index for index, holds in enumerate(held) if Holds.RAISE in holds]):
        if found := _placed_block(reader, rows[: last + 1], here):
            rows[found[0] : last + 1] = [found[1], *[Row((), ())] * (last - found[0])]
    held = [reader.contents.of(row.events) for row in rows]
    switches = [-1] * is_switched + [index for index, holds in enumerate(held) if Holds.SWITCH in holds]
    written = rows[:]
    for start, end in pairwise([*switches, len(held)]):
        stop = end + _restores(reader, rows[end:])
        if uses := [index for index in range(start + 1, stop) if Holds.USE in held[index]]:
            statements, events = joined(rows[uses[0] : uses[-1] + 1])
            calls = calls_in(*written[start].statements) if start >= 0 else []
            others = reader.managers.other_meshes(here.expr(calls[-1])) if calls else ()
            block = ev.InBlock(MeshBlock(here.module, statements), events, others=others)
            rows[uses[0] : uses[-1] + 1] = [Row(statements, (block,)), *[Row((), ())] * (uses[-1] - uses[0])]
    return joined(rows).events


def _restores(reader: EventReader, rows: list[Row]) -> bool:
    """Whether the first is a `try` that sets a mesh only in its `finally`, and so runs under the old one."""
    match rows[0].events if rows else ():
        case [ev.Finally(body, final), *_]:
            return Holds.SWITCH not in reader.contents.of(body) and Holds.USE not in reader.contents.of(final)
    return False


def _placed_block(reader: EventReader, rows: list[Row], here: Here) -> tuple[int, Row] | None:
    """From the first check that the last row raises, if all are of arrays on one mesh; and its index."""
    first, predicates = len(rows), list[Array]()
    for index in reversed(range(len(rows))):
        holds = reader.contents.of(rows[index].events)
        if Holds.MESH in holds or (Holds.RAISE in holds and index < len(rows) - 1):
            break
        if checked := reader.contents.predicates(rows[index].events):
            first, predicates = index, [*checked, *predicates]
    home = predicates[0].home if predicates else None
    if not home or home is NO_MESH or any(each.home not in (home, None) for each in predicates):
        return None
    # What computes a predicate under another mesh fails there, so it has to come along.
    for made in (made for each in predicates for made in each.misplaced):
        outer = set(made.module.ancestors(made.node))
        start = next((i for i, row in enumerate(rows) if outer.intersection(row.statements)), None)
        if start is None and not _is_inside(made, rows[first:]):
            return None
        first = first if start is None else min(first, start)
    statements, events = joined(rows[first:])
    if Holds.MESH in reader.contents.of(events):
        return None
    mesh = next(_spellings(reader, predicates[0], statements[0], here), "")
    others = (
        row.statements[0] for row in rows[first:] if row.statements and not _suits(reader, row, home, here)
    )
    block = MeshBlock(here.module, statements, enters=mesh, bystander=next(others, None))
    return (first, Row(statements, (ev.InBlock(block, events, home),))) if mesh else None


def _is_inside(expr: Expr, rows: list[Row]) -> bool:
    """Whether it runs in a function that the rows call."""
    statements = set(joined(rows).statements)
    return any(statements.intersection(site.module.ancestors(site.node)) for site in stack_of(expr))


def _spellings(reader: EventReader, predicate: Array, at: ast.stmt, here: Here) -> Iterator[str]:
    """Ways to name the predicate's mesh before a statement. If a caller places it, the block goes there."""
    mesh, known = predicate.placed_by, reader.calls.predicates
    there = next((here.expr(node) for node in ast.walk(at) if isinstance(node, ast.expr)), None)
    if mesh is None or there is None or known.mesh_at(there) == predicate.home:
        return
    callers = {function_of(*site[:2]) for site in stack_of(there)} - {function_of(here.module, at)}
    if function_of(*(predicate.placed_at or mesh)[:2]) in callers:
        return
    written = [] if function_of(*mesh[:2]) in callers else [mesh]  # other callers have other meshes
    read = [here.expr(node) for node in evaluated(at) if isinstance(node, ast.Name | ast.Attribute)]
    names = [each for each in (*written, *read) if _is_dotted(each.node) and each.module is here.module]
    for name in (each for each in names if means_the_same(each, at)):
        if name is mesh or known.only_mesh(name) == predicate.home:
            yield name.text
        elif known.only_mesh(Attribute(reader.analysis.value(name), "mesh")) == predicate.home:
            yield f"{name.text}.mesh"
        elif known.of(name).home == predicate.home:
            yield f"{name.text}.sharding.mesh"


def _is_dotted(node: ast.expr) -> bool:
    return all(isinstance(each, ast.Name | ast.Attribute | ast.Load) for each in ast.walk(node))


def _suits(reader: EventReader, row: Row, home: Mesh, here: Here) -> bool:
    """Whether a statement visibly means the same under the mesh."""
    match row.statements[0]:
        case _ if reader.contents.of(row.events) & Holds.USE:
            return True
        case ast.Assign(_, value) | ast.AnnAssign(_, _, ast.expr() as value):
            return (
                isinstance(value, ast.Constant) or reader.calls.predicates.of(here.expr(value)).home == home
            )
        case ast.Expr(ast.Call() as call):
            return all(reader.skipped_raises.is_idle(here.expr(each)) for each in calls_in(call))
    return False
