"""Spellings that write-ups of this error use and that JAX never had."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from jaxfix.codemods.analysis.module import Module
from jaxfix.codemods.analysis.references import uses_of_names
from jaxfix.codemods.analysis.values import Expr, Partial
from jaxfix.codemods.checking.context import Context
from jaxfix.codemods.checking.finding import Finding
from jaxfix.codemods.editing.fix import Declined, Fix
from jaxfix.codemods.rules.nested_compute_on.placements import (
    INVENTED_NAMES,
    INVENTED_TYPES,
    NAMES,
    OLD_FORM_REMOVED,
    Placement,
    placement_of,
    real_name,
)


def invented_spellings(context: Context, module: Module) -> Iterator[Finding]:
    for use in uses_of_names(context.analysis, module, NAMES):
        call = module.parent(use.node)
        if not isinstance(call, ast.Call):
            continue
        value = context.analysis.call(use.at(call))
        if call.func is not use.node:
            partial = context.analysis.result(value)
            if not isinstance(partial, Partial) or use.node not in call.args[:1]:
                continue
            value = partial.call
        is_block = isinstance(module.parent(call), ast.withitem)
        placement = placement_of(context, value, is_block=is_block)
        if placement and placement.is_invented and not context.is_guarded(module, call):
            message = _message(context, placement, is_block=is_block)
            try:
                fix = _respelled(context, use, call, placement)
            except Declined as why:
                yield context.finding(module, use.node, message, reason=why.reason)
            else:
                said = f"{message} The fix writes that; check that it is meant."
                yield context.finding(module, use.node, said, fix, reason="invented-spelling")


def _message(context: Context, placement: Placement, *, is_block: bool) -> str:
    sentences = []
    if placement.call.name in INVENTED_NAMES:
        sentences.append(
            f"JAX has no function `{placement.call.name}`: it is `{real_name(context, placement)}`."
        )
    if placement.kind in INVENTED_TYPES:
        sentences.append(
            f'JAX rejects the compute type "{placement.kind}": it is "{INVENTED_TYPES[placement.kind]}".'
        )
    if placement.is_new and placement.spaces is None:
        sentences.append("It also needs `out_memory_spaces=jax.memory.Space.Device`.")
    if is_block and context.settings.target >= OLD_FORM_REMOVED:
        sentences.append("In this release it decorates a function and is no context manager.")
    return " ".join(sentences)


def _respelled(context: Context, use: Expr, call: ast.Call, placement: Placement) -> Fix:
    module, builder = use.module, context.builder()
    if placement.call.name != real_name(context, placement):
        builder.rename(module, use.node, real_name(context, placement))
    kind = placement.call.keywords.get("compute_type") or placement.call.argument(0)
    if not isinstance(kind, Expr) or kind.module is not module:
        raise Declined("the compute type is given elsewhere", "unknown-type")
    is_positional = kind.node in call.args
    text = (
        builder.string(module, kind.node, INVENTED_TYPES[placement.kind])
        if placement.kind in INVENTED_TYPES
        else kind.text
    )
    builder.replace(module, kind.node, "compute_type=" * (placement.is_new and is_positional) + text)
    if placement.is_new and placement.spaces is None:
        device = builder.spell(module, call, "jax.memory:Space.Device")
        builder.edit_arguments(module, call, append=[f"out_memory_spaces={device}"])
    return builder.build("unsafe")
