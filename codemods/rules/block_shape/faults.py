"""Which blocks of a call the target rejects."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from jaxfix.codemods.analysis.arrays.assertions import holding_at
from jaxfix.codemods.analysis.arrays.facts import KEY
from jaxfix.codemods.analysis.arrays.inference import Arrays
from jaxfix.codemods.analysis.arrays.operations import DTYPES
from jaxfix.codemods.analysis.arrays.sizes import ONE, ZERO, Size
from jaxfix.codemods.analysis.lexical import has_match
from jaxfix.codemods.analysis.module import Module
from jaxfix.codemods.analysis.origin_choices import trail_to, trails
from jaxfix.codemods.analysis.origins import PALLAS
from jaxfix.codemods.analysis.paths import conditions
from jaxfix.codemods.analysis.project import Project
from jaxfix.codemods.analysis.routes import Source
from jaxfix.codemods.analysis.skim import skim_of
from jaxfix.codemods.analysis.values import Function
from jaxfix.codemods.checking.settings import Settings
from jaxfix.codemods.rules.block_shape import hardware
from jaxfix.codemods.rules.block_shape.hardware import CHIPS, WIDEST_BITS, Demand
from jaxfix.codemods.rules.block_shape.launches import GPU_WORDS, Block, Launch
from jaxfix.codemods.rules.block_shape.platforms import is_off_tpu

_X64 = r"""(?i)enable_x64(?:["']\]?\s*[,=]\s*["']?(?:True|1)|\((?:True)?\))"""
_OTHER_PLATFORM = re.compile(r"(?i)cpu|gpu|cuda|rocm|interpret|[abh]100|sm_?\d")


class Fault(NamedTuple):
    block: Block
    size: int
    row: ast.expr | None = None  # the number, if the size is one of several, as in a table
    dtypes: tuple[str, str] = ("", "")  # for a table by dtype: the one that is looked up, and the row's


class Target:
    """The release and chip that the code is for."""

    def __init__(self, project: Project, settings: Settings) -> None:
        self.project, self.settings = project, settings
        named = CHIPS.get(settings.tpu or "")
        self._chunks = [named] if named else sorted(set(CHIPS.values()))

    def minds(self, module: Module, size: int) -> bool:
        """Whether a size that a TPU rejects is worth a finding in a module, which may never meet one."""
        return self._is_for_tpu(module) or not (self.spares(module) or hardware.is_power_of_two(size))

    def spares(self, module: Module) -> bool:
        """Whether a module is written for a GPU alone."""
        prefixes = skim_of(self.project, module.path).prefixes
        return not self._is_for_tpu(module) and any(f"{PALLAS}.{w}" in prefixes for w in (*GPU_WORDS, "gpu"))

    def _is_for_tpu(self, module: Module) -> bool:
        return bool(self.settings.tpu) or f"{PALLAS}.tpu" in skim_of(self.project, module.path).prefixes

    def dtype(self, fault: Fault, block: Block) -> str:
        element = block.operand.array.element
        return fault.dtypes[1] if element == fault.dtypes[0] != "" else element

    def bits(self, launch: Launch, dtype: str) -> int | None:
        known = dtype if dtype in DTYPES else self.settings.dtype
        return launch.observed_bits.get(dtype) or (
            hardware.bits_of(known, self.settings.target) if known else None
        )

    def is_exempt(self, dtype: str) -> bool:
        """Keys and true 64-bit types follow other rules."""
        is_wide = dtype in DTYPES and dtype.endswith("64")
        return dtype == KEY or (
            is_wide and bool(self.project.files_where(has_match, _X64, among=("x64", "X64")))
        )

    def demand(
        self,
        rank: int,
        at: int,
        bits: int,
        length: int | None,
        *,
        of_every_chip: bool,
        chunk: int | None = None,
    ) -> Demand:
        if at == rank - 2 and not of_every_chip:  # a new size suits older compilers too
            return hardware.rows_demand(self.settings.minimum, bits, length)
        if rank > 1:
            return hardware.trailing_demand(at - rank, length)
        return hardware.rank1_demand(
            self.settings.target, chunk or self._chunks[-of_every_chip], bits, length
        )

    def demand_of(
        self,
        launch: Launch,
        block: Block,
        fault: Fault,
        unknown_bits: int,
        length: int | None,
        of_every_chip: bool = True,
    ) -> Demand:
        if block.rank > 1 and block.operand.spec and block.operand.spec.is_in_smem:
            return hardware.trailing_demand(block.at - block.rank, length)
        bits = self.bits(launch, self.dtype(fault, block)) or unknown_bits
        return self.demand(
            block.rank, block.at, bits, length, of_every_chip=of_every_chip, chunk=launch.chunk
        )

    def spoilt_by_vmap(self, launch: Launch, block: Block) -> bool:
        """A rank-1 block becomes one row of a larger one."""
        if not (launch.is_vmapped and block.rank == 1 and block.dimension.motion.axes):
            return False
        bits = self.bits(launch, block.operand.array.element) or WIDEST_BITS
        return not hardware.rows_demand(self.settings.minimum, bits, None).allows(1)

    def needs_no_callers(self, arrays: Arrays, size: Source) -> bool:
        """Whether a rank-1 size suits any array, or is found by a search and cannot be known."""
        origins, multiple = arrays.origins, Size.of(self._chunks[0])
        call = origins.call(origin := origins.origin(size))
        results = origins.results(call.func, call, ()) if call and isinstance(call.func, Function) else []
        ends = [origin, *map(origins.origin, results)]
        if not all(step.binding for end in ends for step in end.route):
            return False  # a caller may make the object with another value
        return all(
            arrays.size(end) % multiple == ZERO or _is_searched(arrays, end) for end in ends[1:] or ends
        )

    def faults(self, arrays: Arrays, launch: Launch) -> list[list[Fault]]:
        """In groups that are mended together: the sizes that are certain, then each bad row of a table."""
        groups: dict[ast.AST | None, list[Fault]] = {}
        for block in (each for each in launch.blocks if each.at >= each.rank - 2):
            is_certain = launch.number(block.dimension.size) is not None
            for fault in _sizes(arrays, launch, block):
                length = launch.length(block)
                demand = self.demand_of(launch, block, fault, WIDEST_BITS, length, of_every_chip=False)
                if fault.size < 1 or block.dimension.size in block.lengths or demand.allows(fault.size):
                    continue
                # Where the length is unknown, a small power of two is too often the array's own.
                is_likely_whole = (
                    (launch.is_tunable or not is_certain)
                    and block.rank > 1
                    and hardware.is_power_of_two(fault.size)
                )
                if length is None and (is_likely_whole or _is_whole(arrays, launch, block, fault.size)):
                    continue
                if (length or _moves(arrays, launch, block)) and not self.is_exempt(
                    block.operand.array.element
                ):
                    groups.setdefault(None if is_certain else fault.row, []).append(fault)
        return list(groups.values())


def _is_searched(arrays: Arrays, size: Source) -> bool:
    steps = (each.statement for each in arrays.analysis.bindings(size.expr) if each.kind == "augment")
    return any(
        isinstance(getattr(step, "op", None), ast.Add | ast.Mult)
        and isinstance(size.module.parent(step), ast.While)
        for step in steps
    )


def written_at(arrays: Arrays, fault: Fault) -> Source | None:
    """The number in the source that gives a block its size."""
    end = trail_to(arrays.origins, fault.block.dimension.site, fault.row)[-1]
    return end if _number(arrays, end) == fault.size else None


def _number(arrays: Arrays, end: Source) -> int | None:
    """A constant, as opposed to a size that is worked out from what a caller passes."""
    is_written = isinstance(end.node, ast.Constant | ast.BinOp) and not end.path
    return arrays.size(Source(end.expr._replace(frame=None))).value if is_written else None


def _sizes(arrays: Arrays, launch: Launch, block: Block) -> Iterator[Fault]:
    site, known = block.dimension.site, launch.number(block.dimension.size)
    if known is not None and _is_aligned(block, known):
        return
    origin = arrays.origins.origin(site)
    options = [t for t in trails(arrays.origins, site) if t[-1].node is not origin.node]
    numbered = [(trail, number) for trail in options if (number := _number(arrays, trail[-1]))]
    if known is not None:
        rows = [trail for trail, number in numbered if number == known]
        if len(rows) > 1:
            rows.sort(key=lambda trail: _dtypes(arrays, trail)[1] != block.operand.array.dtype)
        yield Fault(block, known, rows[0][-1].node if rows else None)
    elif not launch.fact and block.dimension.motion.axes:
        for trail, number in numbered:
            if not _is_aligned(block, number) and _may_be_chosen(arrays, trail, number):
                yield Fault(block, number, trail[-1].node, _dtypes(arrays, trail))


def _is_aligned(block: Block, size: int) -> bool:
    """Whether a size is fine for any array, which then need not be inferred."""
    return block.rank > 1 and hardware.trailing_demand(block.at - block.rank, None).allows(size)


def _may_be_chosen(arrays: Arrays, trail: list[Source], number: int) -> bool:
    """For a TPU, and for an array of another length than the number."""
    for before, point in pairwise(trail):
        call = arrays.origins.call(before._replace(path=()))
        if call and call.name in ("builtins.min", "builtins.max"):
            others = [arrays.size(each).value for each in map(before.beside, call.args) if each]
            pick = min if call.name == "builtins.min" else max
            # With no caller in sight, `min(n, 100)` may be meant for arrays that are never longer.
            is_called = before.expr.frame is not None and before.expr.frame.site is not None
            is_bound = pick is max or (isinstance(point.node, ast.Constant) and not is_called)
            if pick(filter(None, [number, *others])) != number or (is_bound and None in others):
                return False
        tests = [test.text for test, _ in conditions(point.expr)] + [ast.unparse(key) for key in _keys(point)]
        if any(re.search(rf"(?<![\w.]){number}\b", text) for text in tests) or is_off_tpu(
            arrays.origins, point.expr
        ):
            return False
        if any(_OTHER_PLATFORM.search(ast.unparse(key)) for key in _keys(point)):
            return False
    return number > 1


def _keys(point: Source) -> list[ast.expr]:
    """The key of a table's row."""
    table = point.module.parent(point.node)
    pairs = zip(table.keys, table.values, strict=True) if isinstance(table, ast.Dict) else ()
    return [key for key, value in pairs if key and value is point.node]


def _dtypes(arrays: Arrays, trail: list[Source]) -> tuple[str, str]:
    for lookup, row in pairwise(trail):
        keys = (row.at(node) for key in _keys(row) for node in getattr(key, "elts", [key]))
        own = [dtype for dtype in map(arrays.dtype, keys) if dtype in DTYPES]
        parts = (
            arrays.origins.origin(lookup.at(n))
            for n in ast.walk(lookup.node)
            if own and isinstance(n, ast.expr)
        )
        asked = [
            arrays.dtype(p.at(n))
            for p in parts
            for n in ast.walk(p.node)
            if isinstance(n, ast.Attribute) and n.attr == "dtype"
        ]
        if len(own) == 1 and asked:
            return asked[0], own[0]
    return "", ""


def _is_whole(arrays: Arrays, launch: Launch, block: Block, size: int) -> bool:
    """For an array of unknown length. Those that one grid axis cuts alike are taken to be equally long."""
    own, site = block.dimension, Source(launch.site)
    alike = [b for b in launch.blocks if (b.dimension.motion, b.dimension.size) == (own.motion, own.size)]
    tested = [{arrays.size(site.at(side)) for side in each} for each in holding_at(site.module, site.node)]
    return any(
        launch.length(other) == size
        or _sliced_to(arrays, other) == own.size
        or any({own.size, length} in tested for length in other.lengths)
        for other in (alike if own.motion.is_identity else [block])
    )


def _sliced_to(arrays: Arrays, block: Block) -> Size | None:
    """The `n` of `x[:n]`."""
    array = arrays.origins.origin(block.operand.value) if block.operand.value and block.at == 0 else None
    match array and array.node:
        case ast.Subscript(_, ast.Slice(None, ast.expr() as end, None)) if array:
            return arrays.size(array.at(end))
    return None


def _moves(arrays: Arrays, launch: Launch, block: Block) -> bool:
    """A block that stays in one place is taken to be its whole array."""
    motion = block.dimension.motion
    if not motion.is_known and block.rank > 1:
        return False
    if launch.grid is None:
        return bool(motion.axes)
    return any(arrays.size(steps) != ONE for axis, steps in enumerate(launch.grid) if axis in motion.axes)
