"""A `BlockSpec` that no readable `pallas_call` uses."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal, NamedTuple

from jaxfix.codemods.analysis.module import Module
from jaxfix.codemods.analysis.references import uses_of_names
from jaxfix.codemods.analysis.scopes import function_of
from jaxfix.codemods.analysis.values import Expr, Function
from jaxfix.codemods.editing.fix import Declined, Fix
from jaxfix.codemods.rules.block_shape import hardware
from jaxfix.codemods.rules.block_shape.contexts import applications, onward, readers
from jaxfix.codemods.rules.block_shape.faults import Target
from jaxfix.codemods.rules.block_shape.hardware import NARROWEST_ASSUMED_BITS, WIDEST_BITS
from jaxfix.codemods.rules.block_shape.launches import PALLAS_CALL, Arguments
from jaxfix.codemods.rules.block_shape.ownership import Ownership
from jaxfix.codemods.rules.block_shape.sizes import ONE
from jaxfix.codemods.rules.block_shape.specs import BLOCK_SPEC, Dimension, read_spec
from jaxfix.codemods.rules.block_shape.survey import Survey
from jaxfix.codemods.rules.block_shape.tracing import Traced

if TYPE_CHECKING:
    from jaxfix.codemods.editing.builder import FixBuilder

_MOST_HOPS = 64
_OTHER_USERS = ("emit_pipeline", "emit_pipeline_with_allocations", "core_map", "BufferedRef")

Fate = Literal["lost", "unreadable", "settled"]


class Stray(NamedTuple):
    """`changes` are its bad dimensions, each with the size it needs, and the size that float32 would need."""

    spec: Traced
    rank: int
    changes: list[tuple[Dimension, int, int]]
    is_in_a_call: bool


def strays(survey: Survey, target: Target, module: Module) -> Iterator[Stray]:
    for use in uses_of_names(survey.evaluator, module, [BLOCK_SPEC]):
        call = module.parent(use.node)
        if not isinstance(call, ast.Call) or call.func is not use.node:
            continue
        traced = Traced(use.at(call))
        spec = read_spec(survey.shapes, traced, None)
        dimensions = (spec and spec.dimensions) or ()
        changes = list(_changes(target, module, dimensions))
        if changes and (fate := _fate(survey, traced.expr)) != "settled":
            yield Stray(traced, len(dimensions), changes, fate == "unreadable")


def rounded(survey: Survey, builder: FixBuilder, stray: Stray) -> Fix:
    if any(dimension.kind != "blocked" for dimension, _, _ in stray.changes):
        raise Declined("the block is not placed by block number")
    ownership, sizes = (
        Ownership(survey.tracer),
        {dimension.site: size for dimension, size, _ in stray.changes},
    )
    for size in set(sizes.values()):
        sites = [site for site in sizes if sizes[site] == size]
        for point in ownership.points(sites, lambda _: True).values():
            builder.replace(point.module, point.node, str(size))
    return builder.build("unsafe")


def _changes(
    target: Target, module: Module, dimensions: tuple[Dimension, ...]
) -> Iterator[tuple[Dimension, int, int]]:
    rank, dtype = len(dimensions), target.settings.dtype
    bits = hardware.bits_of(dtype, target.settings.target) if dtype else None
    for at, dimension in enumerate(dimensions):
        size, motion = dimension.size.value, dimension.motion
        if not size or size < 0 or not motion.axes or (rank > 1 and not motion.is_identity):
            continue
        is_feasible = target.demand(rank, at, bits or WIDEST_BITS, None, of_every_chip=False).allows(size)
        if not is_feasible and target.minds(module, size):
            needed, for_float32 = (
                hardware.next_size([target.demand(rank, at, each, None, of_every_chip=True)], size) or size
                for each in (bits or NARROWEST_ASSUMED_BITS, bits or WIDEST_BITS)
            )
            yield dimension, needed, for_float32


def _fate(survey: Survey, spec: Expr) -> Fate:
    """Follow a spec to the call that takes it."""
    evaluator, pending = survey.evaluator, [spec]
    fates: set[Fate] = set()
    for expr in pending:
        parent = expr.module.parent(expr.node)
        name = evaluator.call(expr.at(parent)).name if isinstance(parent, ast.Call) else ""
        if name.endswith(_OTHER_USERS):
            return "settled"
        if name == PALLAS_CALL and isinstance(parent, ast.Call):
            fates.add(_fate_in(survey, expr.at(parent), spec))
        elif len(pending) < _MOST_HOPS:
            pending += [each for each in _carriers(survey, expr) if each not in pending]
    if fates:
        return "settled" if "settled" in fates else "unreadable"
    if any(map(spec.module.mentions, _OTHER_USERS)):
        return "settled"
    in_module = {_fate_in(survey, site, spec) for site in survey.sites(spec.module)}
    return "settled" if "settled" in in_module else "lost"


def _fate_in(survey: Survey, site: Expr, spec: Expr) -> Fate:
    for launch in survey.launches(site._replace(frame=None)):
        arguments = Arguments(survey.shapes, launch.site)
        is_read = any(o.spec and o.spec.origin and o.spec.origin.node is spec.node for o in launch.operands)
        has_one_step = launch.grid is not None and all(
            survey.shapes.size(each) == ONE for each in launch.grid
        )
        if is_read or (
            not launch.is_complete and (has_one_step or arguments.is_interpreted() or arguments.is_for_gpu())
        ):
            return "settled"
    return "unreadable"


def _carriers(survey: Survey, expr: Expr) -> list[Expr]:
    """The expressions that hold a value next: a list that it is put in, a variable, a call's result."""
    evaluator, module = survey.evaluator, expr.module
    parent = module.parent(expr.node)
    parent = module.parent(parent) if isinstance(parent, ast.keyword) else parent
    match parent:
        case ast.Call(ast.Attribute(ast.Name() as holder, "append" | "extend" | "insert")) | ast.AugAssign(
            ast.Name() as holder
        ):
            names = (node for node in module.occurrences(holder.id) if isinstance(node, ast.Name))
            return [expr.at(n) for n in names if function_of(module, n) is function_of(module, holder)]
        case ast.Call() if isinstance(callee := (call := evaluator.call(expr.at(parent))).func, Function):
            names_given = [
                name for name, lazy in evaluator.frame(callee, call).arguments.items() if lazy == expr
            ]
            inside = (node for name in names_given for node in callee.module.occurrences(name))
            used = [
                n for n in inside if isinstance(n, ast.Name) and callee.node in callee.module.ancestors(n)
            ]
            return [Expr(callee.module, node) for node in used]
        case ast.Return() if isinstance(function := function_of(module, parent), ast.FunctionDef):
            uses = readers(evaluator, expr, function)
            return [call.expr for use in uses for call in applications(evaluator, use)]
        case ast.expr():
            return [expr.at(parent)]
    return onward(evaluator, expr)
