"""The words of the findings."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from jaxfix.codemods.analysis.arrays.operations import DTYPES
from jaxfix.codemods.rules.block_shape import hardware
from jaxfix.codemods.rules.block_shape.faults import Fault, Target
from jaxfix.codemods.rules.block_shape.hardware import (
    LANES,
    SUBLANES,
    WIDEST_BITS,
)
from jaxfix.codemods.rules.block_shape.launches import Launch

if TYPE_CHECKING:
    from jaxfix.codemods.checking.context import Context
    from jaxfix.codemods.rules.block_shape.lone_specs import LoneSpec
    from jaxfix.codemods.rules.block_shape.planning import Resize
    from jaxfix.codemods.rules.block_shape.tuning import Change

_RANK1 = (
    'JAX would raise "ValueError: The Pallas TPU lowering currently requires that rank 1 block shapes ..."'
)
_HIGHER = (
    'JAX would raise "ValueError: ... the last two dimensions of your block shape are divisible by 8 and 128"'
)

VMAPPED = (
    "A TPU rejects this block under `vmap`. "
    f"{_HIGHER}: `vmap` over a batch larger than one makes this block rank 2, with a first dimension of 1. "
    "No size repairs that. Flatten the batch into the array, or write the kernel for two dimensions."
)


def rejected(target: Target, rank: int, at: int, size: int, bits: int | None, dtype: str) -> str:
    opening = f"A TPU rejects a block size of {size}."
    if rank > 1:
        place, unit = ("last", LANES) if at == rank - 1 else ("second to last", SUBLANES)
        return f"{opening} {_HIGHER}: the {place} is neither a multiple of {unit} nor the array's own size."
    demand = target.demand(1, 0, bits or WIDEST_BITS, None, of_every_chip=False)
    elements = f"{size} {dtype if dtype in DTYPES else 'element' + 's' * (size > 1)}"
    if demand.least_power:
        options = f"a multiple of {demand.multiple}, or a power of two from {demand.least_power}"
        return f"{opening} {_RANK1}: a block of {elements} must be the whole array, {options}."
    passes_jax = size % hardware.tile_of(bits or WIDEST_BITS) == 0
    error = 'The TPU compiler would fail with "Failed to verify layout"' if passes_jax else _RANK1
    return (
        f"{opening} {error}: before JAX 0.9.2, a block of {elements} must be the whole array or "
        f"a multiple of {demand.multiple} (for an array of up to 512, the first power of two that holds it)."
    )


def misspelled(name: str) -> str:
    return f"JAX has no `{name}`: it is `pl.BlockSpec`, after `from jax.experimental import pallas as pl`."


def fault(target: Target, launch: Launch, found: Fault) -> str:
    if launch.is_tunable:
        unit, name = (SUBLANES, LANES)[found.block.at], found.block.operand.label
        demand = f"JAX's kernel needs this size in `{name}` to be a multiple of {unit}."
        return f"A TPU rejects a block size of {found.size}. {demand}"
    dtype = target.dtype(found, found.block)
    return rejected(target, found.block.rank, found.block.at, found.size, target.bits(launch, dtype), dtype)


def remedy(plans: Sequence[Resize], spared: Sequence[str]) -> str:
    plain = [plan for plan in plans if not plan.is_rounding and not _sees_padding(plan)]
    changes = " and ".join(dict.fromkeys(f"{plan.old} to {plan.size}" for plan in plain))
    sentences = [f"The fix changes {changes}, which the kernel's result does not depend on."] * bool(plain)
    sentences += [_change(plan) for plan in plans if plan not in plain]
    if any(grid.action != "follows" for plan in plans for grid in plan.grids):
        sentences.append("The grid changes with it.")
    others = {axis.launch.site.node for plan in plans for axis in plan.axes}
    if len(others) > 1:
        count = "Both" if len(others) == 2 else f"All {len(others)}"
        sentences.append(f"{count} calls that share the size take the new one.")
    if spared:
        sentences.append(f"`{spared[0]}` has other uses and stays.")
    if any("add" in axis.behaviour.merges for plan in plans for axis in plan.axes):
        sentences.append("A float sum may change in its last bits.")
    sentences += [f"Unsafe: {plan.risk}." for plan in plans if plan.risk]
    return " ".join(dict.fromkeys(sentences))


def _sees_padding(plan: Resize) -> bool:
    return any(axis.behaviour.sees_padding for axis in plan.axes)


def _change(plan: Resize) -> str:
    axis = plan.axes[0]
    if plan.is_rounding:
        return f"The fix rounds `{axis.sites[0].expr.text}` up to a multiple of {plan.size} where it is used."
    change = f"The fix changes {plan.old} to {plan.size}"
    if plan.size == axis.extent.value:
        return f"{change}, the whole array: the kernel accumulates, and no feasible size divides the length."
    return f"{change}, which divides the length, since the kernel accumulates."


def unknown_dtype(size: int, for_float32: int) -> str:
    if size == for_float32:
        return ""
    return (
        f" The dtype is not known, so {size} suits any down to 4 bits; `--dtype float32` gives {for_float32}."
    )


def changed(context: Context, change: Change) -> str:
    module, node, _ = change.places[0]
    if change.is_rounding:
        return f"The fix rounds `{module.text(node)}` up to a multiple of {change.new} where it is read."
    return f"The fix changes {change.old} to {change.new} at {context.where(module, node)}."


def by_hand(sizes: list[int], for_float32: list[int]) -> str:
    """The sizes are those that every block which shares this one's would take."""
    if not sizes:
        return "No one size suits every block that shares this one."
    named = " or ".join(map(str, sizes[:2]))
    advice = f"A size of {named} would lower; make the kernel and the grid right for it by hand."
    return advice + unknown_dtype(sizes[0], for_float32[0] if for_float32 else sizes[0])


def lone_spec(target: Target, found: LoneSpec, is_fixed: bool) -> str:
    at, dimension, size, for_float32 = found.changes[0]
    dtype = target.settings.dtype or ""
    error = rejected(target, found.rank, at, dimension.size.value or 1, DTYPES.get(dtype), dtype)
    remedy = (
        f"The fix changes it to {size}. Its `pallas_call` was not found, so check that the grid becomes "
        f"`cdiv(length, {size})` and that the kernel does not depend on the size."
        if is_fixed
        else f"Not fixed: the call that uses it cannot be resolved. A size of {size} would lower."
    )
    return f"{error} {remedy}{unknown_dtype(size, for_float32)}"
