"""Integers that are not known yet, in a normal form.

`-(-n // b)`, `(n + b - 1) // b` and `cdiv(n, b)` come out equal, so a grid is recognised by what it
computes and not by how it is spelled.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

Monomial = tuple[str, ...]

_LONGEST_FORM = 2000


class TooComplex(ArithmeticError):
    """The normal form would grow without a useful bound."""


@dataclass(frozen=True)
class Size:
    """A polynomial over named unknowns. A quotient that does not simplify is one more unknown."""

    terms: tuple[tuple[Monomial, int], ...]

    @staticmethod
    def of(number: int) -> Size:
        return _collect([((), number)])

    @staticmethod
    def unknown(name: str) -> Size:
        return _collect([((f"<{name}>",), 1)])

    @property
    def value(self) -> int | None:
        if any(monomial for monomial, _ in self.terms):
            return None
        return sum(factor for _, factor in self.terms)

    def mentions(self, unknown: Size) -> bool:
        name = unknown.terms[0][0][0]
        return any(name in part for monomial, _ in self.terms for part in monomial)

    def coefficient(self, unknown: Size) -> Size:
        return self._split(unknown)[0]

    def __add__(self, other: Size) -> Size:
        return _collect([*self.terms, *other.terms])

    def __neg__(self) -> Size:
        return _collect((monomial, -factor) for monomial, factor in self.terms)

    def __sub__(self, other: Size) -> Size:
        return self + -other

    def __mul__(self, other: Size) -> Size:
        return _collect((tuple(sorted(m + n)), a * b) for m, a in self.terms for n, b in other.terms)

    def __floordiv__(self, divisor: Size) -> Size:
        if not divisor.terms:
            raise ZeroDivisionError
        if self.value is not None and divisor.value is not None:
            return Size.of(self.value // divisor.value)
        whole, rest = self._split(divisor)
        if not rest.terms or (rest.value is not None and (divisor.value or 0) > 0):
            return whole
        if rest.terms[-1][1] < 0:
            whole_again, rest = (divisor - ONE - rest)._split(divisor)
            return whole - whole_again - Size.unknown(f"{rest}//{divisor}")
        return whole + Size.unknown(f"{rest}//{divisor}")

    def __mod__(self, divisor: Size) -> Size:
        return self - self // divisor * divisor

    def cdiv(self, divisor: Size) -> Size:
        return (self + divisor - ONE) // divisor

    def __str__(self) -> str:
        return "+".join("*".join((str(factor), *monomial)) for monomial, factor in self.terms) or "0"

    def _split(self, divisor: Size) -> tuple[Size, Size]:
        """`(whole, rest)` such that `self == whole * divisor + rest`."""
        if len(divisor.terms) > 1:
            return ZERO, self
        ((names, scale),) = divisor.terms
        whole = _collect(
            (tuple(sorted((Counter(monomial) - Counter(names)).elements())), factor // scale)
            for monomial, factor in self.terms
            if Counter(names) <= Counter(monomial) and (factor % scale == 0 or not monomial)
        )
        return whole, self - whole * divisor


def _collect(terms: Iterable[tuple[Monomial, int]]) -> Size:
    total: dict[Monomial, int] = {}
    for monomial, factor in terms:
        total[monomial] = total.get(monomial, 0) + factor
    if sum(factor.bit_length() + sum(map(len, names)) for names, factor in total.items()) > _LONGEST_FORM:
        raise TooComplex
    return Size(tuple(sorted(term for term in total.items() if term[1])))


ZERO, ONE = Size.of(0), Size.of(1)

# Stand-ins for the block size and the number of steps. What holds for them holds after any resizing.
BLOCK, STEPS = Size.unknown("block"), Size.unknown("steps")
