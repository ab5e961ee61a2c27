"""The blocks that a run or a log saw rejected, and the calls in the source that they belong to."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from jaxfix.codemods.analysis import facts
from jaxfix.codemods.analysis.arrays.facts import ArrayFacts
from jaxfix.codemods.analysis.arrays.operations import DTYPES
from jaxfix.codemods.analysis.arrays.sizes import ZERO, Size
from jaxfix.codemods.analysis.calls import wrapped_functions
from jaxfix.codemods.analysis.facts import Fact, PallasCall, Raised, Site
from jaxfix.codemods.analysis.frames import stack_of
from jaxfix.codemods.analysis.module import Module, first_line
from jaxfix.codemods.analysis.routes import Source
from jaxfix.codemods.analysis.values import Expr
from jaxfix.codemods.rules.block_shape.hardware import LANES
from jaxfix.codemods.rules.block_shape.launches import Block, Launch, Operand, PallasCalls, read_launches
from jaxfix.codemods.rules.block_shape.specs import Dimension, Motion, Spec

_DETAILS = re.compile(
    r"Block spec for (?P<operand>\S{1,200}) in pallas_call .{1,2000}? has block shape "
    r"\((?P<block>.{0,1000}?)\), array shape \((?P<array>[\d, ]{0,200})\)"
)
_DIMENSION = re.compile(r"\w+\((?:block_size=(\d{1,18}))?(?:[^()]|\([^()]*\))*\)|(\d{1,18})|Mapped|None")
_TILE = re.compile(r"tiling size \((\d{1,6}) =")
_CHUNK = re.compile(r"is a multiple of (\d{1,6}), or 3\)")


def observed_launches(calls: PallasCalls, module: Module) -> Iterator[Launch]:
    """A module's calls that had a block rejected, each with the sizes, lengths and dtypes that were seen."""
    known = calls.analysis.facts
    launches = calls.launches_in(module)
    for fact, raised in known.of(Raised) if known.is_log else ():
        shown = [each for each in launches if _is_in(fact, each.site) or _is_in(fact, each.application)]
        shown = shown or [each for each in launches if _has_kernel(calls, each, raised.named)]
        yield from _fitting(fact, shown, _logged_blocks(raised.message))
    seen = set()
    for fact, call in known.of(PallasCall, module):
        key = fact.site[:2], tuple((block.block, block.dtype) for block in call.blocks if block.rejected)
        if fact.site.path == module.path and key[1] and key not in seen:
            seen.add(key)
            yield from _launches_of(calls, module, fact, call, launches)


def _launches_of(
    calls: PallasCalls, module: Module, fact: Fact, call: PallasCall, launches: list[Launch]
) -> list[Launch]:
    own = [each for each in launches if fact.site.is_at(each.site.node)]
    if found := _fitting(fact, own, call.blocks):
        return found
    unbound = read_launches(calls.arrays, own[0].site._replace(frame=None)) if own else ()
    if found := _fitting(fact, list(unbound), call.blocks):
        return found
    nodes = [node for node in fact.site.nodes(module) if isinstance(node, ast.Call)]
    return [_unread(Expr(module, nodes[0]), fact, call)] if nodes else []


def _fitting(fact: Fact, launches: list[Launch], blocks: tuple[facts.Block, ...]) -> list[Launch]:
    """Those that may be the call that was seen, and if possible only those whose callers are in its stack."""
    fitting = list(filter(None, (_observed(launch, fact, blocks) for launch in launches)))
    called = [each for each in fitting if all(_is_in(fact, site) for site in list(stack_of(each.site))[1:])]
    return called or fitting


