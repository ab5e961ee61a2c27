"""One `BlockSpec`: the size of each dimension, and the grid axis that moves it."""

from __future__ import annotations

import ast
from typing import Literal, NamedTuple

from jaxfix.codemods.analysis.arrays.formulas import Given
from jaxfix.codemods.analysis.arrays.inference import Arrays
from jaxfix.codemods.analysis.arrays.sizes import ONE, Size
from jaxfix.codemods.analysis.frames import merged
from jaxfix.codemods.analysis.origins import PALLAS, Origins
from jaxfix.codemods.analysis.routes import Source
from jaxfix.codemods.analysis.values import Call, Const, Function, Partial, Unknown
from jaxfix.codemods.rules.block_shape import SPELLINGS

_MOST_AXES = 8
_STEPS = [Size.unknown(f"axis {axis}") for axis in range(_MOST_AXES)]


class Motion(NamedTuple):
    """How an index map moves one dimension."""

    axes: frozenset[int] = frozenset()  # the grid axes that it depends on
    is_identity: bool = False
    is_known: bool = True


_UNREADABLE = Motion(frozenset(range(_MOST_AXES)), is_known=False)


class Dimension(NamedTuple):
    site: Source
    size: Size
    kind: Literal["blocked", "squeezed", "element"]
    motion: Motion
    holder: Source | None = None  # a rank-1 shape that the spec takes by name, as a last place to edit
    must_divide: bool = False  # known only for one of JAX's kernels


class Spec(NamedTuple):
    """`dimensions` is None when the block is the whole array."""

    origin: Source | None = None
    dimensions: tuple[Dimension, ...] | None = None
    holds_scalars: bool = False  # in SMEM, which a kernel reads one element at a time
    is_in_smem: bool = False


def read_spec(arrays: Arrays, source: Source, grid_rank: int | None, prefetched: int = 0) -> Spec | None:
    """None for a spec that cannot be read."""
    origins, analysis = arrays.origins, arrays.analysis
    origin = origins.origin(source)
    call = origins.call(origin)
    if call is None or call.name not in SPELLINGS or call.open:
        is_absent = analysis.value(origin.expr) == Const(None) or analysis.name(origin.expr).endswith(
            "no_block_spec"
        )
        return Spec() if is_absent and not origin.path else None
    shape, index_map = call.argument(0, "block_shape"), call.argument(1, "index_map")
    if shape and isinstance(analysis.value(shape), Function):  # their order before JAX 0.4.31
        shape, index_map = call.argument(1, "block_shape"), shape
    written, space = origin.beside(shape), call.keywords.get("memory_space")
    is_in_smem = space is not None and analysis.name(space).endswith(".SMEM")
    if written is None or analysis.value(written.expr) == Const(None):
        return Spec(origin, holds_scalars=is_in_smem)
    sites = origins.items(written)
    if sites is None and getattr(origins.origin(written).node, "attr", "") == "shape":
        return Spec(origin)
    motions = _motions(
        arrays, origin.beside(index_map), 1 if sites is None else len(sites), grid_rank, prefetched
    )
    is_named = len(motions) == 1 and isinstance(written.node, ast.Name | ast.Attribute | ast.Subscript)
    holder = written._replace(path=(0,)) if is_named else None
    if sites is None and not (holder and motions[0].is_identity):
        return None
    sites = [holder] if holder and not sites else sites or []  # the index map shows the rank
    is_unblocked = "indexing_mode" in call.keywords
    dimensions = (
        _dimension(arrays, site, motion, is_unblocked) for site, motion in zip(sites, motions, strict=True)
    )
    return Spec(origin, tuple(each._replace(holder=holder) for each in dimensions), is_in_smem=is_in_smem)


def _dimension(arrays: Arrays, site: Source, motion: Motion, is_unblocked: bool) -> Dimension:
    origin = arrays.origins.origin(site)
    call = arrays.origins.call(origin)
    name = call.name if call else arrays.analysis.name(origin.expr)
    # A `None` that comes from a default or a setting means that there is no value yet.
    is_plain = all(step.binding and step.binding.kind == "assign" for step in origin.route[len(site.route) :])
    is_none = isinstance(origin.node, ast.Constant) and origin.node.value is None and is_plain
    if is_none or name in (f"{PALLAS}.Squeezed", f"{PALLAS}.squeezed"):
        return Dimension(site, ONE, "squeezed", motion)
    is_element = name in (f"{PALLAS}.Element", f"{PALLAS}.BoundedSlice")
    inner = origin.beside(call.argument(0, "block_size")) if call and is_element else None
    return Dimension(
        site, arrays.size(inner or site), "element" if is_element or is_unblocked else "blocked", motion
    )


def _motions(
    arrays: Arrays, index_map: Source | None, rank: int, grid_rank: int | None, prefetched: int
) -> list[Motion]:
    origins = arrays.origins
    function = arrays.analysis.value(origins.origin(index_map).expr) if index_map else Const(None)
    if function == Const(None):
        return [Motion()] * rank
    if grid_rank is None:
        signature = function.node.args if isinstance(function, Function) else None
        named = len(signature.args) - len(signature.defaults) - prefetched if signature else rank
        grid_rank = named or rank
    steps = [Given(step) for step in _STEPS[:grid_rank]]
    call = merged(Call(function, [*steps, *(Unknown() for _ in range(prefetched))]))
    is_readable = isinstance(function, Function | Partial) and isinstance(call.func, Function)
    result = (
        origins.returned(call.func, call, ()) if is_readable and isinstance(call.func, Function) else None
    )
    indices = (origins.items(result) or [result]) if result else []
    return [_motion(arrays, index) for index in indices] if len(indices) == rank else [_UNREADABLE] * rank


def _motion(arrays: Arrays, index: Source) -> Motion:
    size = arrays.size(index)
    if size in _STEPS:
        return Motion(frozenset([_STEPS.index(size)]), is_identity=True)
    axes = frozenset() if size.value is not None else _axes_behind(arrays.origins, index)
    return _UNREADABLE if axes is None else Motion(axes)


def _axes_behind(origins: Origins, index: Source) -> frozenset[int] | None:
    axes: set[int] = set()
    pending = [origins.origin(index)]
    for origin in pending:
        given = origins.given(origin)
        if given and not isinstance(given, Given | Unknown):
            return None
        if isinstance(given, Given):
            axes.add(_STEPS.index(given.size))
        elif isinstance(origin.node, ast.Name):
            if any(
                b.kind not in ("parameter", "import", "def") for b in origins.analysis.bindings(origin.expr)
            ):
                return None
        else:
            names = (
                origins.origin(origin.at(n))._replace(route=())
                for n in ast.walk(origin.node)
                if isinstance(n, ast.Name)
            )
            pending += [each for each in names if each not in pending]
    return frozenset(axes)
