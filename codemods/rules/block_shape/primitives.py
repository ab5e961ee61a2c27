"""The functions of JAX that a kernel calls, other than those that run a function."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from jaxfix.codemods.analysis.arrays import operations
from jaxfix.codemods.analysis.arrays.operations import DTYPES
from jaxfix.codemods.analysis.arrays.sizes import BLOCK, ONE, STEPS, ZERO
from jaxfix.codemods.analysis.routes import Source
from jaxfix.codemods.rules.block_shape.algebra import Algebra, checked
from jaxfix.codemods.rules.block_shape.invoked import Invoked
from jaxfix.codemods.rules.block_shape.products import contracted
from jaxfix.codemods.rules.block_shape.tensors import (
    STEP,
    UNIT,
    Dynamic,
    Extent,
    Group,
    Index,
    Ref,
    Shape,
    Tensor,
    Thing,
    Window,
    dependent,
    iota,
    is_row,
)

_OPTIONS = ("approximate", "approx", "decimals", "dtype", "accuracy")
_FILLS = {"zeros": 0, "ones": 1, "empty": None, "full": None}
_MOST_PARTS = 64


class Primitives:
    def __init__(self, algebra: Algebra, axis: int) -> None:
        self.algebra, self.axis, self.arrays = algebra, axis, algebra.arrays
        handlers: dict[str, Callable[[Invoked], Thing]] = {
            "program_id num_programs": self._grid,
            "iota broadcasted_iota arange": self._iota,
            "zeros ones empty full zeros_like ones_like empty_like full_like": self._filled,
            "astype convert_element_type asarray array bitcast_convert_type view": self._cast,
            "multiple_of": lambda call: call.need(0),
            "ds dslice": self._window,
            "reshape ravel flatten squeeze expand_dims": self._reshaped,
            "broadcast_to": self._broadcast,
            "transpose swapaxes": self._transposed,
            "dot matmul vdot inner dot_general einsum": lambda call: contracted(algebra, call),
            "concatenate": self._concatenated,
            "stack": self._stacked,
            "split": self._split,
            "broadcast_in_dim": self._placed,
            "tile repeat": self._repeated,
            "one_hot": self._one_hot,
            "VMEM SMEM": lambda call: Ref(self._shape(call.need(0, "shape")), "scratch"),
        }
        self._handlers = {name: handler for names, handler in handlers.items() for name in names.split()}

    def call(self, call: Invoked) -> Thing:
        name = call.name
        if name in self._handlers:
            return self._handlers[name](call)
        if name in DTYPES or name == "bool_":
            return self._converted(call.need(0), name)
        if name in operations.ELEMENTWISE:
            named = [value for keyword, value in call.keywords.items() if keyword not in _OPTIONS]
            return self.algebra.apply(operations.SYNONYMS.get(name, name), [*call.args, *named])
        if name in operations.REDUCTIONS:
            return self._reduced(call)
        if name in operations.ALONG_AN_AXIS:
            return self._along_an_axis(call)
        raise call.unknown()

    def members(self, thing: Thing) -> list[Thing] | None:
        if isinstance(thing, Source):
            found = self.arrays.origins.items(thing)
            return None if found is None else list(found)
        return thing.members if isinstance(thing, Group) else None

    def sliced(self, lower: Thing | None, upper: Thing | None, step: Thing | None) -> Window:
        if upper and not step and (lower is None or self.algebra.extent(lower).size == ZERO):
            return self.window(None, upper)
        self.algebra.combine("", list(filter(None, (lower, upper, step))))
        return Window(False, Extent())

    def window(self, start: Thing | None, size: Thing) -> Window:
        first = self.algebra.extent(start).size if start else ZERO
        if start is not None:
            self.algebra.plain(start)
        return Window(first == ZERO, self.algebra.extent(size))

    def _shape(self, thing: Thing) -> Shape | None:
        members = self.members(thing)
        if members is None and isinstance(thing, Tensor):  # the shape of a reference of unknown rank
            return None
        return checked(tuple(map(self.algebra.extent, [thing] if members is None else members)))

    def _axes(self, call: Invoked, axes: object, value: Tensor) -> set[int]:
        numbers = axes if isinstance(axes, tuple) else (axes,)
        if not all(isinstance(number, int) for number in numbers):
            raise call.unknown()
        return {number if number < 0 else number - len(value.shape or ()) for number in numbers}

    def _grid(self, call: Invoked) -> Thing:
        axis = call.constant(self.arrays, call.need(0, "axis"))
        if not isinstance(axis, int):
            raise call.unknown()
        if axis == self.axis:
            return Index(STEP if call.name == "program_id" else STEPS)
        return Tensor(steps=frozenset([axis]))

    def _iota(self, call: Invoked) -> Thing:
        if call.name == "arange":
            if len(call.args) > 2 or (len(call.args) == 2 and self.algebra.extent(call.args[0]).size != ZERO):
                raise call.unknown()
            shape, dimension = self._shape(call.need(max(len(call.args) - 1, 0), "stop")), 0
        else:
            shape = self._shape(call.need(1, "shape", "size"))
            dimension = call.constant(self.arrays, call.get(2, "dimension"), 0)
        is_narrow = self._may_overflow(
            call.keywords.get("dtype") or (None if call.name == "arange" else call.get(0))
        )
        if not shape or not isinstance(dimension, int) or is_narrow:
            raise call.unknown()
        return Index(iota(dimension % len(shape) - len(shape)), shape)

    def _may_overflow(self, dtype: Thing | None) -> bool:
        """A count within a larger block might not fit such a type."""
        return isinstance(dtype, Source) and DTYPES.get(self.arrays.dtype(dtype), 32) < 32

    def _filled(self, call: Invoked) -> Thing:
        kind, _, like = call.name.partition("_")
        model = call.need(0, "shape", "a", "x")
        if not like:
            shape = self._shape(model)
        elif "shape" in call.keywords:
            shape = self._shape(call.keywords["shape"])
        else:
            shape = model.shape if isinstance(model, Ref | Index) else self.algebra.tensor(model).shape
        fill = (
            self.algebra.tensor(call.need(1, "fill_value"))
            if kind == "full"
            else Tensor(constant=_FILLS[kind])
        )
        return replace(fill, shape=self.algebra.broadcast(shape, fill.shape))

    def _cast(self, call: Invoked) -> Thing:
        dtype = call.get(1, "dtype", "new_dtype")
        if call.name in ("view", "bitcast_convert_type"):
            return self.algebra.combine("", call.args[:1])
        return self._converted(call.need(0), self.arrays.dtype(dtype) if isinstance(dtype, Source) else "")

    def _converted(self, thing: Thing, dtype: str) -> Thing:
        if isinstance(thing, Index) and dtype in ("int32", "uint32", "float32", ""):
            return thing
        value = self.algebra.tensor(thing)
        if isinstance(thing, Group):  # stacked along a new first dimension
            return replace(value, shape=None if value.shape is None else (Extent(), *value.shape))
        rounds = dtype in DTYPES and "float" not in dtype
        if value.fold and value.fold.merge == "add" and rounds and not value.is_integral:
            return self.algebra.plain(value)
        if value.fold and not value.fold.merge and rounds:
            return self.algebra.plain(value)
        return replace(value, is_integral=value.is_integral or rounds)

    def _window(self, call: Invoked) -> Thing:
        if len(call.args) + len(call.keywords) > 2:
            raise call.unknown()
        size = call.get(1, "size")
        return self.window(call.need(0, "start"), size) if size else self.window(None, call.need(0))

    def _reshaped(self, call: Invoked) -> Thing:
        source = call.need(0)
        if isinstance(source, Index) and is_row(source):
            flat = self._reshaped(call._replace(args=[Tensor(source.shape), *call.args[1:]]))
            if isinstance(flat, Tensor) and flat.shape and len(flat.shape) == 1:
                return Index(source.size, flat.shape)  # a row of positions stays a formula
        value = self.algebra.tensor(source)
        if value.shape is None:
            return value
        extents = [extent for extent in value.shape if extent.size != ONE]
        if call.name in ("squeeze", "expand_dims") and (axes := call.get(1, "axis", "dimensions")):
            grown = Tensor((*value.shape, UNIT)) if call.name == "expand_dims" else value
            places = self._axes(call, call.constant(self.arrays, axes), grown)
            if len(places) != 1:
                raise call.unknown()
            at = places.pop() + len(grown.shape or ())
            middle, after = ((UNIT,), at) if call.name == "expand_dims" else ((), at + 1)
            return replace(value, shape=(*value.shape[:at], *middle, *value.shape[after:]))
        wanted: Shape | None = tuple(extents) if call.name == "squeeze" else (Extent(-ONE),)
        if call.name == "squeeze" and value.lane and self.algebra.block == ONE:
            raise dependent("the kernel squeezes out the block's one row, and would not squeeze out several")
        if call.name == "reshape":
            wanted = self._shape(Group(list(call.args[1:])) if len(call.args) > 2 else call.need(1, "shape"))
        places_wanted = [extent for extent in wanted or () if extent.size != ONE]
        if (
            wanted is None
            or len(places_wanted) != len(extents)
            or not all(map(self._fits, extents, places_wanted))
        ):
            self.algebra.fix(*extents, *(wanted or ()))
            shape = wanted and tuple(
                Extent(None if extent.size == -ONE else extent.size) for extent in wanted
            )
            return replace(value, shape=shape)
        kept = (
            old if new.size == -ONE else self.algebra.meet(old, new)
            for old, new in zip(extents, places_wanted, strict=True)
        )
        return replace(value, shape=tuple(UNIT if extent.size == ONE else next(kept) for extent in wanted))

    def _fits(self, old: Extent, new: Extent) -> bool:
        return new.size in (-ONE, old.size) or (old.size == BLOCK and new.size == self.algebra.block)

    def _broadcast(self, call: Invoked) -> Thing:
        value = self.algebra.tensor(call.need(0))
        return replace(value, shape=self.algebra.broadcast(value.shape, self._shape(call.need(1, "shape"))))

    def _transposed(self, call: Invoked) -> Thing:
        value = self.algebra.tensor(call.need(0))
        if value.shape is None:
            return value
        order = list(range(len(value.shape)))
        given = [call.constant(self.arrays, each) for each in (*call.args[1:], *call.keywords.values())]
        numbers = given[0] if len(given) == 1 and isinstance(given[0], tuple) else given
        if not all(isinstance(number, int) and -len(order) <= number < len(order) for number in numbers):
            raise call.unknown()
        if call.name == "swapaxes" and len(numbers) == 2:
            order[numbers[0]], order[numbers[1]] = order[numbers[1]], order[numbers[0]]
        else:
            order = list(numbers) or order[::-1]
        return replace(value, shape=tuple(value.shape[at] for at in order))

    def _concatenated(self, call: Invoked) -> Thing:
        values = [self.algebra.plain(each) for each in self.members(call.need(0)) or ()]
        axis = call.constant(self.arrays, call.get(1, "axis", "dimension"), 0)
        if not values:
            raise call.unknown()
        parts = [
            self.algebra.reduce("", value, self._axes(call, axis, value), keeps=True) for value in values
        ]
        joined = self.algebra.combine("", parts)
        places = self._axes(call, axis, joined)
        rank = len(joined.shape or ())
        shape = joined.shape and tuple(
            Extent() if at in places else e for at, e in enumerate(joined.shape, -rank)
        )
        return replace(joined, shape=shape)

    def _stacked(self, call: Invoked) -> Thing:
        value = self.algebra.combine("", self.members(call.need(0)) or [Dynamic()])
        axis = call.constant(self.arrays, call.get(1, "axis"), 0)
        if value.shape is None or not isinstance(axis, int):
            raise call.unknown()
        at = axis % (len(value.shape) + 1)
        return replace(value, shape=(*value.shape[:at], Extent(), *value.shape[at:]))

    def _split(self, call: Invoked) -> Thing:
        value, parts = self.algebra.plain(call.need(0)), call.constant(self.arrays, call.need(1))
        places = self._axes(call, call.constant(self.arrays, call.get(2, "axis"), 0), value)
        count = len(parts) + 1 if isinstance(parts, tuple) else parts
        if value.shape is None or count not in range(1, _MOST_PARTS):
            raise call.unknown()
        return Group([self._refilled(value, places) for _ in range(count)])

    def _placed(self, call: Invoked) -> Thing:
        value, wanted = self.algebra.tensor(call.need(0)), self._shape(call.need(1, "shape"))
        places = call.constant(self.arrays, call.need(2, "broadcast_dimensions"))
        if value.shape is None or wanted is None or not isinstance(places, tuple):
            raise call.unknown()
        extents = dict(zip(places, value.shape, strict=False))
        spread = tuple(extents.get(at, UNIT) for at in range(len(wanted)))
        return replace(value, shape=self.algebra.broadcast(spread, wanted))

    def _repeated(self, call: Invoked) -> Thing:
        value, counts = self.algebra.plain(call.need(0)), call.need(1, "reps", "repeats")
        each = self.members(counts) or [counts]
        self.algebra.combine("", each)
        places = {at for at, count in enumerate(each, -len(each)) if self.algebra.extent(count).size != ONE}
        if call.name == "repeat":
            places = self._axes(call, call.constant(self.arrays, call.need(2, "axis")), value)
        if len(each) > len(value.shape or ()):
            raise call.unknown()
        return self._refilled(value, places)

    def _refilled(self, value: Tensor, places: set[int]) -> Tensor:
        """A value with other contents and lengths along some dimensions, counted from the end."""
        extents = list(enumerate(value.shape or (), -len(value.shape or ())))
        self.algebra.fix(*(extent for at, extent in extents if at in places))
        return replace(value, shape=tuple(Extent() if at in places else extent for at, extent in extents))

    def _one_hot(self, call: Invoked) -> Thing:
        value = self.algebra.combine("", [call.need(0), call.need(1, "num_classes")])
        if value.shape is None or "axis" in call.keywords:
            raise call.unknown()
        return replace(value, shape=(*value.shape, Extent()))

    def _reduced(self, call: Invoked) -> Thing:
        value, merge = call.need(0), operations.REDUCTIONS[call.name]
        if len(call.args) > 2 or not set(call.keywords) <= {"axis", "keepdims", "dtype", "where", "ddof"}:
            raise call.unknown()
        if self._may_overflow(call.keywords.get("dtype")):
            merge = ""
        if call.name == "count_nonzero":
            counted = self.algebra.plain(value)
            value = replace(counted, padding=0 if counted.padding == 0 else None, is_integral=True)
        if "where" in call.keywords:
            value = self.algebra.apply("where", [call.keywords["where"], value, Tensor(constant=0)])
        tensor, axes = self.algebra.tensor(value), call.constant(self.arrays, call.get(1, "axis"))
        keeps = bool(call.constant(self.arrays, call.keywords.get("keepdims")))
        return self.algebra.reduce(
            merge, tensor, None if axes is None else self._axes(call, axes, tensor), keeps
        )

    def _along_an_axis(self, call: Invoked) -> Thing:
        position, is_last_by_default = operations.ALONG_AN_AXIS[call.name]
        others = [thing for name, thing in call.keywords.items() if name != "axis"]
        value = self.algebra.combine("", [*call.args[:position], *others])
        axes = call.constant(self.arrays, call.get(position, "axis"), -1 if is_last_by_default else None)
        places = None if axes is None else self._axes(call, axes, value)
        rank = len(value.shape or ())
        self.algebra.fix(
            *(e for at, e in enumerate(value.shape or (), -rank) if places is None or at in places)
        )
        return value
