"""A region's `out_memory_spaces`, and which values may be in host memory."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from jaxfix.codemods.analysis.calls import invocations, targets
from jaxfix.codemods.analysis.core import Analysis
from jaxfix.codemods.analysis.flow import returns_of
from jaxfix.codemods.analysis.module import Module
from jaxfix.codemods.analysis.reaching import means_the_same
from jaxfix.codemods.analysis.recursion import recursive
from jaxfix.codemods.analysis.references import callers, uses_of_names
from jaxfix.codemods.analysis.scopes import Binding, FunctionNode
from jaxfix.codemods.analysis.values import Entries, Expr, External, Items, Lazy, contents
from jaxfix.codemods.checking.context import Context
from jaxfix.codemods.editing.builder import FixBuilder
from jaxfix.codemods.editing.fix import Declined
from jaxfix.codemods.rules.nested_compute_on.dead_code import METADATA
from jaxfix.codemods.rules.nested_compute_on.movable import parts_of
from jaxfix.codemods.rules.nested_compute_on.placements import Placement, layer_placement

Spaces = str | tuple["Spaces", ...] | list["Spaces"] | dict[object, "Spaces"] | None  # None is not known


def spaces_of(context: Context, placement: Placement) -> Spaces:
    if placement.spaces is None:
        return None if placement.call.open else "Device"
    return _spaces(context.analysis, placement.spaces)


@recursive(otherwise=None)
def _spaces(analysis: Analysis, lazy: Lazy) -> Spaces:
    value = analysis.value(lazy)
    if isinstance(value, External) and value.name.endswith(("Space.Host", "Space.Device")):
        return value.name.rpartition(".")[2]
    if not isinstance(value, Items | Entries) or value.open:
        return None
    parts = [_spaces(analysis, part) for part in contents(value)]
    if None in parts:
        return None
    if isinstance(value, Entries):
        return dict(zip(value.entries, parts, strict=True))
    return tuple(parts) if value.kind == "tuple" else parts


def spaces_text(context: Context, builder: FixBuilder, at: Expr, placement: Placement) -> str:
    """How to write a placement's `out_memory_spaces` somewhere else."""
    written = placement.spaces
    if isinstance(written, Expr) and written.module is at.module and means_the_same(written, at.node):
        return written.text
    return spelled(builder, at, spaces_of(context, placement))


def spelled(builder: FixBuilder, at: Expr, spaces: Spaces) -> str:
    if spaces is None:
        raise Declined("its out_memory_spaces cannot be written at the call", reason="memory-space")
    if isinstance(spaces, str):
        return builder.spell(at.module, at.node, f"jax.memory:Space.{spaces}")
    if isinstance(spaces, dict):
        return "{" + ", ".join(f"{key!r}: {spelled(builder, at, item)}" for key, item in spaces.items()) + "}"
    items = ", ".join(spelled(builder, at, item) for item in spaces)
    return f"[{items}]" if isinstance(spaces, list) else f"({items}{',' * (len(spaces) == 1)})"


def is_all_device(spaces: Spaces) -> bool:
    if isinstance(spaces, str | None):
        return spaces == "Device"
    return all(map(is_all_device, spaces.values() if isinstance(spaces, dict) else spaces))


def mentions_host(module: Module) -> bool:
    return b".Host" in module.code or b"pinned_host" in module.code


def is_host_in_play(context: Context) -> bool:
    return bool(context.project.files_with("Space.Host", "pinned_host"))


def offloads(context: Context, module: Module) -> bool:
    """Whether a module moves arrays to host memory, which its users may then pass back to it."""
    uses = uses_of_names(context.analysis, module, ["jax.device_put"]) if mentions_host(module) else []
    calls = (module.parent(use.node) for use in uses)
    places = [place for call in calls if isinstance(call, ast.Call) for place in call.args[1:]]
    return may_be_on_host(context, *(Expr(module, place) for place in places))


def may_be_on_host(context: Context, *sources: Expr) -> bool:
    """Whether a host array visibly flows into some expressions, through variables, results and callers."""
    if not is_host_in_play(context):
        return False
    known: dict[Expr, bool] = context.analysis.memo("not on the host")
    pending = list(sources)
    seen = {source.node for source in sources}
    for expr in pending:
        if not context.analysis.fuel.spend(expr.module, expr.node) or _is_host_source(context, expr):
            return True
        for earlier in () if expr in known else _inputs(context, expr):
            if earlier.node not in seen:
                seen.add(earlier.node)
                pending.append(earlier)
    known.update(dict.fromkeys(pending, True))
    return False


def _is_host_source(context: Context, expr: Expr) -> bool:
    if isinstance(expr.node, ast.Constant):
        return expr.node.value in ("pinned_host", "unpinned_host")
    if isinstance(expr.node, ast.Call):
        return any(
            not is_all_device(spaces_of(context, placement)) for placement in _placements(context, expr)
        )
    return isinstance(expr.node, ast.Attribute) and context.analysis.name(expr).endswith("Space.Host")


def _placements(context: Context, call: Expr) -> list[Placement]:
    """For each way that a call may go, the region that its result comes out of."""
    found = targets(context.analysis, context.analysis.call(call))
    entered = ([p for layer in t.through if (p := layer_placement(context, layer))] for t in found)
    return [placements[0] for placements in entered if placements]


def _inputs(context: Context, expr: Expr) -> Iterator[Expr]:
    node, analysis = expr.node, context.analysis
    if isinstance(node, ast.Attribute) and node.attr in METADATA:
        return
    if isinstance(node, ast.Call):
        if _placements(context, expr):
            return
        for run in invocations(analysis, expr):
            yield from (Expr(run.function.module, value) for value in returns_of(run.function.node) or ())
    for binding in analysis.bindings(expr):
        for source in analysis.imported_bindings(binding) if binding.kind == "import" else [binding]:
            yield from _sources_of(context, source)
    yield from (Expr(expr.module, part) for part in parts_of(node))


def _sources_of(context: Context, binding: Binding) -> Iterator[Expr]:
    if binding.value is not None:
        yield Expr(binding.module, binding.value)
    if binding.kind == "parameter" and isinstance(binding.statement, FunctionNode):
        for run in callers(context.analysis, binding.module, binding.statement).invocations:
            given = run.frame.arguments.get(binding.name)
            if isinstance(given, Expr):
                yield given._replace(frame=None)
            elif (site := run.frame.site) and isinstance(site.node, ast.Call):  # as for a loop's operands
                yield from (Expr(site.module, argument) for argument in site.node.args)
