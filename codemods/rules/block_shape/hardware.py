"""Which block sizes a TPU takes, by chip, dtype and JAX release."""

from __future__ import annotations

from math import isqrt, lcm
from typing import NamedTuple

from jaxfix.codemods.analysis.arrays.operations import DTYPES
from jaxfix.codemods.analysis.versions import Version

LANES, SUBLANES = 128, 8

# Sublanes times lanes. Any multiple of it is a feasible rank-1 size.
CHIPS: dict[str, int] = {
    **dict.fromkeys(("v2", "v3", "v4", "v4i", "v5e", "v5p", "v6e", "7", "7x", "8i"), 1024),
    "8t": 2048,
}

WIDEST_BITS, NARROWEST_ASSUMED_BITS = 32, 4

# A quarter of the smallest VMEM (16 MiB): blocks are double-buffered, and the kernel needs room too.
BLOCK_BUDGET_BYTES = 4 << 20

_POWERS_OF_TWO_SINCE = (0, 9, 2)
_FEW_ROWS_SINCE = (0, 12, 2)
_WIDE_BOOL_SINCE = (0, 4, 36)
_OLD_COMPILER_CHUNK, _OLD_COMPILER_SHORT_ARRAY = 1024, 512


def bits_of(dtype: str, release: Version) -> int:
    return 1 if dtype == "bool" and release < _WIDE_BOOL_SINCE else DTYPES[dtype]


def tile_of(bits: int) -> int:
    return LANES * (32 // bits)


def is_power_of_two(size: int) -> bool:
    return size > 0 and size & (size - 1) == 0


def power_of_two_reaching(size: int) -> int:
    return 1 << (size - 1).bit_length()


class Demand(NamedTuple):
    """What one dimension of one block must be, unless it is as long as its array."""

    multiple: int
    least_power: int | None = None  # a power of two is feasible too, from this one up
    only: int | None = None  # nothing else is feasible
    length: int | None = None

    def allows(self, size: int) -> bool:
        if size == self.length:
            return True
        if self.only:
            return size == self.only
        power = self.least_power is not None and size >= self.least_power and is_power_of_two(size)
        return power or size % self.multiple == 0


def rank1_demand(release: Version, chunk: int, bits: int, length: int | None) -> Demand:
    tile = tile_of(bits)
    if release >= _POWERS_OF_TWO_SINCE:
        return Demand(chunk, least_power=tile, length=length)
    # JAX itself asks only for a multiple of the tile here. The rest is the TPU compiler's.
    short = length is not None and length <= _OLD_COMPILER_SHORT_ARRAY
    only = max(tile, power_of_two_reaching(length)) if length and short else None
    return Demand(max(tile, _OLD_COMPILER_CHUNK), only=only, length=length)


def trailing_demand(from_end: int, length: int | None) -> Demand:
    """For a block of rank 2 or more. `from_end` is -1 for its last dimension."""
    return Demand({-1: LANES, -2: SUBLANES}.get(from_end, 1), length=length)


def rows_demand(release: Version, bits: int, length: int | None) -> Demand:
    """For the second to last dimension of a block in VMEM."""
    return Demand(SUBLANES, least_power=32 // bits if release >= _FEW_ROWS_SINCE else None, length=length)


def next_size(demands: list[Demand], size: int) -> int | None:
    """The smallest size from `size` up that suits every demand whatever the length."""
    multiple = max(demand.multiple for demand in demands)
    rounded = -(-size // multiple) * multiple
    powers = (1 << n for n in range((size - 1).bit_length(), rounded.bit_length()))
    candidates = [demand.only for demand in demands if demand.only] or [*powers, rounded]
    return next((each for each in candidates if all(demand.allows(each) for demand in demands)), None)


def dividing_sizes(demands: list[Demand], size: int, length: int, largest: int) -> list[int]:
    """The feasible divisors of `length`: those above `size`, nearest first, then those below, then itself."""
    small = [each for each in range(1, min(isqrt(length), largest) + 1) if length % each == 0]
    divisors = {*small, *(length // each for each in small)}
    feasible = [each for each in divisors if each <= largest and all(d.allows(each) for d in demands)]
    return sorted(feasible, key=lambda each: (each == length, each < size, abs(each - size)))


def common_multiple(demands: list[Demand], size: int) -> int:
    """What divides every length that both `size` and some feasible size divide."""
    return lcm(size, next_size([demand._replace(length=None) for demand in demands], 1) or 1)


def for_other_lengths(demands: list[Demand], size: int, sizes: list[int], length: int) -> list[int]:
    """The divisors of one length, with those first that divide the most lengths which `size` did."""
    common = common_multiple(demands, size)
    distance = {n: n / size if n > size else (size / n) ** 2 for n in sizes}  # small blocks are slow
    return sorted(sizes, key=lambda n: (n == length, size % n > 0, common % n > 0, distance[n]))
