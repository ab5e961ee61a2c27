"""Under `jax.set_mesh` every new array is committed to the mesh, which `with mesh:` never did."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from jaxfix.codemods.analysis.calls import layer_of
from jaxfix.codemods.analysis.core import Analysis
from jaxfix.codemods.analysis.flow import calls_in
from jaxfix.codemods.analysis.frames import stack_of
from jaxfix.codemods.analysis.module import Module
from jaxfix.codemods.analysis.reaching import means_the_same
from jaxfix.codemods.analysis.recursion import recursive
from jaxfix.codemods.analysis.values import (
    Attribute,
    Call,
    Const,
    Expr,
    Item,
    Items,
    Lazy,
    OneOf,
    Operation,
    contents,
)
from jaxfix.codemods.checking.context import Context
from jaxfix.codemods.editing.builder import FixBuilder
from jaxfix.codemods.editing.fix import Declined
from jaxfix.codemods.upgrades.constructs import PJIT


def mend_commitments(context: Context, builder: FixBuilder, module: Module, block: ast.With) -> None:
    """An array made in the block is replicated, and `in_shardings` rejects it unless it is resharded."""
    analysis = context.analysis
    for call in calls_in(*block.body):
        layer, where = (
            layer_of(analysis, analysis.value(Expr(module, call.func))),
            context.where(module, call),
        )
        if layer and layer.name == "jax.pmap":
            raise Declined(f"{where} calls pmap, which raises under jax.set_mesh", "pmap-under-mesh")
        if not layer or layer.name not in (PJIT, "jax.jit"):
            continue
        is_shifted = len(layer.call.args) > 3 or "static_argnums" in layer.call.keywords
        for argument, sharding in _with_shardings(analysis, call, layer.call):
            if _is_replicated(analysis, sharding) or not _is_made_in(analysis, Expr(module, argument), block):
                continue
            if (
                is_shifted
                or not isinstance(sharding, Expr)
                or sharding.module is not module
                or not means_the_same(sharding, call)
            ):
                why = f"{where} passes a new array that would need a device_put to its in_shardings"
                raise Declined(why, "committed-array")
            put = builder.spell(module, call, "jax.device_put")
            builder.wrap(module, argument, f"{put}(", f", {sharding.text})")


def _with_shardings(analysis: Analysis, call: ast.Call, jit: Call) -> Iterator[tuple[ast.expr, Lazy]]:
    shardings = jit.argument(1, "in_shardings", "in_axis_resources") or Const(None)
    value = analysis.value(shardings)
    given = value.items if isinstance(value, Items) else [shardings] * len(call.args)
    return zip(call.args, given, strict=False)


def _is_replicated(analysis: Analysis, sharding: Lazy) -> bool:
    value = analysis.value(sharding)
    if isinstance(value, Call) and value.name.endswith(("PartitionSpec", ".P")):
        return all(analysis.value(axis) == Const(None) for axis in value.args) and not value.open
    return value == Const(None)


@recursive(otherwise=False)
def _is_made_in(analysis: Analysis, lazy: Lazy, block: ast.With) -> bool:
    match value := analysis.value(lazy):
        case Call() if value.name.startswith(("jax.numpy.", "jax.random.", "jax.nn.")):
            return any(block in site.module.ancestors(site.node) for site in stack_of(value.site))
        case Call(Attribute(base)) | Attribute(base) | Item(base):
            return _is_made_in(analysis, base, block)
        case OneOf(parts) | Operation(_, parts):
            return any(_is_made_in(analysis, part, block) for part in parts)
    return any(_is_made_in(analysis, part, block) for part in contents(value))
