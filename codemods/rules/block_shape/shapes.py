"""The shapes and dtypes of the arrays in the code round a `pallas_call`."""

from __future__ import annotations

import ast
import math
from collections.abc import Mapping

from jaxfix.codemods.analysis.scopes import Binding
from jaxfix.codemods.analysis.values import Call
from jaxfix.codemods.rules.block_shape.assertions import asserted_in, spelled_out
from jaxfix.codemods.rules.block_shape.formulas import DEEPEST, ArrayType, Formulas
from jaxfix.codemods.rules.block_shape.hardware import DTYPES
from jaxfix.codemods.rules.block_shape.operations import ELEMENTWISE, PREDICATES, array_function
from jaxfix.codemods.rules.block_shape.sizes import ONE, Size
from jaxfix.codemods.rules.block_shape.traced import Traced, assigned
from jaxfix.codemods.rules.block_shape.tracing import Tracer

KEY = "key"  # the dtype of an array of PRNG keys

_DTYPE_ALIASES = {"float": "float32", "int": "int32", "bool_": "bool", "float_": "float32", "int_": "int32"}
_SAME_ARRAY = ("jax.device_put", "jax.lax.stop_gradient", "jax.lax.with_sharding_constraint")
_STRUCTS = ("jax.ShapeDtypeStruct", "jax.core.ShapedArray")
# Where the shape and the dtype stand among the arguments, and the default dtype.
_MAKERS = {
    **dict.fromkeys(("zeros", "ones", "empty"), (0, 1, "float32")),
    "full": (0, 2, ""),
    **dict.fromkeys(("jax.random.normal", "jax.random.uniform"), (1, 2, "float32")),
    "jax.random.randint": (1, 4, "int32"),
    "jax.random.bits": (1, 2, "uint32"),
    "jax.random.bernoulli": (2, 9, "bool"),
    "linspace": (2, 5, "float32"),
}


