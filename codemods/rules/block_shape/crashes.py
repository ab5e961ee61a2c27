"""What a logged block shape error says about the run that raised it."""

from __future__ import annotations

import re
from typing import NamedTuple

from jaxfix.codemods.analysis.arrays.sizes import ZERO, Size
from jaxfix.codemods.analysis.crash import Crash
from jaxfix.codemods.rules.block_shape.hardware import LANES
from jaxfix.codemods.rules.block_shape.launches import Block, Launch, Operand

_DETAILS = re.compile(
    r"Block spec for (?P<operand>\S{1,200}) in pallas_call .{1,2000}? has block shape "
    r"\((?P<block>.{0,1000}?)\), array shape \((?P<array>[\d, ]{0,200})\)"
)
_DIMENSION = re.compile(r"\w+\((?:block_size=(\d{1,18}))?(?:[^()]|\([^()]*\))*\)|(\d{1,18})|Mapped|None")
_TILE = re.compile(r"tiling size \((\d{1,6}) =")
_CHUNK = re.compile(r"is a multiple of (\d{1,6}), or 3\)")


class Evidence(NamedTuple):
    operand: str
    block: tuple[int, ...]
    array: tuple[int, ...]
    tile: int | None
    chunk: int | None


def read_evidence(crash: Crash) -> Evidence | None:
    details = _DETAILS.search(crash.message)
    if details is None:
        return None
    block = tuple(int(found[1] or found[2] or 1) for found in _DIMENSION.finditer(details["block"]))
    array = tuple(int(number) for number in re.findall(r"\d{1,18}", details["array"]))
    tile, chunk = (
        int(found[1]) if (found := each.search(crash.message)) else None for each in (_TILE, _CHUNK)
    )
    evidence = Evidence(details["operand"], block, array, tile, chunk)
    return evidence if len(block) == len(array) and block and all(block + array) else None


def observe(launch: Launch, evidence: Evidence) -> bool:
    """Add a run's facts to a call, unless the source shows that the run was another's."""
    fitting = [operand for operand in launch.operands if _fits(operand, evidence)]
    label = {"outputs": "outputs[0]"}.get(evidence.operand, evidence.operand)
    is_labelled = any(operand.label == label for operand in launch.operands)
    named = [operand for operand in fitting if operand.label == label or not is_labelled]
    if not named:
        return False
    operand = named[0]
    batched = len(evidence.block) - len(operand.dimensions)
    launch.is_vmapped = batched > 0
    for at, dimension in enumerate(operand.dimensions):
        launch.observed[dimension.size] = evidence.block[batched + at]
        launch.observed.update(dict.fromkeys(Block(operand, at).lengths, evidence.array[batched + at]))
    # Releases before 0.6 name an operand by the kernel's parameter, which may leave several that fit.
    if evidence.tile and len({each.array.element for each in named}) == 1:
        launch.observed_bits[operand.array.element] = max(1, 32 * LANES // evidence.tile)
    return True


def _fits(operand: Operand, evidence: Evidence) -> bool:
    batched = len(evidence.block) - len(operand.dimensions)
    if not operand.dimensions or batched < 0 or any(size != 1 for size in evidence.block[:batched]):
        return False
    for at, dimension in enumerate(operand.dimensions):
        size, length = evidence.block[batched + at], evidence.array[batched + at]
        if not _may_be(dimension.size, size) or not _may_be(operand.array.extent(at), length):
            return False
    return True


def _may_be(size: Size, number: int) -> bool:
    """False also for a size that has been rounded since the log was written."""
    if size.value is not None:
        return size.value == number
    return not any(size % Size.of(unit) == ZERO and number % unit for unit in (8, LANES, 8 * LANES))
