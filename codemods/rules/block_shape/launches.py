"""One `pallas_call` in one calling context: its grid, its operands and their specs."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import NamedTuple

from jaxfix.codemods.analysis import folding
from jaxfix.codemods.analysis.arrays import arrays_of
from jaxfix.codemods.analysis.arrays.facts import ArrayFacts, unknown_array
from jaxfix.codemods.analysis.arrays.inference import Arrays
from jaxfix.codemods.analysis.arrays.sizes import ONE, Size
from jaxfix.codemods.analysis.calls import Layer
from jaxfix.codemods.analysis.contexts import Context, contexts
from jaxfix.codemods.analysis.core import Analysis
from jaxfix.codemods.analysis.facts import Fact
from jaxfix.codemods.analysis.frames import stack_of
from jaxfix.codemods.analysis.module import Module
from jaxfix.codemods.analysis.onward import readers
from jaxfix.codemods.analysis.origins import Origins
from jaxfix.codemods.analysis.routes import Read, Source
from jaxfix.codemods.analysis.values import (
    Call,
    Const,
    Entries,
    Expr,
    Frame,
    Function,
    Lazy,
    Value,
    possibilities,
)
from jaxfix.codemods.rules.block_shape.callers import outside_calls
from jaxfix.codemods.rules.block_shape.specs import Dimension, Spec, read_spec
from jaxfix.codemods.rules.block_shape.uses import (
    applications,
    decorated,
    is_inside_vmap,
    is_vmap,
    pallas_calls_in,
    slices_arrays,
)

GPU_WORDS = ("triton", "mosaic_gpu")

_MANY_CONTEXTS = 48
_GRID_SPECS = {
    "GridSpec": ("grid", "in_specs", "out_specs", "scratch_shapes"),
    "PrefetchScalarGridSpec": ("num_scalar_prefetch", "grid", "in_specs", "out_specs", "scratch_shapes"),
}


@dataclass(eq=False)
class Operand:
    """`spec` is None when it cannot be read, and `value` when the array is not in sight."""

    label: str  # as JAX calls it
    spec: Spec | None
    value: Source | None
    infer: Callable[[], ArrayFacts]  # costly, and needless for the many calls whose sizes are plainly fine
    is_output: bool

    @cached_property
    def array(self) -> ArrayFacts:
        found = self.infer()
        is_other = self.dimensions and found.rank not in (None, len(self.dimensions))
        return ArrayFacts(self.label, found.element) if is_other else found  # some transform came between

    @property
    def dimensions(self) -> tuple[Dimension, ...]:
        return (self.spec and self.spec.dimensions) or ()


class Block(NamedTuple):
    """One dimension of one operand's block."""

    operand: Operand
    at: int

    @property
    def dimension(self) -> Dimension:
        return self.operand.dimensions[self.at]

    @property
    def rank(self) -> int:
        return len(self.operand.dimensions)

    @property
    def lengths(self) -> list[Size]:
        return self.operand.array.lengths(self.at, self.rank)


class Kernel(NamedTuple):
    function: Value
    route: tuple[Read, ...]


@dataclass(eq=False)
class Launch:
    site: Expr
    operands: list[Operand]
    application: Expr | None = None  # the call that passes the arrays
    kernel: Kernel | None = None
    grid: list[Source] | None = None
    scratch: list[Source] | None = None
    prefetched: int = 0
    is_complete: bool = False  # whether every spec could be read
    is_aliased: bool = False
    is_vmapped: bool = False
    is_tunable: bool = False  # one of JAX's kernels, which is right for any size that it accepts
    drops_a_tail: bool = False  # and does so silently, if a size does not divide the length
    # What a run or a log showed of the sizes and dtypes that the source leaves open.
    fact: Fact | None = None
    read_as: Launch | None = None  # the same call without any of that
    observed: dict[Size, int] = field(default_factory=dict)
    observed_bits: dict[str, int] = field(default_factory=dict)
    chunk: int | None = None

    @property
    def is_from_a_run(self) -> bool:
        return self.fact is not None and self.fact.kind == "pallas_call"

    def uses(self, spec: Expr) -> bool:
        origins = (each.spec.origin for each in self.operands if each.spec)
        return any(origin and origin.node is spec.node for origin in origins)

    def number(self, size: Size) -> int | None:
        return self.observed.get(size, size.value)

    def length(self, block: Block) -> int | None:
        return next(filter(None, map(self.number, block.lengths)), None)

    @property
    def blocks(self) -> list[Block]:
        return [Block(operand, at) for operand in self.operands for at in range(len(operand.dimensions))]


