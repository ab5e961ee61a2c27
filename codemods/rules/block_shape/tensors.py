"""The values in a kernel, as seen along the one grid axis that is to be resized.

A dimension of size `BLOCK` is that axis's. A value that has such a dimension is always elementwise along it:
any operation that would break this raises `Declined`.
"""

from __future__ import annotations

import ast
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from jaxfix.codemods.analysis.arrays.sizes import BLOCK, ONE, Size
from jaxfix.codemods.analysis.routes import Source
from jaxfix.codemods.analysis.values import Value
from jaxfix.codemods.editing.fix import Declined

STEP = Size.unknown("step")
UNRESOLVED_KERNEL = "unresolved-kernel"

Phase = Literal["every", "first", "later", "last"]


def dependent(how: str) -> Declined:
    return Declined(how, "result-depends-on-size")


def unresolved(what: str) -> Declined:
    return Declined(what, UNRESOLVED_KERNEL)


class Extent(NamedTuple):
    """`sites` are the expressions that could be edited to make it follow the block size."""

    size: Size | None = None
    sites: tuple[Source, ...] = ()


Shape = tuple[Extent, ...]
LANE, UNIT = Extent(BLOCK), Extent(ONE)


class Dynamic(Value):
    """A value that exists only while the kernel runs. The analysis can pass it on as an argument."""

    def _key(self) -> tuple[object, ...]:
        return (id(self),)


@dataclass(eq=False)
class Ref(Dynamic):
    shape: Shape | None
    role: Literal["input", "block", "result", "scratch"]  # a result is an output that the axis does not move
    padding: float | None = None  # what the caller has put beyond the end of the data
    is_written: bool = False  # in this step, so that nothing comes from the step before
    starts: dict[str, Tensor] = field(default_factory=dict)  # what step 0 put in each slot
    merged_by: dict[str, str] = field(default_factory=dict)  # for each accumulated slot, the operation
    is_finished: bool = False


class Fold(NamedTuple):
    """Part of an accumulation: one block's share, the total so far (no `merge`), or the two merged."""

    merge: str = ""
    total: tuple[Ref, str] | None = None
    padding: float | None = None


@dataclass(eq=False)
class Tensor(Dynamic):
    shape: Shape | None = ()
    constant: float | None = None
    padding: float | None = None  # what a mask has put beyond the end of the array
    fold: Fold | None = None
    is_total: bool = False  # computed from an accumulator, so right at the last step only
    is_integral: bool = False
    is_magnitude: bool = False  # never below zero
    steps: frozenset[int] = frozenset()  # the other grid axes whose step it is, or tests for zero

    @property
    def lane(self) -> int | None:
        """The dimension that the axis blocks, counted from the end."""
        shape = self.shape or ()
        return next((at - len(shape) for at, extent in enumerate(shape) if extent.size == BLOCK), None)


@dataclass(eq=False)
class Index(Dynamic):
    """An integer formula in the step, the block size and iotas. It may add up to a global position."""

    size: Size
    shape: Shape = ()
    sites: tuple[Source, ...] = ()


@dataclass(eq=False)
class StepTest(Dynamic):
    phase: Phase


@dataclass(eq=False)
class Window(Dynamic):
    """A slice or `pl.ds`."""

    is_from_start: bool
    extent: Extent


@dataclass(eq=False)
class Group(Dynamic):
    members: list[Thing]
    names: Sequence[object] = ()  # the fields of a record, or the keys of a dict

    def __post_init__(self) -> None:
        self.leaves: int = sum(each.leaves if isinstance(each, Group) else 1 for each in self.members)


Thing = Dynamic | Source  # what is not dynamic is left as the expression, to be traced on demand


@dataclass
class Behaviour:
    """What a kernel does along the axis, and what in it must follow the block size."""

    sites: list[Source] = field(default_factory=list)
    links: list[tuple[Source, ...]] = field(default_factory=list)  # sizes that must stay equal
    last_steps: list[Source] = field(default_factory=list)  # expressions that mean the last step's number
    fixed: set[ast.AST] = field(default_factory=set)  # sizes that must not change
    merges: set[str] = field(default_factory=set)
    bounds: set[Size] = field(default_factory=set)  # what masks compare the global position with
    sees_padding: bool = False  # an accumulator would take in the padding of a ragged block
    risk: Declined | None = None  # why a fix would be unsafe

    def follow_links(self) -> None:
        """Two sizes may be lined up before either meets a block, as when a scratch buffer is cleared."""
        links = set(self.links)
        for site in self.sites:
            reached = [link for link in self.links if link in links and site in link]
            links.difference_update(reached)
            self.sites += [other for link in reached for other in link if other not in self.sites]


def outline(thing: Thing | None) -> object:
    """What matters of a value to the next round of a loop."""
    match thing:
        case Group(members):
            return list(map(outline, members))
        case Tensor():
            return thing.lane, thing.fold is None, thing.is_total, thing.padding, thing.is_magnitude
        case Index(size):
            return size.mentions(STEP), size.mentions(BLOCK)
    return None


def is_row(index: Index) -> bool:
    """A TPU has long wanted iotas of two dimensions, so kernels make one of shape `(1, size)`."""
    return [extent.size for extent in index.shape[:-1]] == [ONE] and not index.size.mentions(iota(-2))


def iota(from_end: int) -> Size:
    return Size.unknown(f"iota {from_end}")
