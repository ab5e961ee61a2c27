"""What arithmetic, comparisons and reductions make of a kernel's values."""

from __future__ import annotations

import ast
import math
import operator
from collections.abc import Sequence
from dataclasses import replace
from itertools import zip_longest

from jaxfix.codemods.analysis.arrays.formulas import ARITHMETIC
from jaxfix.codemods.analysis.arrays.inference import Arrays
from jaxfix.codemods.analysis.arrays.operations import KEEP_ZERO, MAGNITUDES, PREDICATES
from jaxfix.codemods.analysis.arrays.sizes import BLOCK, ONE, STEPS, ZERO, Size
from jaxfix.codemods.analysis.routes import Source
from jaxfix.codemods.editing.fix import Declined
from jaxfix.codemods.rules.block_shape.tensors import (
    LANE,
    STEP,
    UNIT,
    Behaviour,
    Extent,
    Fold,
    Group,
    Index,
    Phase,
    Shape,
    StepTest,
    Tensor,
    Thing,
    dependent,
    iota,
    unresolved,
)

PER_BLOCK = "the kernel uses a reduction over one block, so block boundaries are part of its result"
MIXES = "the kernel mixes the positions within a block, so block boundaries may be part of its result"
_STEP_AS_DATA = "the kernel uses the step number or the block size as data"
_FORMULAS = {
    "add": ast.Add,
    "subtract": ast.Sub,
    "multiply": ast.Mult,
    "floor_divide": ast.FloorDiv,
    "mod": ast.Mod,
}
_COMPARISONS = ("lt", "le", "gt", "ge", "eq", "ne")
_OPPOSITE: dict[str, Phase] = {"first": "later", "later": "first"}