def _observed(launch: Launch, fact: Fact, blocks: tuple[facts.Block, ...]) -> Launch | None:
    found = replace(launch, fact=fact, read_as=launch, observed={}, observed_bits={})
    for seen in blocks:
        fitting = [operand for operand in launch.operands if _fits(operand, seen)]
        is_labelled = seen.spec or any(operand.label == seen.label for operand in launch.operands)
        named = [each for each in fitting if each.label == seen.label] or fitting * bool(
            seen.spec or not is_labelled
        )
        if not named:
            if seen.rejected:
                return None
            continue
        operand, batched = named[0], len(seen.block) - len(named[0].dimensions)
        found.is_vmapped = batched > 0
        for at, dimension in enumerate(operand.dimensions):
            found.observed[dimension.size] = seen.block[batched + at] or 1
            found.observed.update(dict.fromkeys(Block(operand, at).lengths, seen.shape[batched + at]))
        tile = _TILE.search(seen.rejected)
        bits = DTYPES.get(seen.dtype) or (tile and max(1, 32 * LANES // int(tile[1])))
        # Releases before 0.6 name an operand by the kernel's parameter, which may leave several that fit.
        if bits and (seen.dtype or len({each.array.element for each in named}) == 1):
            found.observed_bits[operand.array.element] = bits
        if chunk := _CHUNK.search(seen.rejected):
            found.chunk = int(chunk[1])
    return found


def _unread(site: Expr, fact: Fact, call: PallasCall) -> Launch:
    """A call in an installed library, or one whose specs the source does not show, from the run alone."""
    operands = []
    for seen in call.blocks:
        is_here = seen.spec and seen.spec.path == site.module.path
        specs = seen.spec.nodes(site.module) if seen.spec and is_here else []
        place = Source(site.at(specs[0]) if specs else site)
        motion = Motion(frozenset([0]), is_known=False)
        sizes = tuple(
            Dimension(place, Size.of(n or 1), "blocked" if n else "squeezed", motion) for n in seen.block
        )
        lengths = tuple(Size.unknown(f"length {number}") for number in seen.shape)
        array = partial(ArrayFacts, seen.label, seen.dtype, lengths)
        operands.append(Operand(seen.label, Spec(place, sizes), None, array, seen.label.startswith("out")))
    lengths_seen = {Size.unknown(f"length {number}"): number for seen in call.blocks for number in seen.shape}
    return Launch(site, operands, fact=fact, observed=lengths_seen)


def _logged_blocks(message: str) -> tuple[facts.Block, ...]:
    details = _DETAILS.search(message)
    if details is None:
        return ()
    block = tuple(int(found[1] or found[2] or 1) for found in _DIMENSION.finditer(details["block"]))
    shape = tuple(int(number) for number in re.findall(r"\d{1,18}", details["array"]))
    label = {"outputs": "outputs[0]"}.get(details["operand"], details["operand"])
    is_sound = len(block) == len(shape) and block and all(block + shape)
    return (facts.Block(label, block, shape, "", rejected=message),) if is_sound else ()


def _is_in(fact: Fact, expr: Expr | None) -> bool:
    if expr is None:
        return False
    statement = expr.module.statement(expr.node)
    lines = range(first_line(statement), (statement.end_lineno or 0) + 1)
    return any(site.path == expr.module.path and site.line in lines for site in fact.stack)


def _has_kernel(calls: PallasCalls, launch: Launch, named: tuple[Site, ...]) -> bool:
    """A call has no frame in the log if one function made it and another applied it."""
    kernels = wrapped_functions(calls.analysis, launch.kernel.function) if launch.kernel else []
    return any(
        place.path == kernel.module.path and first_line(kernel.node) <= place.line <= kernel.node.lineno
        for kernel in kernels
        for place in named
    )


def _fits(operand: Operand, seen: facts.Block) -> bool:
    batched, written = len(seen.block) - len(operand.dimensions), operand.spec and operand.spec.origin
    if not written or not operand.dimensions or batched < 0 or set(seen.block[:batched]) - {1, None}:
        return False
    if seen.spec and not (seen.spec.path == written.module.path and seen.spec.is_at(written.node)):
        return False
    return all(
        _may_be(dimension.size, seen.block[batched + at] or 1)
        and _may_be(operand.array.extent(at), seen.shape[batched + at])
        for at, dimension in enumerate(operand.dimensions)
    )


def _may_be(size: Size, number: int) -> bool:
    """False also for a size that has been rounded since the log was written."""
    if size.value is not None:
        return size.value == number
    return not any(size % Size.of(unit) == ZERO and number % unit for unit in (8, LANES, 8 * LANES))