class Shapes(Formulas):
    def __init__(self, tracer: Tracer, replaced: Mapping[ast.AST, Size] | None = None) -> None:
        super().__init__(tracer, replaced)
        self._arrays: dict[Traced, ArrayType] = {}

    def dtype(self, traced: Traced) -> str:
        origin = self.tracer.origin(traced)
        if isinstance(origin.node, ast.Attribute) and origin.node.attr == "dtype" and not origin.path:
            return self.array(origin.at(origin.node.value)).dtype
        call = self.tracer.call(origin)
        if call and array_function(call.name) == "dtype" and (inner := origin.beside(call.argument(0))):
            return self.dtype(inner)
        spelled = self.analysis.constant(origin.expr) or self.analysis.name(origin.expr)
        word = spelled.rpartition(".")[2] if isinstance(spelled, str) and not origin.path else ""
        return _DTYPE_ALIASES.get(word) or (word if word in DTYPES else self.name(origin))

    def array(self, traced: Traced) -> ArrayType:
        origin = self.tracer.origin(traced)
        # The routes of its sources matter only while few, so a value reached in many ways is read once.
        key = origin if len(self._arrays) < DEEPEST * DEEPEST else origin._replace(route=())
        if key not in self._arrays:
            name = self.name(origin)
            unknown = self._arrays[key] = ArrayType(name, f"{name}.dtype")
            self._depth += 1
            try:
                found = self._array(origin, unknown) if self._depth < DEEPEST and not origin.path else None
                self._arrays[key] = found or unknown
            except ArithmeticError:
                pass
            finally:
                self._depth -= 1
        array = self._arrays[key]
        for point in self.tracer.trail(traced):
            found_bindings = self.analysis.bindings(point.expr) if isinstance(point.node, ast.Name) else []
            if len(found_bindings) == 1 and found_bindings[0].kind == "parameter" and not point.path:
                array = self._asserted(array, point, found_bindings[0])
        return array

    def _array(self, origin: Traced, unknown: ArrayType) -> ArrayType | None:
        match origin.node:
            case ast.Name():
                found = self.analysis.bindings(origin.expr)
                values = [assigned(origin, binding) for binding in found]
                return self._one_of(values, unknown) if len(values) > 1 else None
            case ast.IfExp(_, body, orelse):
                return self._one_of([origin.at(body), origin.at(orelse)], unknown)
            case ast.Call(ast.Attribute(base, method), args) if not self.analysis.call(origin.expr).name:
                arguments = [origin.at(node) for node in args] or [
                    origin.at(k.value) for k in origin.node.keywords
                ]
                return self._transformed(method, self.array(origin.at(base)), arguments, unknown)
            case ast.Call():
                return self._made(origin, self.analysis.call(origin.expr), unknown)
            case ast.BinOp(left, kind, right) if not isinstance(kind, ast.MatMult):
                return self._combined([origin.at(left), origin.at(right)], unknown, isinstance(kind, ast.Div))
            case ast.List([member]) if not isinstance(member, ast.Starred | ast.List | ast.Tuple):
                return unknown._replace(shape=(ONE,))  # `jnp.array([scale])`
            case ast.UnaryOp(_, operand):
                return self.array(origin.at(operand))
            case ast.Compare(left, _, [right]):
                return self._combined([origin.at(left), origin.at(right)], unknown)._replace(dtype="bool")
            case ast.Subscript(base, index):
                array = self.array(origin.at(base))
                return unknown._replace(dtype=array.dtype, shape=_with_new_axes(array, index))
            case ast.Attribute(base, "T"):
                array = self.array(origin.at(base))
                return unknown._replace(dtype=array.dtype, shape=array.shape and array.shape[::-1])
        return None

    def _one_of(self, values: list[Traced | None], unknown: ArrayType) -> ArrayType | None:
        """The dtype that several possible values agree on."""
        dtypes = {self.array(value._replace(route=())).dtype if value else unknown.dtype for value in values}
        return unknown._replace(dtype=dtypes.pop()) if len(dtypes) == 1 else None

    def _transformed(
        self, method: str, array: ArrayType, rest: list[Traced], unknown: ArrayType
    ) -> ArrayType | None:
        if method in (
            "astype",
            "convert_element_type",
            "asarray",
            "array",
            "zeros_like",
            "ones_like",
            "empty_like",
        ):
            return array._replace(dtype=self.dtype(rest[0])) if rest else array
        if method in ("copy", "block_until_ready"):
            return array
        if method in ("ravel", "flatten"):
            return array._replace(shape=(array.elements,))
        if method == "reshape" and rest:
            shaped = self.shaped(rest[0], array.dtype) if len(rest) == 1 else self._of(rest, unknown)
            known = [size for size in shaped.shape or () if size != -ONE]
            missing = array.elements // math.prod(known, start=ONE)
            shape = shaped.shape and tuple(missing if size == -ONE else size for size in shaped.shape)
            return shaped._replace(dtype=array.dtype, shape=shape)
        if method == "pad" and rest:
            return self._padded(array, rest[0]) or unknown._replace(dtype=array.dtype)
        return None

    def _made(self, origin: Traced, call: Call, unknown: ArrayType) -> ArrayType | None:
        function = array_function(call.name)
        arguments = list(filter(None, map(origin.beside, call.args)))
        dtype = origin.beside(call.keywords.get("dtype"))
        if maker := (0, 1, "") if call.name in _STRUCTS else _MAKERS.get(function or call.name):
            shape = origin.beside(call.argument(maker[0], "shape", "num"))
            dtype = origin.beside(call.argument(maker[1], "dtype"))
            element = self.dtype(dtype) if dtype else maker[2] or unknown.dtype
            return self.shaped(shape, element) if shape else unknown._replace(dtype=element)
        if call.name in ("jax.random.key", "jax.random.wrap_key_data"):
            return unknown._replace(dtype=KEY)
        if not arguments:
            return None
        if call.name in ("jax.random.split", "jax.random.fold_in"):
            return unknown._replace(dtype=KEY)
        if call.name in _SAME_ARRAY or call.name == "jax.ShapeDtypeStruct.like":
            return self.array(arguments[0])
        if function in DTYPES:
            return self.array(arguments[0])._replace(dtype=function)
        if function == "arange":
            made = self._of(arguments, unknown) if len(arguments) == 1 else unknown
            return made._replace(dtype=self.dtype(dtype) if dtype else "int32")
        if function in ELEMENTWISE:
            combined = self._combined(arguments, unknown, is_float=True)
            return combined._replace(dtype="bool") if function in PREDICATES else combined
        named = origin.beside(call.argument(None, "dtype", "shape", "pad_width", "new_dtype"))
        return self._transformed(
            function, self.array(arguments[0]), arguments[1:] or ([named] if named else []), unknown
        )

    def shaped(self, shape: Traced, dtype: str) -> ArrayType:
        origin = self.tracer.origin(shape)
        if isinstance(origin.node, ast.Attribute) and origin.node.attr == "shape" and not origin.path:
            return self.array(origin.at(origin.node.value))._replace(dtype=dtype)
        unknown = ArrayType(self.name(origin), dtype)
        members = self.tracer.items(shape)
        is_number = origin.path or self.measured(origin) or self.size(shape).value is not None
        return (
            self._of(members or [shape] * bool(is_number), unknown)
            if members is not None or is_number
            else unknown
        )

    def _of(self, dimensions: list[Traced], unknown: ArrayType) -> ArrayType:
        return unknown._replace(shape=tuple(map(self.size, dimensions)), sources=tuple(dimensions))

    def _padded(self, array: ArrayType, widths: Traced) -> ArrayType | None:
        members = self.tracer.items(widths) or []
        pairs = [self.tracer.items(member) or [] for member in members]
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

    def _combined(self, operands: list[Traced], unknown: ArrayType, is_float: bool = False) -> ArrayType:
        """An elementwise result. A Python number takes the array's dtype, unless it makes it a float."""
        numbers = [self.analysis.constant(operand.expr) for operand in operands]
        arrays = [
            self.array(operand) for operand, number in zip(operands, numbers, strict=True) if number is None
        ]
        if not arrays:
            return unknown
        first = arrays[0]
        is_alike = all(a.shape == first.shape and (a.shape or a.name == first.name) for a in arrays)
        may_widen = (is_float or float in map(type, numbers)) and "float" not in first.dtype
        is_kept = all(array.dtype == first.dtype for array in arrays) and not may_widen
        return (first if is_alike else unknown)._replace(dtype=first.dtype if is_kept else unknown.dtype)

    def _asserted(self, array: ArrayType, use: Traced, parameter: Binding) -> ArrayType:
        """What the function's own checks say of a parameter, as in `assert x.shape == (1000,)`."""
        for side, right in asserted_in(parameter.statement):
            left, claim = spelled_out(parameter.module, side), use.at(right)
            is_fresh = not any(
                isinstance(node, ast.Name) and node.id == parameter.name for node in ast.walk(right)
            )
            if not is_fresh or (
                self.analysis.constant(claim.expr) is None and not self.analysis.name(claim.expr)
            ):
                continue
            if left == f"{parameter.name}.dtype" and self.dtype(claim) in DTYPES:
                array = array._replace(dtype=self.dtype(claim))
            elif left == f"{parameter.name}.shape":
                array = array._replace(shape=self.shaped(claim, array.dtype).shape or array.shape)
            elif left == f"{parameter.name}.size" and array.shape is None:
                array = array._replace(shape=(self.size(claim),))
            elif left == f"{parameter.name}.shape[0]":
                array = array._replace(leading=self.size(claim))
        return array


def _with_new_axes(array: ArrayType, index: ast.expr) -> tuple[Size, ...] | None:
    """The shape of `x[None, :]` and the like, taking each dimension of `x` to be named by a colon."""
    parts = [ast.unparse(part) for part in (index.elts if isinstance(index, ast.Tuple) else [index])]
    if parts in (["None"], ["None", "..."]):
        parts = ["None", *":" * (1 if array.shape is None else len(array.shape))]
    if set(parts) != {":", "None"} or (array.shape is not None and len(array.shape) != parts.count(":")):
        return None
    return tuple(
        ONE if part == "None" else array.extent(parts[:at].count(":")) for at, part in enumerate(parts)
    )