class Algebra:
    """`block` and `steps` are the old size and grid; `lengths` are ways to say how long the arrays are."""

    def __init__(self, arrays: Arrays, block: Size, steps: Size, lengths: Sequence[Size]) -> None:
        self.arrays, self.block, self.steps, self.lengths = arrays, block, steps, lengths
        self.behaviour = Behaviour()

    def tensor(self, thing: Thing) -> Tensor:
        match thing:
            case Tensor():
                return thing
            case Source():
                return Tensor(constant=self._number(thing))
            case Index():
                return self._settled(thing)
            case StepTest():
                raise dependent(_STEP_AS_DATA)
            case Group(members):
                return self.combine("", members)
        raise unresolved("the kernel uses a reference in a way that is not understood")

    def plain(self, thing: Thing) -> Tensor:
        """A value as an operand of something that is no part of an accumulation."""
        value = self.tensor(thing)
        if value.fold is None:
            return value
        if value.fold.merge or not value.fold.total or not value.is_total or value.lane:
            raise dependent(PER_BLOCK)
        value.fold.total[0].is_finished = True
        return replace(value, fold=None)

    def extent(self, thing: Thing) -> Extent:
        if isinstance(thing, Source):
            return Extent(self.arrays.size(thing), (thing,))
        if not isinstance(thing, Index):
            return Extent()
        if thing.size != BLOCK and _is_tied(thing.size):
            raise dependent(MIXES)
        return Extent(thing.size, thing.sites)

    def fix(self, *extents: Extent) -> None:
        """Note that the result depends on some sizes."""
        if any(extent.size == BLOCK for extent in extents):
            raise dependent(MIXES)
        self.behaviour.fixed.update(site.node for extent in extents for site in extent.sites)

    def follow(self, extent: Extent) -> None:
        """Note that a size must be the block's."""
        if extent.size == self.block and extent.sites:
            self.behaviour.sites += extent.sites
        elif extent.size is None or (extent.size != BLOCK and (extent.size - self.block).value is None):
            self.behaviour.risk = Declined(
                "check that every array which the kernel reads whole still broadcasts",
                "whole-array-broadcast",
            )
        elif extent.size != BLOCK:
            raise dependent("the kernel lines each block up with something of a fixed size")

    def meet(self, first: Extent, second: Extent) -> Extent:
        """The extent of two dimensions that are broadcast together."""
        if ONE in (first.size, second.size):
            return second if first.size == ONE else first
        if BLOCK in (first.size, second.size):
            self.follow(first)
            self.follow(second)
            return LANE
        if first.sites and second.sites:
            self.behaviour.links.append(tuple(dict.fromkeys(first.sites + second.sites)))
            return Extent(first.size, self.behaviour.links[-1])
        self.fix(first, second)
        return Extent(first.size or second.size)

    def broadcast(self, first: Shape | None, second: Shape | None) -> Shape | None:
        if first is None or second is None:
            known = first or second or ()
            met = tuple(self.meet(extent, Extent()) for extent in known)
            return met if LANE in met else None
        pairs = zip_longest(first[::-1], second[::-1], fillvalue=UNIT)
        return checked(tuple(self.meet(*pair) for pair in pairs)[::-1])

    def apply(self, name: str, operands: Sequence[Thing]) -> Thing:
        """An elementwise function, by its name in `jax.numpy`."""
        if any(isinstance(operand, StepTest) for operand in operands):
            return self._by_step(name, operands)
        if any(isinstance(each, Index) for each in operands) and (formula := self._formula(name, operands)):
            return formula
        values = [self.tensor(operand) for operand in operands]
        return self._merged(name, values) or self.combine(name, values)

    def combine(self, name: str, operands: Sequence[Thing]) -> Tensor:
        values = [self.plain(operand) for operand in operands]
        result = self._joined(values)
        if result.is_total and result.lane:
            raise dependent("each block is computed from the blocks before it")
        result.padding = _padding(name, values)
        is_start = name == "eq" and any(value.constant == 0 for value in values)
        if not is_start and not (name == "logical_and" and all(value.steps for value in values)):
            result.steps = frozenset()
        is_whole = all(
            value.is_integral or type(value.constant) is int for value in values[name == "where" :]
        )
        result.is_integral = name in PREDICATES or (is_whole and name in ("where", "add", "multiply", "abs"))
        is_square = name == "multiply" and operands[0] is operands[-1]
        result.is_magnitude = (name in MAGNITUDES or is_square) or (
            name == "where" and all(each.is_magnitude or each.constant == 0 for each in values[1:])
        )
        if name == "negative" and values[0].constant is not None:
            result.constant = -values[0].constant
        return result

    def reduce(self, merge: str, thing: Thing, axes: set[int] | None, keeps: bool) -> Tensor:
        """`axes` count from the end; None means all."""
        value = self.tensor(thing)
        if value.shape is None:
            return replace(self.plain(value), shape=() if axes is None and not keeps else None, constant=None)
        rank = len(value.shape)
        axes = set(range(-rank, 0)) if axes is None else axes
        self.fix(*(extent for at, extent in enumerate(value.shape, -rank) if at in axes and at != value.lane))
        shape = tuple(
            UNIT if at in axes else e for at, e in enumerate(value.shape, -rank) if keeps or at not in axes
        )
        if value.fold and value.fold.merge == merge != "" and not value.fold.total:
            return replace(value, shape=shape)
        if value.lane not in axes:
            padding = value.padding if merge and (merge != "add" or value.padding == 0) else None
            return replace(self.plain(value), shape=shape, constant=None, padding=padding)
        if value.fold and not value.is_total:
            raise dependent(PER_BLOCK)
        if value.fold:
            return self._collapsed(merge, value.fold, shape)
        if not merge:
            raise dependent(PER_BLOCK)
        is_least = merge == "maximum" and value.is_magnitude and value.padding == 0
        fold = Fold(merge, padding=-math.inf if is_least else value.padding)
        return Tensor(shape, fold=fold, is_integral=value.is_integral)

    def _collapsed(self, merge: str, fold: Fold, shape: Shape) -> Tensor:
        """The closing reduction of a scratch buffer that has one accumulator for each position."""
        ref = fold.total[0] if fold.total and not fold.merge else None
        start = ref.starts[""].constant if ref and "" in ref.starts else None
        if not ref or set(ref.merged_by.values()) != {merge} or start is None or (merge == "add" and start):
            raise dependent(PER_BLOCK)
        return Tensor(shape, is_total=True)

    def _joined(self, values: Sequence[Tensor]) -> Tensor:
        shape: Shape | None = ()
        for value in values:
            shape = self.broadcast(shape, value.shape)
        steps = frozenset(axis for value in values for axis in value.steps)
        return Tensor(shape, is_total=any(value.is_total for value in values), steps=steps)

    def _merged(self, name: str, values: list[Tensor]) -> Tensor | None:
        """One step of an accumulation, or a block's share of a sum scaled on its way there."""
        shares = [value for value in values if value.fold and value.fold.merge]
        totals = [value for value in values if value.fold and not value.fold.merge]
        rest = [value for value in values if not value.fold]
        merge = "add" if name == "subtract" and values[1] not in totals else name
        folds = [value.fold for value in totals + shares if value.fold]
        if any(value.is_total for value in rest) or sum(bool(fold.total) for fold in folds) > 1 or not folds:
            return None
        if len(values) == 2 and merge in ("add", "maximum", "minimum") and all(value.lane for value in rest):
            if any(fold.merge not in ("", merge) for fold in folds) or (rest and not totals):
                return None
            paddings = {value.fold.padding if value.fold else value.padding for value in shares + rest}
            total = next((fold.total for fold in folds if fold.total), None)
            fold = Fold(merge, total, paddings.pop() if len(paddings) == 1 else None)
        elif name in ("multiply", "negative") or (name == "divide" and values[0] in shares):
            if len(folds) > 1 or folds[0].merge != "add" or folds[0].total or any(each.lane for each in rest):
                return None
            fold = folds[0]
        else:
            return None
        return replace(self._joined(values), fold=fold)

    def _by_step(self, name: str, operands: Sequence[Thing]) -> Thing:
        test = next(operand for operand in operands if isinstance(operand, StepTest))
        others = [
            self.tensor(operand) for operand in operands if operand is not test and not _same(operand, test)
        ]
        if name == "logical_not" and test.phase in _OPPOSITE:
            return StepTest(_OPPOSITE[test.phase])
        if name == "logical_and" and not any(other.lane or other.fold or other.is_total for other in others):
            return test
        if name == "where" and operands[0] is test and len(others) == 2 and test.phase in _OPPOSITE:
            start, later = others if test.phase == "first" else others[::-1]
            merge = later.fold.merge if later.fold else ""
            is_start = start.fold == Fold(merge, padding=start.fold.padding) if start.fold else not merge
            if later.fold and later.fold.total and is_start and not start.lane and not start.is_total:
                ref, slot = later.fold.total
                ref.starts[slot] = replace(start, fold=None)
                return later
        raise dependent(_STEP_AS_DATA)

    def _formula(self, name: str, operands: Sequence[Thing]) -> Thing | None:
        terms = [term for term in map(self._term, operands) if term]
        if name == "negative" and terms:
            return Index(-terms[0].size, terms[0].shape)
        if len(terms) != 2 or len(operands) != 2 or name not in (*_FORMULAS, *_COMPARISONS):
            return None
        left, right = terms
        if name in _COMPARISONS:
            return self._compared(name, left, right)
        if name in ("floor_divide", "mod") and (left.shape or right.shape or not right.size.terms):
            return None
        for step, factor in ((left, right), (right, left)):
            is_offset = name == "multiply" and step.size.mentions(STEP) and not step.size.mentions(BLOCK)
            if is_offset and factor.size == self.block and factor.sites:
                self.behaviour.sites += factor.sites
                return Index(step.size * BLOCK, step.shape)
        self.fix(*(Extent(None, term.sites) for term in terms))
        size = ARITHMETIC[_FORMULAS[name]](left.size, right.size)
        return Index(size, self.broadcast(left.shape, right.shape) or ())

    def _term(self, thing: Thing) -> Index | None:
        if isinstance(thing, Source):
            return Index(self.arrays.size(thing), sites=(thing,))
        if isinstance(thing, Tensor) and thing.shape == () and not (thing.fold or thing.is_total):
            return Index(Size.unknown(f"scalar {id(thing)}"))
        return thing if isinstance(thing, Index) else None

    def _compared(self, name: str, left: Index, right: Index) -> Thing | None:
        difference, shape = left.size - right.size, self.broadcast(left.shape, right.shape) or ()
        if difference.value is not None and not shape:
            self.fix(Extent(None, (*left.sites, *right.sites)))
            return Tensor(constant=getattr(operator, name)(difference.value, 0), is_integral=True)
        if not difference.mentions(STEP):
            return None
        # Either `excess < 0` or, for == and !=, `excess == 0`.
        excess = {"le": difference - ONE, "gt": -difference, "ge": -difference - ONE}.get(name, difference)
        if not shape and name not in ("eq", "ne") and STEP * BLOCK - excess in self.lengths:
            return Tensor(constant=1, is_integral=True)  # every block starts inside the array
        if not shape:
            return self._step_test(name, excess, (*left.sites, *right.sites))
        value = replace(self._settled(Index(difference, shape)), is_integral=True)
        position = STEP * BLOCK + iota(value.lane or 0)
        if name not in ("eq", "ne"):
            inside, outside = self._is_bound(position - excess), self._is_bound(excess + position + ONE)
            value.padding = 0 if inside else 1 if outside else None
        return value

    def _step_test(self, name: str, excess: Size, sites: tuple[Source, ...]) -> StepTest:
        if name in ("eq", "ne"):
            number = STEP - excess if (excess + STEP).mentions(STEP) else STEP + excess
            if number == ZERO:
                return StepTest("first" if name == "eq" else "later")
            written = [site for site in sites if self.arrays.size(site) == number]
            if name == "eq" and (number == STEPS - ONE or (number == self.steps - ONE and written)):
                self.behaviour.last_steps += written
                return StepTest("last")
        elif excess in (STEP - ONE, -STEP):
            return StepTest("first" if excess == STEP - ONE else "later")
        elif excess == STEPS - ONE - STEP - ONE:
            return StepTest("last")
        raise dependent(_STEP_AS_DATA)

    def _is_bound(self, bound: Size) -> bool:
        """Whether positions below a bound are inside the array. A bound from run time is trusted."""
        if _is_tied(bound):
            return False
        self.behaviour.bounds.add(bound)
        margins = [margin for length in self.lengths if (margin := (length - bound).value) is not None]
        is_length_known = any(length.value is not None for length in self.lengths)
        return min(margins) >= 0 if margins else bound.value is None and not is_length_known

    def _settled(self, index: Index) -> Tensor:
        """A formula as data. It may depend on the step only through the global position."""
        rank, rest = len(index.shape), index.size
        shape, is_scaled_by_size = list(index.shape), False
        for at in range(-rank, 0):
            scale = rest.coefficient(iota(at))
            remainder = rest - scale * (STEP * BLOCK + iota(at))
            if scale.terms and rest.mentions(STEP) and not remainder.mentions(STEP):
                self.follow(shape[at])
                shape[at], rest = LANE, remainder
                is_scaled_by_size = is_scaled_by_size or _is_tied(scale)
            elif rest.mentions(iota(at)):
                self.fix(shape[at])
                shape[at] = Extent(shape[at].size)
        if _is_tied(rest) or is_scaled_by_size:
            raise dependent(_STEP_AS_DATA)
        self.fix(Extent(None, index.sites))
        return Tensor(checked(tuple(shape)), constant=index.size.value, is_integral=True)

    def _number(self, source: Source) -> float | None:
        origin = self.arrays.origins.origin(source)
        number = None if origin.path else self.arrays.analysis.constant(origin.expr)
        if isinstance(number, int | float):
            return number
        match origin.node:
            case ast.UnaryOp(ast.USub(), operand):
                number = self._number(origin.at(operand))
                return None if number is None else -number
            case ast.BinOp(left, ast.Mult(), right):
                factors = self._number(origin.at(left)), self._number(origin.at(right))
                return factors[0] * factors[1] if factors[0] and factors[1] else None
            case ast.Call(ast.Name("float" | "int"), [ast.Attribute() as inner]):
                return self._number(origin.at(inner))
            case ast.Attribute(ast.Call(), "min" | "max" as end):  # of `finfo` or `iinfo`
                return math.inf if end == "max" else -math.inf
            case ast.Call(ast.Name("float"), [ast.Constant("inf" | "-inf" as text)]):
                return float(text)
        return math.inf if self.arrays.analysis.name(origin.expr).endswith(".inf") else None


def checked(shape: Shape) -> Shape:
    if sum(extent.size == BLOCK for extent in shape) > 1:
        raise dependent(MIXES)
    return shape


def _is_tied(size: Size) -> bool:
    return any(map(size.mentions, (STEP, STEPS, BLOCK)))


def _same(thing: Thing, test: StepTest) -> bool:
    return isinstance(thing, StepTest) and thing.phase == test.phase


def _padding(name: str, values: list[Tensor]) -> float | None:
    """What an elementwise result holds beyond the end of the array."""
    held = [value.padding if value.constant is None else value.constant for value in values]
    if name == "where" and len(values) == 3:
        return None if held[0] is None else held[1 if held[0] else 2]
    if name == "logical_and":
        return 0 if 0 in held else None
    if name == "logical_not":
        return None if held[0] is None else int(not held[0])
    if name == "multiply" and all(value.is_integral for value in values) and 0 in held:
        return 0
    is_power = name == "power" and (values[-1].constant or 0) > 0
    varying = [value.padding for value in values if value.lane or name in ("add", "subtract")]
    keeps_zero = name in KEEP_ZERO or name in ("add", "subtract") or is_power
    return 0 if keeps_zero and varying and all(padding == 0 for padding in varying) else None
