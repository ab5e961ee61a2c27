"""From JAX 0.11.1, `compute_on` is what `compute_on2` was: it traces a function, and is no `with`."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from functools import partial

from jaxfix.codemods.analysis.module import Module
from jaxfix.codemods.analysis.onward import assigned_uses
from jaxfix.codemods.analysis.values import Const, Expr, Function, possibilities
from jaxfix.codemods.checking.context import Context
from jaxfix.codemods.checking.finding import Finding
from jaxfix.codemods.editing.builder import FixBuilder
from jaxfix.codemods.editing.fix import Declined
from jaxfix.codemods.upgrades.constructs import arguments, static_values
from jaxfix.codemods.upgrades.constructs.answers import (
    Remedy,
    Retirement,
    answer,
    check_retirement,
    live_uses,
)

_NAME = "jax.experimental.compute_on.compute_on"
_CHANGED = (0, 11, 1)
_PROBLEM = (
    "Since JAX 0.11.1 compute_on needs compute_type= and out_memory_spaces=, and is no context manager, "
    "so this raises TypeError."
)
_ADVICE = (
    "Put the work in a function of arrays, under "
    "@compute_on(compute_type=..., out_memory_spaces=jax.memory.Space.Device)."
)


def check(context: Context, module: Module) -> Iterator[Finding]:
    if context.settings.target < _CHANGED:
        return
    renamed = Retirement([f"{_NAME}2"], _rename, "Use compute_on, with the same arguments.", lambda _: _NAME)
    yield from check_retirement(context, module, renamed)
    for use in live_uses(context, module, [_NAME]):
        call = arguments.call_of(use)
        if call and _is_old_form(call):
            yield answer(context, module, call, _PROBLEM, partial(_rewrite, context, use, call), _ADVICE)


def _rename(context: Context, builder: FixBuilder, use: Expr) -> Remedy:
    builder.rename(use.module, use.node, _NAME)
    return Remedy("The fix uses compute_on, which is now the same function.", _CHANGED)


def _is_old_form(call: ast.Call) -> bool:
    if len(call.args) == 1 and not call.keywords:
        return not isinstance(call.args[0], ast.Starred)
    return not call.args and [keyword.arg for keyword in call.keywords] == ["compute_type"]


def _rewrite(context: Context, use: Expr, call: ast.Call, builder: FixBuilder) -> Remedy:
    from jaxfix.codemods.upgrades.constructs import placed_functions  # LibCST is slow to import

    module, parent = use.module, use.module.parent(call)
    kind = use.at(call.args[0] if call.args else call.keywords[0].value)
    for option in possibilities(context.analysis.value(kind)):
        if isinstance(option, Const) and not str(option.value).startswith(
            ("device", "tpu_sparse", "gpu_stream")
        ):
            raise Declined(
                f'{option.value!r} is no compute type ("device_host" is the CPU, "device" the default)',
                "unknown-compute-type",
            )
    region = module.statement(call)
    if isinstance(parent, ast.withitem) and isinstance(region, ast.With):
        inner = next((s for s in region.body if _is_placed_block(context, module, s)), None)
        if isinstance(inner, ast.With) and placed_functions.split_round(
            context, builder, module, region, inner
        ):
            return Remedy(
                "Regions cannot nest, so the fix first splits this block round the inner one.", _CHANGED
            )
    space = builder.spell(module, call, "jax:memory.Space.Device")
    placement = f"{use.text}(compute_type={kind.text}, out_memory_spaces={space})"
    if isinstance(parent, ast.withitem) and isinstance(region, ast.With):
        placed_functions.extract_block(context, builder, module, region, parent, placement)
        how = "moves the block into a placed function, which is traced on each call"
    elif isinstance(parent, ast.FunctionDef) and not static_values.takes_only_arrays(
        context, module, parent, call
    ):
        placed_functions.close_over_parameters(context, builder, module, parent, call, placement)
        how = "places an inner function instead, since the new form would trace every argument"
    else:
        _require_traceable(context, use.at(call))
        builder.replace_keeping_comments(module, call, placement)
        how = "passes both"
    text = f"The fix {how}. The results are in device memory."
    if any(word in module.text(region) for word in ("pinned_host", "Space.Host")):
        return Remedy(f"{text} Check whether some should be in Space.Host.", _CHANGED, "memory-space-unknown")
    return Remedy(text, _CHANGED)


def _is_placed_block(context: Context, module: Module, statement: ast.stmt) -> bool:
    match statement:
        case ast.With([ast.withitem(ast.Call(func))]):
            return context.analysis.name(Expr(module, func)) == _NAME
    return False


def _require_traceable(context: Context, decorator: Expr) -> None:
    """Every function that the decorator is applied to must take and return arrays only."""
    for user in assigned_uses(context.analysis, decorator) or [decorator]:
        module, function = user.module, user.module.parent(user.node)
        if (call := arguments.call_of(user)) and len(call.args) == 1:
            value = context.analysis.value(user.at(call.args[0]))
            if static_values.is_plain_jit(context.analysis, value):
                continue
            module, function = (value.module, value.node) if isinstance(value, Function) else (module, None)
        if not isinstance(function, ast.FunctionDef | ast.Lambda) or not static_values.takes_only_arrays(
            context, module, function, user.node
        ):
            where = context.where(user.module, user.node)
            raise Declined(
                f"at {where} it is not applied to a function that is known to take only arrays",
                "may-not-be-array",
            )
