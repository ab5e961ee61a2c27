"""Under `jax.set_mesh` every new array is committed to the mesh, which `with mesh:` never did."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from jaxfix.codemods.analysis.calls import layer_of
from jaxfix.codemods.analysis.core import Analysis
from jaxfix.codemods.analysis.flow import calls_in
from jaxfix.codemods.analysis.module import Module
from jaxfix.codemods.analysis.reaching import means_the_same
from jaxfix.codemods.analysis.values import (
    Attribute,
    Call,
    Const,
    Entries,
    Expr,
    Item,
    Items,
    Lazy,
    OneOf,
    Operation,
)
from jaxfix.codemods.checking.context import Context
from jaxfix.codemods.editing.builder import FixBuilder
from jaxfix.codemods.editing.fix import Declined
from jaxfix.codemods.upgrades.constructs import PJIT

_DEEPEST = 6


def mend_commitments(context: Context, builder: FixBuilder, module: Module, block: ast.With) -> None:
    """An array made in the block is replicated, and `in_shardings` rejects it unless it is resharded."""
    analysis = context.analysis
    for node in calls_in(*block.body):
        layer = layer_of(analysis, analysis.value(Expr(module, node.func)))
        if layer and layer.name == "jax.pmap":
            raise Declined(
                f"{context.where(module, node)} calls pmap, which raises under jax.set_mesh",
                "pmap-under-mesh",
            )
        is_jit = layer and layer.name in (PJIT, "jax.jit")
        shardings = layer.call.argument(1, "in_shardings", "in_axis_resources") if layer and is_jit else None
        for argument, sharding in _paired(analysis, node, shardings) if layer and shardings else ():
            if _is_made_in(analysis, Expr(module, argument), block) and not _is_replicated(
                analysis, sharding
            ):
                is_shifted = layer is not None and (
                    len(layer.call.args) > 3 or "static_argnums" in layer.call.keywords
                )
                if (
                    is_shifted
                    or not isinstance(sharding, Expr)
                    or sharding.module is not module
                    or not means_the_same(sharding, node)
                ):
                    where = context.where(module, node)
                    raise Declined(
                        f"{where} passes a new array that would need a device_put to its in_shardings",
                        "committed-array",
                    )
                builder.insert(
                    module, module.start(argument), f"{builder.spell(module, node, 'jax.device_put')}("
                )
                builder.insert(module, module.span(argument)[1], f", {sharding.text})")


def _paired(analysis: Analysis, call: ast.Call, shardings: Lazy) -> Iterator[tuple[ast.expr, Lazy]]:
    value = analysis.value(shardings)
    given = value.items if isinstance(value, Items) else [shardings] * len(call.args)
    return zip(call.args, given, strict=False)


def _is_replicated(analysis: Analysis, sharding: Lazy) -> bool:
    value = analysis.value(sharding)
    if isinstance(value, Call) and value.name.endswith(("PartitionSpec", ".P")):
        return all(analysis.value(axis) == Const(None) for axis in value.args) and not value.open
    return value == Const(None)


def _is_made_in(analysis: Analysis, lazy: Lazy, block: ast.With, depth: int = _DEEPEST) -> bool:
    match analysis.value(lazy) if depth else None:
        case Call() as call if call.name.startswith(("jax.numpy.", "jax.random.", "jax.nn.")):
            site = call.site
            while site and block not in site.module.ancestors(site.node):
                site = site.frame.site if site.frame else None
            return site is not None
        case Call(Attribute(base)) | Attribute(base) | Item(base):
            return _is_made_in(analysis, base, block, depth - 1)
        case Items(parts) | OneOf(parts) | Operation(_, parts):
            return any(_is_made_in(analysis, part, block, depth - 1) for part in parts)
        case Entries(pairs):
            return any(_is_made_in(analysis, part, block, depth - 1) for _, part in pairs)
    return False
