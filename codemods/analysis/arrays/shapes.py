"""The shapes that broadcasting, tiling and indexing give."""

from __future__ import annotations

import ast
from collections.abc import Set
from itertools import zip_longest
from typing import TypeVar

from jaxfix.codemods.analysis.arrays.facts import ArrayFacts
from jaxfix.codemods.analysis.arrays.sizes import ONE, Size

T = TypeVar("T")


def agreed(options: Set[T | None]) -> T | None:
    return next(iter(options)) if len(options) == 1 else None


def broadcast(arrays: list[ArrayFacts], unknown: ArrayFacts) -> tuple[Size, ...] | None:
    shapes = [array.shape[::-1] for array in arrays if array.shape is not None]
    columns = [set(column) - {ONE} or {ONE} for column in zip_longest(*shapes, fillvalue=ONE)][::-1]
    shape = tuple(agreed(column) or unknown.extent(at) for at, column in enumerate(columns))
    return shape if len(shapes) == len(arrays) else None


def tiled(shape: tuple[Size, ...] | None, counts: tuple[Size, ...] | None) -> tuple[Size, ...] | None:
    if shape is None or counts is None:
        return None
    return tuple(size * count for size, count in zip_longest(shape[::-1], counts[::-1], fillvalue=ONE))[::-1]


def indexed(array: ArrayFacts, index: ast.expr) -> tuple[Size, ...] | None:
    """The shape of `x[0]`, `x[None, :]` and the like. Colons are taken to name each dimension of `x`."""
    parts = [ast.unparse(part) for part in (index.elts if isinstance(index, ast.Tuple) else [index])]
    if array.is_array and array.shape and all(part.lstrip("-").isdigit() for part in parts):
        return array.shape[len(parts) :]
    if parts in (["None"], ["None", "..."]):
        parts = ["None", *":" * (1 if array.shape is None else len(array.shape))]
    if set(parts) != {":", "None"} or (array.shape is not None and len(array.shape) != parts.count(":")):
        return None
    return tuple(
        ONE if part == "None" else array.extent(parts[:at].count(":")) for at, part in enumerate(parts)
    )