class PallasCalls:
    """A project's `pallas_call`s, each in every calling context."""

    def __init__(self, analysis: Analysis) -> None:
        self.analysis, self.arrays = analysis, arrays_of(analysis)
        self.origins = self.arrays.origins
        self._launches: dict[Expr, list[Launch]] = {}

    def launches_in(self, module: Module) -> list[Launch]:
        return [launch for site in pallas_calls_in(self.analysis, module) for launch in self.launches(site)]

    def contexts(self, module: Module, node: ast.AST) -> list[Context]:
        """A function that the project only hands to `vmap` is taken to be called in no other way."""
        found = contexts(self.analysis, module, node, 2, outside_calls)
        depth = 3
        # Chains of callers multiply, so a much used function gets the shorter ones.
        while len(found) * depth <= _MANY_CONTEXTS and (depth <= 4 or depth - 1 in map(_length, found)):
            longer = contexts(self.analysis, module, node, depth, outside_calls)
            found, depth = longer if len(longer) <= _MANY_CONTEXTS else found, depth + 1
        mapped = {
            _outermost(frame) for frame, through in found if any(is_vmap(layer.name) for layer in through)
        }
        return [each for each in found if each.through or _outermost(each.frame) not in mapped - {None}]

    def launches(self, site: Expr) -> list[Launch]:
        if site not in self._launches:
            found = self._launches[site] = []
            for frame, through in self.contexts(site.module, site.node):
                for launch in read_launches(self.arrays, site._replace(frame=frame)):
                    # Only a block of rank 1 gains a dimension that a TPU minds.
                    if not launch.prefetched and any(block.rank == 1 for block in launch.blocks):
                        launch.is_vmapped |= self._is_batched(launch.site, through)
                    found.append(launch)
        return self._launches[site]

    def _is_batched(self, site: Expr, through: tuple[Layer, ...]) -> bool:
        """Under `vmap`, unless that is over one element."""
        if not any(is_vmap(layer.name) for layer in through):
            return False
        passed = (lazy for each in stack_of(site) if each.frame for lazy in each.frame.arguments.values())
        return not any(self.arrays.array(Source(e)).extent(0) == ONE for e in passed if isinstance(e, Expr))


def _length(context: Context) -> int:
    site = context.frame.site if context.frame else None
    return sum(1 for _ in stack_of(site))


def _outermost(frame: Frame | None) -> ast.AST | None:
    """The function at the head of a chain of calls, if nothing in sight calls it."""
    while frame and frame.site:
        frame = frame.site.frame
    return frame.function.node if frame else None


class Arguments:
    """The arguments of a `pallas_call`, with those of its grid spec among them."""

    def __init__(self, arrays: Arrays, site: Expr) -> None:
        self.arrays, self.origins, self.analysis, self.site = arrays, arrays.origins, arrays.analysis, site
        self.call = self._call()
        root = Source(site)
        given = {**dict(zip(("kernel", "out_shape"), self.call.args, strict=False)), **self.call.keywords}
        self.named = {name: source for name, lazy in given.items() if (source := root.beside(lazy))}
        self.is_open = self.call.open
        if grid_spec := self.get("grid_spec"):
            self._merge_grid_spec(self.origins.origin(grid_spec))

    def _call(self) -> Call:
        function = decorated(self.site)
        if function is None:
            return self.analysis.call(self.site)
        kernel = Function(self.site.module, function, self.site.frame)
        result = self.analysis.result(Call(self.analysis.value(self.site), (kernel,), site=self.site))
        return result if isinstance(result, Call) else Call(result, open=True)

    def _merge_grid_spec(self, origin: Source) -> None:
        call = self.origins.call(origin)
        names = _GRID_SPECS.get(call.name.rpartition(".")[2], ()) if call else ()
        self.is_open = self.is_open or not call or not names or call.open
        for position, name in enumerate(names):
            if source := origin.beside(call and call.argument(position, name)):
                self.named[name] = source

    def get(self, name: str) -> Source | None:
        source = self.named.get(name)
        return source if source and self.analysis.value(source.expr) != Const(None) else None

    def grid(self) -> list[Source] | None:
        grid = self.get("grid")
        if grid is None:
            return None if self.is_open else []
        members = self.origins.items(grid)
        if members is not None:  # a named axis is a pair
            return [(self.origins.items(member) or [member])[-1] for member in members]
        origin = self.origins.origin(grid)
        is_number = isinstance(origin.node, ast.Constant | ast.UnaryOp) or not self._is_opaque(origin)
        return [grid] if is_number else None

    def _is_opaque(self, origin: Source) -> bool:
        is_sum = isinstance(origin.node, ast.BinOp) and isinstance(origin.node.left, ast.Tuple)
        return is_sum or self.arrays.size(origin) == Size.unknown(self.arrays.name(origin))

    def prefetched(self) -> int | None:
        count = self.get("num_scalar_prefetch")
        return self.arrays.size(count).value if count else 0

    def specs(self, name: str, count: int | None) -> list[Spec | None] | None:
        """Those of `in_specs` or `out_specs`, for `count` arrays if that is known."""
        written = self.get(name)
        if written is None:
            return None if self.is_open or count is None else [Spec()] * count
        grid = self.grid()
        members = self.origins.items(written, count)
        specs = [
            read_spec(self.arrays, member, None if grid is None else len(grid), self.prefetched() or 0)
            for member in ([written] if members is None else members)
        ]
        return specs if members is not None else None if specs == [None] else specs * (count or 1)

    def is_interpreted(self) -> bool:
        interpret = self.get("interpret")
        options = possibilities(self.analysis.value(interpret.expr)) if interpret else ()
        return bool(options) and all(
            folding.truth(option) or (isinstance(option, Call) and option.name.endswith("InterpretParams"))
            for option in options
        )

    def is_for_gpu(self) -> bool:
        given = filter(None, map(self.get, ("compiler_params", "backend")))
        return any(all(map(_names_a_gpu, possibilities(self.analysis.value(each.expr)))) for each in given)

    def kernel(self) -> Kernel | None:
        lazy: Lazy | None = self.call.argument(0, "kernel", "f")
        if isinstance(lazy, Expr):
            return Kernel(self.analysis.value(lazy), self.origins.callee_route(Source(lazy)))
        return Kernel(lazy, ()) if lazy else None


