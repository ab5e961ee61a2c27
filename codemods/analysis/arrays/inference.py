"""The kind, shape and dtype of an expression, from the operations that make it."""

from __future__ import annotations

import ast
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress

from jaxfix.codemods.analysis.arrays import operations
from jaxfix.codemods.analysis.arrays.assertions import annotated_kind, asserted_in, spelled_out
from jaxfix.codemods.analysis.arrays.facts import KEY, ArrayFacts, Kind, unknown_array
from jaxfix.codemods.analysis.arrays.formulas import Formulas
from jaxfix.codemods.analysis.arrays.operations import DTYPES, ELEMENTWISE, PREDICATES, array_function
from jaxfix.codemods.analysis.arrays.shapes import agreed, broadcast, indexed, tiled
from jaxfix.codemods.analysis.arrays.sizes import ONE, Size
from jaxfix.codemods.analysis.calls import is_mapped, layer_of
from jaxfix.codemods.analysis.frames import frame_for, merged, redirected
from jaxfix.codemods.analysis.origins import Origins
from jaxfix.codemods.analysis.routes import Source, assigned
from jaxfix.codemods.analysis.scopes import Binding
from jaxfix.codemods.analysis.values import Call, Const, Entries, Expr, Function, Items

_FEW_ARRAYS = 1600
_DTYPE_ALIASES = {"float": "float32", "int": "int32", "bool_": "bool", "float_": "float32", "int_": "int32"}
_NUMBERS = {bool: "bool", int: "int32", float: "float32", complex: "complex64"}
_MOVES = ("jax.device_put", "jax.reshard", "jax.sharding.reshard", "jax.lax.with_sharding_constraint")
_SAME_ARRAY = (*_MOVES, "jax.lax.stop_gradient", "jax.block_until_ready", "jax.ShapeDtypeStruct.like")
_CASTS = ("astype", "convert_element_type", "asarray", "array", "zeros_like", "ones_like", "empty_like")
_BUILTINS: dict[str, Kind] = {
    **dict.fromkeys(("int", "float", "bool", "len"), "number"),
    **dict.fromkeys(("list", "sorted"), "list"),
    **dict.fromkeys(("dict", "set", "str", "range", "zip", "map", "slice"), "other"),
    "tuple": "tuple",
}


