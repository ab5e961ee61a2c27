"""One grid axis of one call: whether its block size can change, and on what terms."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass

from jaxfix.codemods.analysis.arrays.assertions import checked_in
from jaxfix.codemods.analysis.arrays.inference import Arrays
from jaxfix.codemods.analysis.arrays.sizes import Size
from jaxfix.codemods.analysis.frames import stack_of
from jaxfix.codemods.analysis.routes import Source
from jaxfix.codemods.analysis.scopes import function_of
from jaxfix.codemods.analysis.values import Const
from jaxfix.codemods.editing.fix import Declined
from jaxfix.codemods.rules.block_shape.algebra import Algebra
from jaxfix.codemods.rules.block_shape.kernels import Interpreter
from jaxfix.codemods.rules.block_shape.launches import Arguments, Block, Launch, Operand, read_launch
from jaxfix.codemods.rules.block_shape.specs import Dimension
from jaxfix.codemods.rules.block_shape.tensors import (
    LANE,
    Behaviour,
    Extent,
    Ref,
    Thing,
    dependent,
    unresolved,
)

PARTIAL = "the grid covers only part of the array, and another size would cover another part", "partial-grid"
_FORMULAS = (ast.BinOp, ast.UnaryOp, ast.Compare, ast.IfExp, ast.Call)


@dataclass(eq=False)
class Axis:
    launch: Launch
    index: int
    blocks: list[Block]
    size: Size
    steps: Source
    extent: Size  # how many elements the grid is meant to cover
    is_fixed_length: bool  # whether that is the same whoever calls
    behaviour: Behaviour
    risk: Declined | None = None
    needs_padding: bool = False  # its accumulators rely on the zeros that its arrays are padded with

    @property
    def sites(self) -> list[Source]:
        return [block.dimension.site for block in self.blocks] + self.behaviour.sites


def blocks_on(launch: Launch, index: int) -> list[Block]:
    return [block for block in launch.blocks if index in block.dimension.motion.axes]


def read_axis(arrays: Arrays, launch: Launch, index: int, is_padded: bool = False) -> Axis:
    if not launch.is_complete or launch.grid is None or launch.scratch is None or index >= len(launch.grid):
        raise Declined("the call's grid, specs or scratch shapes cannot all be resolved", "unresolved-call")
    if Arguments(arrays, launch.site).is_for_gpu():
        raise Declined("a GPU kernel cannot take a ragged block", "shared-size")
    blocks, steps = blocks_on(launch, index), launch.grid[index]
    size = _common_size(blocks)
    lengths = [
        length for block in sorted(blocks, key=lambda b: not b.operand.is_output) for length in block.lengths
    ]
    behaviour = _run_kernel(Algebra(arrays, size, arrays.size(steps), lengths), launch, index, is_padded)
    extent = _extent(arrays, launch, blocks, steps, behaviour.sees_padding)
    is_fixed = extent.value is not None and _is_fixed_length(arrays, launch, index)
    axis = Axis(launch, index, blocks, size, steps, extent, is_fixed, behaviour, behaviour.risk, is_padded)
    if _may_mind_a_longer_grid(axis):
        axis.risk = Declined(
            "the grid is not computed from the arrays' length; check that it covers all of them",
            "grid-coverage",
        )
    elif launch.is_aliased and None in (extent.value, size.value) and _may_leave_a_tail(arrays, axis):
        axis.risk = Declined(
            "the grid now covers a last, partial block; check that aliasing was not meant to keep it",
            "grid-coverage",
        )
    return axis


def check_movement(dimension: Dimension) -> None:
    if not dimension.motion.is_known:
        raise Declined("an index map cannot be resolved", "unresolved-call")
    if not dimension.motion.is_identity:
        raise Declined(
            "an index map shifts, reverses or looks up its blocks, so their size may be part of the result",
            "index-map",
        )
    if dimension.kind == "element":
        raise Declined("a block is placed by element, not by block number", "index-map")
    if dimension.kind == "squeezed":
        raise Declined(
            "a squeezed dimension holds one element for each step, and the kernel relies on that",
            "squeezed-dimension",
        )


def _common_size(blocks: list[Block]) -> Size:
    for block in blocks:
        check_movement(block.dimension)
    if len({block.dimension.size for block in blocks}) > 1:
        raise dependent(
            "the blocks on this grid axis differ in size, so block boundaries are part of the result"
        )
    if len({block.operand for block in blocks}) < len(blocks):
        raise Declined("one grid axis moves two dimensions of a block", "index-map")
    return blocks[0].dimension.size


def _run_kernel(algebra: Algebra, launch: Launch, index: int, is_padded: bool) -> Behaviour:
    if launch.kernel is None:
        raise unresolved("the kernel cannot be resolved")
    refs: list[Thing] = [Ref(None, "input") for _ in range(launch.prefetched)]
    for operand in launch.operands:
        is_absent = operand.value and algebra.arrays.analysis.value(operand.value.expr) == Const(None)
        ref = _block_ref(operand, index)
        ref.padding = 0 if is_padded and ref.role == "input" and LANE in (ref.shape or ()) else None
        refs.append(operand.value if operand.value and is_absent else ref)
    refs += [_scratch_ref(algebra, scratch) for scratch in launch.scratch or ()]
    try:
        Interpreter(algebra, index).invoke(launch.kernel.function, refs, launch.kernel.route)
    except ArithmeticError:
        raise unresolved("the kernel's index arithmetic cannot be followed") from None
    behaviour = algebra.behaviour
    behaviour.follow_links()
    if any(site.node in behaviour.fixed for site in behaviour.sites):
        raise dependent("the kernel uses the block size as data")
    return behaviour


def _block_ref(operand: Operand, index: int) -> Ref:
    dimensions = operand.spec and operand.spec.dimensions
    if dimensions is None:
        is_scalar = bool(operand.spec and operand.spec.holds_scalars) and not operand.is_output
        whole = None if is_scalar else operand.array.shape
        return Ref(
            None if whole is None else tuple(map(Extent, whole)), "result" if operand.is_output else "input"
        )
    shape = tuple(
        LANE if index in d.motion.axes else Extent(d.size) for d in dimensions if d.kind != "squeezed"
    )
    return Ref(shape, "input" if not operand.is_output else "block" if LANE in shape else "result")


def _scratch_ref(algebra: Algebra, scratch: Source) -> Ref:
    origins = algebra.arrays.origins
    origin = origins.origin(scratch)
    call = origins.call(origin)
    shape = origin.beside(call.argument(0, "shape")) if call else None
    sites = origins.items(shape) if shape else None
    return Ref(None if sites is None else tuple(map(algebra.extent, sites)), "scratch")


def _extent(arrays: Arrays, launch: Launch, blocks: list[Block], grid: Source, accumulates: bool) -> Size:
    size, steps = blocks[0].dimension.size, arrays.size(grid)
    outputs = [block for block in blocks if block.operand.is_output and launch.length(block)]
    known = [block for block in outputs or blocks if launch.length(block)]
    if len({launch.length(block) for block in known}) > 1:
        raise Declined("the arrays on this grid axis differ in length", "partial-grid")
    length, number = known and launch.length(known[0]), launch.number(size)
    is_whole = tests_the_remainder(arrays, launch, blocks)  # or else the call is never reached
    if length and number and steps.value is not None:
        if steps.value * number < length and not (is_whole and steps.value == length // number):
            raise Declined(*PARTIAL)
        return known[0].lengths[0]
    lengths = [
        each for block in sorted(blocks, key=lambda b: not b.operand.is_output) for each in block.lengths
    ]
    for each in lengths:
        if steps == each.cdiv(size):
            return each
        if steps == each // size or (steps.terms and size == each // steps):
            if length and number and length % number and not is_whole:
                raise Declined(*PARTIAL)
            return each
    if accumulates and (steps * size).value is not None:
        return steps * size
    return _dividend(arrays, grid, size, lengths)


def _dividend(arrays: Arrays, grid: Source, size: Size, lengths: list[Size]) -> Size:
    """The `n` of a grid such as `n // size`, where the source does not tie `n` to an array."""
    steps = arrays.size(grid)
    if any(steps.mentions(length) for length in lengths if length.value is None and len(length.terms) == 1):
        raise Declined(*PARTIAL)
    sizes = [each for part in parts_of(arrays, grid) if (each := arrays.size(part)) not in (size, steps)]
    matches = [each for each in sizes if each.cdiv(size) == steps] or [
        each for each in sizes if each // size == steps
    ]
    if not matches:
        raise Declined(
            "the length is not known, so the grid for another size is not either", "unknown-length"
        )
    return matches[0]


def parts_of(arrays: Arrays, root: Source, *stops: Size) -> Iterator[Source]:
    """The expressions that a size is computed from, outermost first, not going into those among `stops`."""
    pending, seen = [root], set()
    for source in pending:
        origin = arrays.origins.origin(source)
        if (origin.expr, origin.path) in seen:
            continue
        seen.add((origin.expr, origin.path))
        if measured := arrays.measured(origin):
            parts = list(arrays.array(measured).sources)
            parts = (
                parts[origin.path[0] :][:1]
                if origin.path and len(parts) == arrays.array(measured).rank
                else parts
            )
        elif isinstance(origin.node, _FORMULAS) and not origin.path:
            operands = (
                origin.node.args if isinstance(origin.node, ast.Call) else ast.iter_child_nodes(origin.node)
            )
            parts = [origin.at(node) for node in operands if isinstance(node, ast.expr)]
        else:
            continue
        yield from parts
        pending += [part for part in parts if arrays.size(part) not in stops]


def _is_fixed_length(arrays: Arrays, launch: Launch, index: int) -> bool:
    application = launch.application and launch.application._replace(frame=None)
    alone = read_launch(Arguments(arrays, launch.site._replace(frame=None)), application, False)
    if any(alone.length(block) for block in blocks_on(alone, index)):
        return True
    is_passed_in = any(launch.length(block) for block in blocks_on(launch, index))
    steps = arrays.size(alone.grid[index]) if alone.grid and index < len(alone.grid) else None
    return not is_passed_in and steps is not None and steps.value is not None


def may_meet_other_lengths(arrays: Arrays, axis: Axis) -> bool:
    """Whether code out of sight may pass a length that the size does not divide, and get no error."""
    if axis.is_fixed_length or tests_the_remainder(arrays, axis.launch, axis.blocks):
        return False
    callers = [each.frame.function for each in stack_of(axis.launch.site) if each.frame and each.frame.site]
    return not callers or any(
        not f.name.startswith("_") and not function_of(f.module, f.node) for f in callers
    )


def _may_mind_a_longer_grid(axis: Axis) -> bool:
    """Whether the grid may stop short of the arrays' end on purpose. Larger blocks would go further."""
    behaviour = axis.behaviour
    if behaviour.sees_padding or any(axis.extent in block.lengths for block in axis.blocks):
        return False
    is_masked_beyond = any(bound in block.lengths for bound in behaviour.bounds for block in axis.blocks)
    return axis.launch.is_aliased or (bool(behaviour.merges) and is_masked_beyond)


def _may_leave_a_tail(arrays: Arrays, axis: Axis) -> bool:
    """Whether the grid rounds down, with no test in the function that the size divides the length."""
    rounds_up = arrays.size(axis.steps) == axis.extent.cdiv(axis.size)
    return not rounds_up and not tests_the_remainder(arrays, axis.launch, axis.blocks)


def tests_the_remainder(arrays: Arrays, launch: Launch, blocks: list[Block]) -> bool:
    """Whether the function refuses a length that the size does not divide."""
    site = Source(launch.site)
    checks = checked_in(function_of(site.module, site.node) or site.module.tree)
    tested = {
        (arrays.size(site.at(node.left)), arrays.size(site.at(node.right)))
        for test, _ in checks
        for node in ast.walk(test)
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mod)
    }
    return any((length, block.dimension.size) in tested for block in blocks for length in block.lengths)