def _names_a_gpu(value: Value) -> bool:
    if isinstance(value, Entries):
        return bool(value.entries) and all(key in GPU_WORDS for key in value.entries)
    name = value.name if isinstance(value, Call) else value.value if isinstance(value, Const) else ""
    return any(word in str(name).lower() for word in GPU_WORDS)


def read_launches(arrays: Arrays, site: Expr) -> Iterator[Launch]:
    """One for each place where the call's result is applied to arrays."""
    arguments = Arguments(arrays, site)
    function = decorated(site)
    holders = readers(arrays.analysis, site, function) if function else [site]
    applied = [each for holder in holders for each in applications(arrays.analysis, holder)]
    for application in applied:
        expr = None if any(map(slices_arrays, application.wrappers)) else application.expr
        yield read_launch(arguments, expr, any(map(is_vmap, application.wrappers)))
    if not applied:
        yield read_launch(arguments, None, is_inside_vmap(arrays.analysis, site))


def read_launch(arguments: Arguments, application: Expr | None, is_vmapped: bool) -> Launch:
    origins, prefetched = arguments.origins, arguments.prefetched()
    passed = _passed(origins, application)
    inputs = None if passed is None or prefetched is None else passed[prefetched:]
    out_shape, scratch = arguments.get("out_shape"), arguments.get("scratch_shapes")
    outputs = None if out_shape is None else origins.items(out_shape)
    if out_shape and outputs is None:
        out_specs = arguments.specs("out_specs", 1)
        outputs = [out_shape] if out_specs and len(out_specs) == 1 else None
    sides = [
        _operands(arguments, "in_specs", inputs, prefetched or 0),
        _operands(arguments, "out_specs", outputs, 0),
    ]
    operands = [operand for side in sides for operand in side or ()]
    aliases = arguments.get("input_output_aliases")
    return Launch(
        site=arguments.site,
        application=application,
        kernel=arguments.kernel(),
        grid=arguments.grid(),
        operands=operands,
        scratch=origins.items(scratch) if scratch else [],
        prefetched=prefetched or 0,
        is_complete=None not in (*sides, prefetched)
        and all(o.spec for o in operands)
        and not arguments.is_open,
        is_aliased=aliases is not None and arguments.analysis.value(aliases.expr) != Entries({}),
        is_vmapped=is_vmapped and not prefetched,  # over batched scalars, vmap loops instead
    )


def _passed(origins: Origins, application: Expr | None) -> list[Source] | None:
    if application is None or not isinstance(application.node, ast.Call):
        return None
    passed = []
    for node in application.node.args:
        if not isinstance(node, ast.Starred):
            passed.append(Source(application.at(node)))
        elif (spread := origins.items(Source(application.at(node.value)))) is None:
            return None
        else:
            passed += spread
    return passed


def _operands(
    arguments: Arguments, side: str, values: list[Source] | None, first: int
) -> list[Operand] | None:
    specs = arguments.specs(side, None if values is None else len(values))
    if specs is None:
        return None
    is_output = side == "out_specs"
    operands = []
    for index, spec in enumerate(specs):
        value = values[index] if values and len(values) == len(specs) else None
        label = f"outputs[{index}]" if is_output else f"args[{first + index}]"
        infer = partial(arguments.arrays.array, value) if value else partial(unknown_array, label)
        operands.append(Operand(label, spec, value, infer, is_output))
    return operands
