"""`device_id_type=` goes away: `MESH` is the default, and a `LOGICAL` id must become mesh coordinates."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from functools import partial

from jaxfix.codemods.analysis.module import Module
from jaxfix.codemods.analysis.onward import assigned_uses
from jaxfix.codemods.analysis.values import Expr
from jaxfix.codemods.checking.context import Context
from jaxfix.codemods.checking.finding import Finding
from jaxfix.codemods.editing.builder import FixBuilder
from jaxfix.codemods.editing.fix import Declined
from jaxfix.codemods.upgrades.constructs import DEVICE_ID_TYPES, PALLAS, REMOTE_OPERATIONS, arguments
from jaxfix.codemods.upgrades.constructs.answers import (
    Remedy,
    Retirement,
    answer,
    check_retirement,
    is_stale,
    live_uses,
    since,
)

_CURRENT = f"{PALLAS}.DeviceIdType"
_ID_POSITION = 4  # of a remote copy; a signal takes it by keyword only
_PROBLEM = "device_id_type= is deprecated, so passing it warns."
_ADVICE = "Leave device_id_type= out, and give device_id= as coordinates in the mesh."


def check(context: Context, module: Module) -> Iterator[Finding]:
    yield from check_retirement(context, module, Retirement(DEVICE_ID_TYPES, _rewrite, _ADVICE))
    for use in live_uses(context, module, REMOTE_OPERATIONS) if is_stale(context, _CURRENT) else ():
        for stage in arguments.stages(context.analysis, use):
            keyword = stage.keyword("device_id_type")
            if (
                keyword
                and not arguments.is_none(keyword.value)
                and "DeviceIdType" not in module.text(keyword)
            ):
                rewrite = partial(_omit, context, given=Expr(stage.module, keyword.value))
                yield answer(context, stage.module, keyword, _PROBLEM, rewrite, _ADVICE, severity="warning")


def _rewrite(context: Context, builder: FixBuilder, use: Expr) -> Remedy:
    member = use.module.parent(use.node)
    given = use.at(member) if isinstance(member, ast.Attribute) else use
    users = assigned_uses(context.analysis, given)
    is_argument = _operation_given(context, given) is not None
    if not is_stale(context, _CURRENT) and not (is_argument and given.text.endswith(".MESH")):
        builder.rename(use.module, use.node, _CURRENT)
        return Remedy(f"The fix uses {_CURRENT}.", since(_CURRENT))
    if users is None:
        return _omit(context, builder, given)
    remedies = [_omit(context, builder, user) for user in users]
    builder.remove_statement(use.module, use.module.statement(use.node))
    return remedies[0] if remedies else Remedy("Nothing uses this variable, so the fix removes it.")


def _operation_given(context: Context, given: Expr) -> ast.Call | None:
    """The remote operation that an expression is the `device_id_type` of."""
    parent, call = given.module.parent(given.node), given.module.enclosing(given.node, ast.Call)
    if call is None or not (getattr(parent, "arg", "") == "device_id_type" or call.args[5:6] == [given.node]):
        return None
    names = [context.analysis.call(given.at(call)).name]
    names += [context.analysis.name(given.at(node)) for node in call.args[:1]]  # under partial
    return call if any(name in REMOTE_OPERATIONS for name in names) else None


def _omit(context: Context, builder: FixBuilder, given: Expr) -> Remedy:
    module, call = given.module, _operation_given(context, given)
    kind = context.analysis.name(given).rpartition(".DeviceIdType.")[2]
    if call is None or kind not in ("MESH", "LOGICAL"):
        raise Declined(
            "it is not one known kind given straight to a remote copy or a signal", "id-type-unknown"
        )
    builder.edit_arguments(module, call, remove=[arguments.keyword_of(call, "device_id_type") or given.node])
    if kind == "MESH":
        return Remedy("MESH is the default, so the fix leaves the argument out.")
    keyword = arguments.keyword_of(call, "device_id")
    device = keyword.value if keyword else next(iter(call.args[_ID_POSITION:]), None)
    if device is None or arguments.is_none(device):
        raise Declined("the LOGICAL id is given elsewhere", "arguments-out-of-sight")
    unravel = builder.spell(module, call, "jax.numpy.unravel_index")
    mesh = builder.spell(module, call, "jax.sharding.get_abstract_mesh")
    builder.replace(module, device, f"{unravel}({module.text(device)}, {mesh}().axis_sizes)")
    text = (
        "The fix turns the LOGICAL id into coordinates in the current mesh. Check that the kernel runs under "
        "shard_map over every axis of its mesh, and that the id is never None."
    )
    return Remedy(text, (0, 10, 0), "logical-id")