class Arrays(Formulas):
    def __init__(self, origins: Origins, replaced: Mapping[ast.AST, Size] | None = None) -> None:
        super().__init__(origins, replaced)
        self._arrays: dict[Source, ArrayFacts] = {}

    def dtype(self, source: Source) -> str:
        """The dtype that an expression such as `jnp.int8` or `x.dtype` names."""
        origin = self.origins.origin(source)
        if isinstance(origin.node, ast.Attribute) and origin.node.attr == "dtype" and not origin.path:
            return self.array(origin.at(origin.node.value)).element
        call = self.origins.call(origin)
        if call and array_function(call.name) == "dtype" and (inner := origin.beside(call.argument(0))):
            return self.dtype(inner)
        spelled = self.analysis.constant(origin.expr) or self.analysis.name(origin.expr)
        word = spelled.rpartition(".")[2] if isinstance(spelled, str) and not origin.path else ""
        return _DTYPE_ALIASES.get(word) or (word if word in DTYPES else self.name(origin))

    def array(self, source: Source) -> ArrayFacts:
        origin = self.origins.origin(source)
        # The routes of its sources matter only while few, so a value reached in many ways is read once.
        key = origin if len(self._arrays) < _FEW_ARRAYS else origin._replace(route=())
        if key not in self._arrays:
            unknown = self._arrays[key] = unknown_array(self.name(origin))
            with (
                self.analysis.fuel.deeper(origin.module, origin.node) as may_go_on,
                suppress(ArithmeticError),
            ):
                self._arrays[key] = (
                    may_go_on and not origin.path and self._array(origin, unknown)
                ) or unknown
        array = self._arrays[key]
        for point in reversed(self.origins.trail(source)):
            bindings = self.analysis.bindings(point.expr) if isinstance(point.node, ast.Name) else []
            if len(bindings) == 1 and bindings[0].kind == "parameter" and not point.path:
                frame = frame_for(bindings[0], point.expr.frame)
                if is_mapped(self.analysis, frame) and array.kind != "number":
                    array = ArrayFacts(
                        self.name(point), array.element, kind=array.kind, is_observed=array.is_observed
                    )
                array = self._declared(array, point, bindings[0])
        return array

    def _array(self, origin: Source, unknown: ArrayFacts) -> ArrayFacts | None:
        found: ArrayFacts | None = None
        inputs: list[Source] = []
        match origin.node:
            case ast.Name() if len(bindings := self.analysis.bindings(origin.expr)) > 1:
                options = [assigned(origin, binding) for binding in bindings]
                return self._padded_if_short(options[-1], origin.node.id) or self._one_of(options, unknown)
            case ast.IfExp(_, body, orelse):
                return self._one_of([origin.at(body), origin.at(orelse)], unknown)
            case ast.Call():
                return self._called(origin, self.analysis.call(origin.expr), unknown)
            case ast.Compare(_, [ast.Is() | ast.IsNot() | ast.In() | ast.NotIn()]) | ast.UnaryOp(ast.Not()):
                return unknown._replace(kind="number", element="bool", shape=())
            case ast.BinOp(left, kind, right) | ast.Compare(left, [kind], [right]):
                inputs = [origin.at(left), origin.at(right)]
                found = self._combined(inputs, unknown, isinstance(kind, ast.Div))
                if isinstance(kind, ast.MatMult):
                    found = unknown._replace(kind=found.kind, element=found.element)
                elif isinstance(kind, ast.cmpop):
                    is_sequence = found.kind in ("list", "tuple")
                    found = found._replace(element="bool", kind="number" if is_sequence else found.kind)
            case ast.UnaryOp(_, operand):
                inputs = [origin.at(operand)]
                found = self.array(inputs[0])
            case ast.Subscript(base, index):
                inputs = [origin.at(base)]
                whole = self.array(inputs[0])
                is_same_kind = whole.is_array or (whole.kind != "other" and isinstance(index, ast.Slice))
                found = unknown._replace(kind=whole.kind if is_same_kind else None, element=whole.element)
                found = found._replace(shape=indexed(whole, index))
            case ast.Attribute(base, "T"):
                inputs = [origin.at(base)]
                whole = self.array(inputs[0])
                shape = whole.shape and whole.shape[::-1]
                found = unknown._replace(kind=whole.kind, element=whole.element, shape=shape)
            case ast.Attribute(_, "shape"):
                return unknown._replace(kind="tuple")
            case ast.ListComp():
                return unknown._replace(kind="list")
        return _computed(found, origin, inputs) if found else self._plain(origin, unknown)

    def _plain(self, origin: Source, unknown: ArrayFacts) -> ArrayFacts | None:
        """A value of Python's own. A list has the shape and dtype of the array that it would make."""
        match self.analysis.value(origin.expr):
            case Const(constant) if type(constant) in _NUMBERS:
                return unknown._replace(kind="number", element=_NUMBERS[type(constant)], shape=())
            case Items(written, "list" | "tuple" as kind, is_open):
                members = [self.array(member) for member in self.origins.items(origin) or ()]
                found = unknown._replace(kind="list" if kind == "list" else "tuple")
                elements = {member.element for member in members}
                if members and all(each.kind == "number" for each in members):
                    elements = {_widest(elements)}
                inner = members[0].shape if members else None if written or is_open else ()
                inner = () if inner is None and len(members) == 1 and not members[0].kind else inner
                shape = None if inner is None else (Size.of(len(members)), *inner)
                return found._replace(shape=shape, element=agreed(elements) or unknown.element)
            case Const() | Items() | Entries() | Function():
                return unknown._replace(kind="other")
        return None

    def _one_of(self, values: list[Source | None], unknown: ArrayFacts) -> ArrayFacts:
        """What several possible values agree on."""
        options = [self.array(value._replace(route=())) if value else unknown for value in values]
        return unknown._replace(
            kind=agreed({option.kind for option in options}),
            element=agreed({option.element for option in options}) or unknown.element,
            operands=tuple(value.expr for value in values if value and not value.path),
        )

    def _called(self, origin: Source, call: Call, unknown: ArrayFacts) -> ArrayFacts | None:
        inputs = list(filter(None, map(origin.beside, call.args)))
        layer = layer_of(self.analysis, call.func)
        if layer and layer.name == "jax.jit":
            inner = merged(redirected(call, self.analysis.value(layer.function)))
            result = isinstance(inner.func, Function) and self.origins.returned(inner.func, inner, ())
            if not result or not ((found := self.array(result)).is_array or found.kind == "number"):
                return None
            placement = layer.call.keywords.get("out_shardings")
            return _computed(found._replace(kind="jax"), origin, [result], placement)
        if call.name.startswith("builtins.") and call.name[9:] in _BUILTINS:
            kind = _BUILTINS[call.name[9:]]
            element = _DTYPE_ALIASES.get(call.name[9:], unknown.element)
            return unknown._replace(kind=kind, element=element, shape=() if kind == "number" else None)
        if call.name in (*_SAME_ARRAY, "jax.device_get") and inputs:
            found = self.array(inputs[0])
            if found.is_array or found.kind == "number":  # else it may be a tree of arrays
                found = found._replace(kind="numpy" if call.name == "jax.device_get" else "jax")
            given = call.argument(1, "device", "out_shardings", "shardings") if call.name in _MOVES else None
            return _computed(found, origin, inputs[:1], given)
        function = array_function(call.name) or call.name
        library: Kind | None = operations.library_of(call)
        match origin.node:
            case ast.Call(ast.Attribute(ast.Subscript(ast.Attribute(base, "at")), method)):
                whole = self.array(origin.at(base))
                found = unknown._replace(element=whole.element) if method == "get" else whole
                return _computed(found._replace(kind="jax"), origin, [origin.at(base), *inputs])
            case ast.Call(ast.Attribute(base, method)) if not call.name and not library:
                inputs.insert(0, origin.at(base))
                call = Call(call.func, (inputs[0].expr, *call.args), call.keywords, open=call.open)
                function, receiver = method, self.array(inputs[0])
                if method in ("tolist", "item"):
                    is_list = method == "tolist" and bool(receiver.rank)
                    return unknown._replace(
                        kind="list" if is_list else "number" if method == "item" else None
                    )
                library = receiver.kind if receiver.is_array and method in operations.METHODS else None
        found = self._made(origin, call, function, unknown) or self._applied(origin, call, function, unknown)
        if library == "numpy" and "dtype" not in call.keywords and found.element in ("int32", "float32"):
            names = (self.analysis.name(argument) or "" for argument in call.args[1:])
            if function not in _CASTS[:2] and not any(name.endswith(f".{found.element}") for name in names):
                found = found._replace(element=found.element[:-2] + "64")
        found = found._replace(kind=library)
        return _computed(found, origin, inputs, call.argument(None, "device", "out_sharding"))

    def _made(self, origin: Source, call: Call, function: str, unknown: ArrayFacts) -> ArrayFacts | None:
        """An array that is made from a shape."""
        if function in operations.KEY_MAKERS:
            return unknown._replace(element=KEY)
        if function in operations.MAKERS:
            shape_at, dtype_at, default = operations.MAKERS[function]
            shape = origin.beside(call.argument(shape_at, "shape", "num"))
            fill = origin.beside(call.argument(1, "fill_value")) if function == "full" else None
            dtype = origin.beside(call.argument(dtype_at, "dtype"))
            element = self.dtype(dtype) if dtype else self.array(fill).element if fill else default
            element = element or unknown.element
            return self.shaped(shape, element) if shape else unknown._replace(element=element)
        bounds = list(filter(None, map(origin.beside, call.args[:3])))
        if function in ("eye", "identity") and call.name.endswith(f"numpy.{function}") and len(bounds) == 1:
            dtype = origin.beside(call.argument(None, "dtype"))
            square = self._of(bounds * 2, unknown) if "M" not in call.keywords else unknown
            return square._replace(element=self.dtype(dtype) if dtype else "float32")
        if function == "broadcast_to" and len(bounds) == 2:
            return self.shaped(bounds[1], self.array(bounds[0]).element)
        if function == "tile" and len(bounds) == 2:
            unit, counts = self.array(bounds[0]), self.shaped(bounds[1], "").shape
            return unknown._replace(element=unit.element, shape=tiled(unit.shape, counts))
        if function == "stack" and len(bounds) == 1 and "axis" not in call.keywords:
            members = self.analysis.value(bounds[0].expr)
            first = origin.beside(members.items[0]) if isinstance(members, Items) and members.items else None
            inner = self.array(first).shape if first else None
            return None if inner is None else unknown._replace(shape=(unknown.extent(0), *inner))
        if function != "arange" or not bounds:
            return None
        numbers = [self.analysis.constant(bound.expr) for bound in bounds]
        dtype = origin.beside(call.argument(3, "dtype"))
        element = self.dtype(dtype) if dtype else "float32" if float in map(type, numbers) else "int32"
        if len(bounds) == 1 and type(numbers[0]) is not float:
            return self._of(bounds, unknown)._replace(element=element)
        if not all(isinstance(number, int | float) for number in numbers) or "step" in call.keywords:
            return unknown._replace(element=element, shape=(unknown.extent(0),))
        start, stop, step = (0, *numbers, 1) if len(numbers) == 1 else (*numbers, 1)[:3]
        return unknown._replace(element=element, shape=(Size.of(max(0, math.ceil((stop - start) / step))),))

    def _applied(self, origin: Source, call: Call, function: str, unknown: ArrayFacts) -> ArrayFacts:
        """A function or method of arrays."""
        arguments = list(filter(None, map(origin.beside, call.args)))
        if not arguments or call.open:
            return unknown
        if function in ELEMENTWISE and function != "copy":
            values = arguments[1:] if function == "where" else arguments
            combined = self._combined(arguments, unknown)
            is_float = function not in operations.KEEP_DTYPE
            element = "bool" if function in PREDICATES else self._combined(values, unknown, is_float).element
            return combined._replace(element=element)
        array = self.array(arguments[0])
        named = origin.beside(call.argument(None, "dtype", "shape", "pad_width", "new_dtype"))
        rest = arguments[1:] or ([named] if named else [])
        if function in DTYPES:
            return array._replace(element=function)
        if function in (*_CASTS, "copy", "block_until_ready"):
            return array._replace(element=self.dtype(rest[0])) if rest else array
        if function in ("ravel", "flatten"):
            return array._replace(shape=(array.elements,))
        if function == "reshape" and rest:
            shaped = self.shaped(rest[0], array.element) if len(rest) == 1 else self._of(rest, unknown)
            known = [size for size in shaped.shape or () if size != -ONE]
            missing = array.elements // math.prod(known, start=ONE)
            shape = shaped.shape and tuple(missing if size == -ONE else size for size in shaped.shape)
            return shaped._replace(element=array.element, shape=shape)
        if function == "pad" and rest:
            return self._padded(array, rest[0]) or unknown._replace(element=array.element)
        if function in operations.REDUCTIONS:
            is_kept = "float" in (array.dtype or "") and not function.startswith(
                ("arg", "count", "any", "all")
            )
            element = "bool" if function in ("any", "all") else array.element if is_kept else unknown.element
            return unknown._replace(element=element, shape=self._reduced(array, call, function))
        return unknown._replace(shape=() if function in operations.SCALARS else None)

    def _reduced(self, array: ArrayFacts, call: Call, function: str) -> tuple[Size, ...] | None:
        if "keepdims" in call.keywords or len(call.args) > (1 if function == "norm" else 2):
            return None
        axis = self.analysis.constant(call.argument(1, "axis") or Const(None), "unknown")
        axes = axis if isinstance(axis, tuple) else (axis,)
        if axis is None or not array.shape or not all(isinstance(each, int) for each in axes):
            return () if axis is None else None
        return tuple(
            size for at, size in enumerate(array.shape) if not {at, at - len(array.shape)} & set(axes)
        )

    def shaped(self, shape: Source, dtype: str) -> ArrayFacts:
        origin = self.origins.origin(shape)
        if isinstance(origin.node, ast.Attribute) and origin.node.attr == "shape" and not origin.path:
            return self.array(origin.at(origin.node.value))._replace(element=dtype)
        unknown, members = ArrayFacts(self.name(origin), dtype), self.origins.items(shape)
        if members is None and (origin.path or self.measured(origin) or self.size(shape).value is not None):
            members = [shape]
        return unknown if members is None else self._of(members, unknown)

    def _of(self, dimensions: list[Source], unknown: ArrayFacts) -> ArrayFacts:
        return unknown._replace(shape=tuple(map(self.size, dimensions)), sources=tuple(dimensions))

    def _padded(self, array: ArrayFacts, widths: Source) -> ArrayFacts | None:
        members = self.origins.items(widths) or []
        pairs = [self.origins.items(member) or [] for member in members]
        if not any(pairs) and array.shape in (None, (array.extent(0),)):
            pairs = [members]
        if not pairs or any(len(pair) != 2 for pair in pairs):
            return None
        shape = tuple(
            array.extent(i) + self.size(low) + self.size(high) for i, (low, high) in enumerate(pairs)
        )
        return array._replace(
            shape=shape, sources=(*array.sources, *(width for pair in pairs for width in pair))
        )

    def _padded_if_short(self, padded: Source | None, name: str) -> ArrayFacts | None:
        """After `if gap: x = pad(x, (0, gap))`, `x` is padded either way."""
        match padded and padded.node:
            case ast.Call(ast.Attribute(_, "pad"), [ast.Name(own), *_]) if padded and own == name:
                array, gaps = self.array(padded), self.gaps_at(padded)
                return array if any(self.size(width) in gaps for width in array.sources) else None
        return None

    def _combined(self, inputs: list[Source], unknown: ArrayFacts, is_float: bool = False) -> ArrayFacts:
        """An elementwise result. A Python number takes the array's dtype, unless it makes it a float."""
        parts = [self.array(each) for each in inputs]
        kinds = {part.kind for part in parts}
        arrays = [part for part in parts if part.kind != "number"] or parts[:1] or [unknown]
        first = arrays[0]
        is_float |= any(part.kind == "number" and part.dtype == "float32" for part in parts)
        element = agreed({array.element for array in arrays}) or unknown.element
        if is_float and "float" not in (first.dtype or ""):
            element = "float32" if element in ("int32", "bool") else unknown.element
        if kinds == {"number"} and "complex64" in (part.dtype for part in parts):
            element = "complex64"
        if "jax" in kinds or ("numpy" in kinds and None not in kinds):
            kind: Kind | None = "jax" if "jax" in kinds else "numpy"
        else:
            kind = agreed({array.kind for array in arrays})
        if kind in ("list", "tuple"):  # joined or repeated
            return unknown._replace(kind=kind)
        if all(each.shape == first.shape and (each.shape or each.name == first.name) for each in arrays):
            return first._replace(kind=kind, element=element)
        return unknown._replace(kind=kind, element=element, shape=broadcast(arrays, unknown))

    def _declared(self, array: ArrayFacts, use: Source, parameter: Binding) -> ArrayFacts:
        """What a function says of a parameter, by its annotation or as in `assert x.shape == (1000,)`."""
        array = array._replace(kind=array.kind or annotated_kind(self.analysis, parameter))
        for side, right in asserted_in(parameter.statement):
            left, claim = spelled_out(parameter.module, side), use.at(right)
            if not left.startswith(f"{parameter.name}.") or any(
                isinstance(node, ast.Name) and node.id == parameter.name for node in ast.walk(right)
            ):
                continue
            if self.analysis.constant(claim.expr) is None and not self.analysis.name(claim.expr):
                continue
            match left.removeprefix(parameter.name):
                case ".dtype" if self.dtype(claim) in DTYPES:
                    array = array._replace(element=self.dtype(claim))
                case ".shape":
                    array = array._replace(shape=self.shaped(claim, array.element).shape or array.shape)
                case ".size" if array.shape is None:
                    array = array._replace(shape=(self.size(claim),))
                case ".shape[0]":
                    array = array._replace(leading=self.size(claim))
        return array


def _widest(elements: set[str]) -> str:
    """The dtype of Python numbers that are put together, or "" if one is not known."""
    order = list(_NUMBERS.values())
    return max(elements, key=order.index) if elements <= set(order) else ""


def _computed(
    found: ArrayFacts, origin: Source, inputs: Sequence[Source], given: object = None
) -> ArrayFacts:
    operands = tuple(each.expr for each in inputs)
    placement = given if isinstance(given, Expr) else None
    return found._replace(made_by=origin.expr, operands=operands, placement=placement)
