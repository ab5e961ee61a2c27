"""Matrix products: elementwise along the free dimensions, and a sum along the contracted ones."""

from __future__ import annotations

from typing import Any

from jaxfix.codemods.analysis.arrays.inference import Arrays
from jaxfix.codemods.analysis.arrays.sizes import BLOCK
from jaxfix.codemods.rules.block_shape.algebra import MIXES, Algebra
from jaxfix.codemods.rules.block_shape.invoked import Invoked
from jaxfix.codemods.rules.block_shape.tensors import LANE, UNIT, Extent, Fold, Tensor, Thing, dependent

_LETTERS = "abcdefgh"


def contracted(algebra: Algebra, call: Invoked) -> Thing:
    first = int(call.name == "einsum")
    if len(call.args) < first + 2 or (first and len(call.args) > 3):
        raise call.unknown()
    values = [algebra.plain(thing) for thing in call.args[first : first + 2]]
    forms = [(Extent(), Extent()) if value.shape is None else value.shape for value in values]
    *sides, result = _labels(algebra.arrays, call, *map(len, forms))
    if [len(set(side)) for side in sides] != list(map(len, forms)):
        raise call.unknown()
    extents: dict[str, Extent] = {}
    for side, shape in zip(sides, forms, strict=True):
        for label, extent in zip(side, shape, strict=True):
            extents[label] = algebra.meet(extents.get(label, UNIT), extent)
    lanes = [label for label, extent in extents.items() if extent == LANE or extent.size == BLOCK]
    if len(lanes) > 1 or not set(result) <= set(extents) or any(value.is_total for value in values):
        raise dependent(MIXES)
    algebra.fix(*(extent for label, extent in extents.items() if label not in (*result, *lanes)))
    is_masked = all(value.padding == 0 for value in values)
    fold = Fold("add", padding=0 if is_masked else None) if lanes and lanes[0] not in result else None
    return Tensor(tuple(extents[label] for label in result), fold=fold)


def _labels(arrays: Arrays, call: Invoked, left_rank: int, right_rank: int) -> list[str]:
    """A product in the notation of `einsum`: its two operands, then its result."""
    if call.name == "einsum":
        labels = str(call.constant(arrays, call.args[0])).replace(" ", "").replace("->", ",").split(",")
        if len(labels) != 3:
            raise call.unknown()
        return labels
    left, right = _LETTERS[:left_rank], list(_LETTERS.upper()[:right_rank])
    numbers: Any = ((left_rank - 1,), (max(right_rank - 2, 0),)), ((), ())
    if call.name == "dot_general":
        numbers = call.constant(arrays, call.need(2, "dimension_numbers"))
    elif max(left_rank, right_rank) > (1 if call.name in ("vdot", "inner") else 2):
        raise call.unknown()
    elif left_rank == right_rank == 2:  # `pl.dot` can transpose either side
        flips = [call.constant(arrays, call.get(at, f"trans_{side}")) for at, side in enumerate("ab", 2)]
        numbers = ((0 if flips[0] is True else 1,), (1 if flips[1] is True else 0,)), ((), ())
    try:
        summed, batched = ([(left[i], j) for i, j in zip(*pair, strict=True)] for pair in numbers)
        for label, at in summed + batched:
            right[at] = label
    except (IndexError, TypeError, ValueError):
        raise call.unknown() from None
    free = [label for label in (*left, *right) if (label in left) != (label in right)]
    return [left, "".join(right), "".join([*(label for label, _ in batched), *free])]
