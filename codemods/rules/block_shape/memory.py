"""A kernel's reads and writes: which references hold a block, and which carry a total from step to step."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from types import EllipsisType

from jaxfix.codemods.analysis.arrays.sizes import BLOCK
from jaxfix.codemods.analysis.routes import Source
from jaxfix.codemods.rules.block_shape.algebra import MIXES, PER_BLOCK, Algebra
from jaxfix.codemods.rules.block_shape.tensors import (
    LANE,
    UNIT,
    Extent,
    Fold,
    Index,
    Phase,
    Ref,
    Shape,
    StepTest,
    Tensor,
    Thing,
    Window,
    dependent,
    iota,
    is_row,
    unresolved,
)

Subscript = Thing | slice | EllipsisType | None  # a `slice` is a bare colon

_BY_STEP = "the kernel treats some steps differently from the others"
_CARRIES = "the kernel carries something other than a sum, maximum or minimum from one block to the next"
_HUGE = 1e9  # people write this for infinity


class Memory:
    def __init__(self, algebra: Algebra, axis: int) -> None:
        self.algebra, self.axis = algebra, axis
        self._phase: Phase = "every"
        self._is_certain = True  # whether what runs now precedes every use of this block

    @contextmanager
    def when(self, condition: Thing, holds: bool = True) -> Iterator[None]:
        before = self._phase, self._is_certain
        if isinstance(condition, StepTest):
            test = condition if holds else self.algebra.apply("logical_not", [condition])
            if not isinstance(test, StepTest) or self._phase not in ("every", test.phase):
                raise dependent(_BY_STEP)
            self._phase = test.phase
        else:
            value = self.algebra.plain(condition)
            if value.is_total or value.lane:
                raise dependent(_CARRIES)
            # An inner axis starts afresh for each block of this one.
            self._is_certain &= value.constant is not None or (
                holds and min(value.steps, default=-1) > self.axis
            )
        yield
        self._phase, self._is_certain = before

    def indexed(self, shape: Shape | None, subscripts: Sequence[Subscript]) -> Shape | None:
        scalars = [each for each in subscripts if isinstance(each, Thing) and not isinstance(each, Window)]
        for value in map(self.algebra.plain, scalars):
            if value.shape != () or value.is_total:
                raise unresolved("the kernel looks elements up by index")
        if shape is None:
            if subscripts and len(scalars) == len(subscripts):
                return ()
            if ... in subscripts or not subscripts or all(isinstance(each, slice) for each in subscripts):
                return None
            shape = tuple(Extent() for each in subscripts if each is not None)
        remaining = list(shape)
        spare = len(shape) - sum(each is not None and each is not ... for each in subscripts)
        result = []
        for each in subscripts:
            if each is None:
                result.append(UNIT)
            elif each is ...:
                result += [remaining.pop(0) for _ in range(min(spare, len(remaining)))]
            elif remaining:
                result += self._part(remaining.pop(0), each)
        return (*result, *remaining)

    def _part(self, extent: Extent, subscript: Subscript) -> list[Extent]:
        if isinstance(subscript, slice):
            return [extent]
        if isinstance(subscript, Window) and subscript.is_from_start:
            if extent.size == BLOCK and subscript.extent.size in (BLOCK, self.algebra.block):
                self.algebra.follow(subscript.extent)
                return [LANE]
            if extent.sites and extent.size == subscript.extent.size:
                return [self.algebra.meet(extent, subscript.extent)]
        taken = [subscript.extent] if isinstance(subscript, Window) else []
        self.algebra.fix(extent, *taken)
        return [Extent(each.size) for each in taken]

    def part(self, thing: Thing, subscripts: Sequence[Subscript]) -> Thing:
        """`value[...]`. A new axis leaves a formula a formula."""
        if isinstance(thing, Index) and len(thing.shape) == 1 and list(subscripts) == [slice(None), None]:
            scale = thing.size.coefficient(iota(-1))
            return Index(thing.size + scale * (iota(-2) - iota(-1)), (*thing.shape, UNIT))
        if isinstance(thing, Index) and len(thing.shape) == 1 and list(subscripts) == [None, slice(None)]:
            return Index(thing.size, (UNIT, *thing.shape))
        first, *rest = subscripts or [None]
        if (
            isinstance(thing, Index)
            and is_row(thing)
            and isinstance(first, Source)
            and rest in ([], [slice(None)])
        ):
            return Index(thing.size, thing.shape[1:])
        value = self.algebra.tensor(thing)
        is_reshaping = all(each is None or isinstance(each, slice | EllipsisType) for each in subscripts)
        value = value if is_reshaping or not (value.fold and value.fold.total) else self.algebra.plain(value)
        return replace(value, shape=self.indexed(value.shape, subscripts))

    def load(self, ref: Ref, subscripts: Sequence[Subscript]) -> Tensor:
        shape = self.indexed(ref.shape, subscripts)
        if ref.role in ("input", "block") or ref.is_written:
            return Tensor(shape, padding=ref.padding)
        ref.is_finished |= self._phase == "last"
        # What is read before this step's share has been added lacks the last block at the last step.
        return Tensor(shape, fold=Fold(total=(ref, self._slot(subscripts))), is_total=bool(ref.merged_by))

    def store(self, ref: Ref, subscripts: Sequence[Subscript], thing: Thing) -> None:
        value = self.algebra.tensor(thing)
        target, ref.padding = self.indexed(ref.shape, subscripts), None
        met = self.algebra.broadcast(target, value.shape)
        if met and LANE in met and LANE not in (ref.shape or ()):
            if ref.role != "scratch" or ref.shape is None or target is None or len(met) != len(target):
                raise dependent("every block writes to the same place")
            lane = target[met.index(LANE)]
            ref.shape = tuple(LANE if extent == lane else extent for extent in ref.shape)
            if ref.shape.count(LANE) != 1:
                raise dependent(MIXES)
        if value.fold and value.fold.merge and ref.role in ("result", "scratch") and not ref.is_written:
            self._accumulate(ref, self._slot(subscripts), value.fold)
        else:
            self._overwrite(ref, self._slot(subscripts), self.algebra.plain(value))

    def _overwrite(self, ref: Ref, slot: str, value: Tensor) -> None:
        is_per_block = ref.role == "block" or LANE in (ref.shape or ())
        if (ref.role == "input" and not value.lane) or (
            value.is_total and (is_per_block or ref.role != "result")
        ):
            raise dependent(_CARRIES)
        if (
            self._phase == "first"
            and ref.role in ("result", "scratch")
            and not (value.lane or value.is_total)
        ):
            if _merges(ref, slot) or ref.is_written:
                raise dependent(_CARRIES)
            ref.starts[slot] = value
        elif self._phase != "every" and (is_per_block or self._phase != "last"):
            raise dependent(_BY_STEP)
        elif (ref.role == "scratch" and (ref.starts or ref.merged_by)) or (
            ref.role == "result" and self._phase == "every" and ref.merged_by
        ):
            raise dependent(_CARRIES)
        elif ref.role == "scratch" or (
            ref.role == "result" and not value.is_total and self._phase == "every"
        ):
            ref.is_written |= self._is_certain

    def _accumulate(self, ref: Ref, slot: str, fold: Fold) -> None:
        start = ref.starts.get(slot) or ref.starts.get("")
        if start is None and any(not each.fold for each in ref.starts.values()):
            start = Tensor()  # set by a loop, whose counter cannot be matched with this one
        if self._phase == "first" and fold.total is None and not _merges(ref, slot):
            ref.starts[slot] = Tensor(fold=fold)
        elif fold.total != (ref, slot):
            raise dependent(PER_BLOCK)
        elif start is None:
            raise dependent("the kernel's accumulator is not set at step 0")
        elif self._phase != ("later" if start.fold else "every") or ref.is_finished:
            raise dependent(_BY_STEP)
        elif _merges(ref, slot) - {fold.merge} or (start.fold and start.fold.merge != fold.merge):
            raise dependent(_CARRIES)
        else:
            ref.merged_by[slot] = fold.merge
        self.algebra.behaviour.merges.add(fold.merge)
        self.algebra.behaviour.sees_padding |= not _is_neutral(fold, start.constant if start else None)

    def _slot(self, subscripts: Sequence[Subscript]) -> str:
        """Tells the parts of a reference apart; the whole of it is the empty string."""
        if all(isinstance(each, slice | EllipsisType) for each in subscripts):
            return ""
        return ",".join(map(self._spelled, subscripts))

    def _spelled(self, subscript: Subscript) -> str:
        if isinstance(subscript, Thing) and not isinstance(subscript, Tensor | Window):
            return str(
                subscript.size if isinstance(subscript, Index) else self.algebra.extent(subscript).size
            )
        return str(id(subscript)) if isinstance(subscript, Thing) else str(subscript)


def _merges(ref: Ref, slot: str) -> set[str]:
    """The operations that have accumulated into a slot so far."""
    return {merge for key, merge in ref.merged_by.items() if key == slot or "" in (key, slot)}


def _is_neutral(fold: Fold, start: float | None) -> bool:
    if fold.padding is None or fold.merge == "add":
        return fold.padding == 0
    sign = 1 if fold.merge == "minimum" else -1
    return sign * fold.padding >= _HUGE or (start is not None and sign * fold.padding >= sign * start)
