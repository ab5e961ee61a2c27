"""What is known of one value that may be an array."""

from __future__ import annotations

import math
from typing import Literal, NamedTuple

from jaxfix.codemods.analysis.arrays.operations import DTYPES
from jaxfix.codemods.analysis.arrays.sizes import ONE, Size
from jaxfix.codemods.analysis.facts import Seen
from jaxfix.codemods.analysis.routes import Source
from jaxfix.codemods.analysis.values import Expr

Kind = Literal["jax", "numpy", "number", "list", "tuple", "other"]
Basis = Literal["proved", "observed", "unknown"]

KEY = "key"  # the dtype of an array of PRNG keys

_SEEN_KINDS: dict[str, Kind] = {
    **dict.fromkeys(("int", "float", "bool", "complex"), "number"),
    **{"jax.Array": "jax", "numpy.ndarray": "numpy", "list": "list", "tuple": "tuple"},
}


class ArrayFacts(NamedTuple):
    name: str  # equal for two values only if their shapes are
    element: str  # the dtype, or a name that values of the same unknown dtype share
    shape: tuple[Size, ...] | None = None
    kind: Kind | None = None
    sources: tuple[Source, ...] = ()  # the expressions that set the shape
    leading: Size | None = None  # the first extent, if that is all that is known of the shape
    made_by: Expr | None = None  # the operation that gives the value
    operands: tuple[Expr, ...] = ()  # what that operation computes it from, or the values that it may be
    placement: Expr | None = None  # the sharding or device, if that operation is given one
    is_observed: bool = False

    @property
    def basis(self) -> Basis:
        return "unknown" if self.kind is None else "observed" if self.is_observed else "proved"

    @property
    def is_array(self) -> bool | None:
        return None if self.kind is None else self.kind in ("jax", "numpy")

    @property
    def dtype(self) -> str | None:
        return self.element if self.element in DTYPES or self.element == KEY else None

    @property
    def rank(self) -> int | None:
        return None if self.shape is None else len(self.shape)

    @property
    def elements(self) -> Size:
        return Size.unknown(f"{self.name}.size") if self.shape is None else math.prod(self.shape, start=ONE)

    def extent(self, index: int) -> Size:
        if self.shape is not None and -len(self.shape) <= index < len(self.shape):
            return self.shape[index]
        return (index == 0 and self.leading) or Size.unknown(f"{self.name}.shape[{index}]")

    def lengths(self, index: int, rank: int) -> list[Size]:
        """Each way in which the source may ask for one dimension of this array, given its rank."""
        ways = [self.extent(index), self.extent(index - rank), *[self.elements] * (rank == 1)]
        return list(dict.fromkeys(ways))

    def filled(self, seen: list[Seen]) -> ArrayFacts:
        """With the kind, dtype and rank that a run's values agree on. Extents hold for one run alone."""
        kinds = {_SEEN_KINDS.get(each.type, "other") for each in seen}
        if len(kinds) != 1:
            return self
        dtypes, ranks = {each.dtype for each in seen}, {each.shape and len(each.shape) for each in seen}
        found = self._replace(kind=self.kind or kinds.pop())
        if not self.dtype and len(dtypes) == 1 and seen[0].dtype in DTYPES:
            found = found._replace(element=seen[0].dtype)
        if self.shape is None and len(ranks) == 1 and seen[0].shape is not None:
            found = found._replace(shape=tuple(map(self.extent, range(len(seen[0].shape)))))
        return found._replace(is_observed=found != self)


def unknown_array(name: str) -> ArrayFacts:
    return ArrayFacts(name, f"{name}.dtype")
