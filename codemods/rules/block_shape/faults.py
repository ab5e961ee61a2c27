"""Which blocks of a call the target rejects."""

from __future__ import annotations

import ast
import re
from typing import NamedTuple

from jaxfix.codemods.analysis.arrays.assertions import holding_at
from jaxfix.codemods.analysis.arrays.facts import KEY
from jaxfix.codemods.analysis.arrays.inference import Arrays
from jaxfix.codemods.analysis.arrays.operations import DTYPES
from jaxfix.codemods.analysis.arrays.sizes import ONE, Size
from jaxfix.codemods.analysis.module import Module
from jaxfix.codemods.analysis.origins import PALLAS
from jaxfix.codemods.analysis.project import Project
from jaxfix.codemods.analysis.routes import Source
from jaxfix.codemods.analysis.skim import skim_of
from jaxfix.codemods.checking.settings import Settings
from jaxfix.codemods.rules.block_shape import hardware
from jaxfix.codemods.rules.block_shape.hardware import CHIPS, WIDEST_BITS, Demand
from jaxfix.codemods.rules.block_shape.launches import GPU_WORDS, Block, Launch

_X64 = re.compile(rb"""(?i)enable_x64(?:["']\]?\s*[,=]\s*["']?(?:True|1)|\((?:True)?\))""")


class Fault(NamedTuple):
    block: Block
    size: int


class Target:
    """The release and chip that the code is for. `chunk` overrides the chip's, when a log has shown it."""

    def __init__(self, project: Project, settings: Settings, chunk: int | None = None) -> None:
        self.project, self.settings = project, settings
        named = chunk or CHIPS.get(settings.tpu or "")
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

    def bits(self, launch: Launch, dtype: str) -> int | None:
        if dtype in launch.observed_bits:
            return launch.observed_bits[dtype]
        known = dtype if dtype in DTYPES else self.settings.dtype
        return hardware.bits_of(known, self.settings.target) if known else None

    def is_exempt(self, dtype: str) -> bool:
        """Keys and true 64-bit types follow other rules."""
        is_wide = dtype in DTYPES and dtype.endswith("64")
        return dtype == KEY or (
            is_wide and any(_X64.search(self.project.code(p)) for p in self.project.files_with("x64", "X64"))
        )

    def demand(self, rank: int, at: int, bits: int, length: int | None, *, of_every_chip: bool) -> Demand:
        if rank > 1:
            return hardware.trailing_demand(at - rank, length)
        return hardware.rank1_demand(self.settings.target, self._chunks[-of_every_chip], bits, length)

    def faults(self, arrays: Arrays, launch: Launch) -> list[Fault]:
        found = []
        for block in launch.blocks:
            size, length = launch.number(block.dimension.size), launch.length(block)
            if size is None or size < 1 or block.dimension.size in block.lengths:
                continue
            if length is None and _is_whole(arrays, launch, block, size):
                continue
            dtype = block.operand.array.element
            bits = self.bits(launch, dtype) or WIDEST_BITS
            if self.demand(block.rank, block.at, bits, length, of_every_chip=False).allows(size):
                continue
            if (length or _moves(arrays, launch, block)) and not self.is_exempt(dtype):
                found.append(Fault(block, size))
        return found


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
