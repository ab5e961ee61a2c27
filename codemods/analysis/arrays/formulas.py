"""Integer expressions, as formulas in the extents of arrays."""

from __future__ import annotations

import ast
import math
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import suppress

from jaxfix.codemods.analysis.arrays.facts import ArrayFacts
from jaxfix.codemods.analysis.arrays.operations import BYTES
from jaxfix.codemods.analysis.arrays.sizes import ONE, Size
from jaxfix.codemods.analysis.origins import PALLAS, Origins
from jaxfix.codemods.analysis.routes import Source, assigned
from jaxfix.codemods.analysis.values import Value

ARITHMETIC: dict[type[ast.AST], Callable[[Size, Size], Size]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
}


class Given(Value):
    """An argument of which only the size is known, such as the step that an index map is called with."""

    __match_args__ = ("size",)

    def __init__(self, size: Size) -> None:
        self.size = size


class Formulas(ABC):
    """`replaced` gives some expressions another value, to see what an edit would lead to."""

    def __init__(self, origins: Origins, replaced: Mapping[ast.AST, Size] | None = None) -> None:
        self.origins, self.analysis, self.replaced = origins, origins.analysis, replaced or {}
        self._sizes: dict[object, Size] = {}

    @abstractmethod
    def array(self, source: Source) -> ArrayFacts: ...

    @abstractmethod
    def dtype(self, source: Source) -> str: ...

    @abstractmethod
    def shaped(self, shape: Source, dtype: str) -> ArrayFacts: ...

    def size(self, source: Source) -> Size:
        trail = self.origins.trail(source)
        for point in trail if self.replaced else ():
            if point.node in self.replaced and not point.path:
                return self.replaced[point.node]
        origin = trail[-1]
        key = origin.expr, origin.path
        if key not in self._sizes:
            self._sizes[key] = Size.unknown(self.name(origin))
            # After a division by zero, or too long a formula, the size stays unknown.
            with (
                self.analysis.fuel.deeper(origin.module, origin.node) as may_go_on,
                suppress(ArithmeticError),
            ):
                self._sizes[key] = (may_go_on and self._size(origin)) or self._sizes[key]
        return self._sizes[key]

    def name(self, origin: Source) -> str:
        """The same for two expressions only if they have the same value."""
        node, frame = origin.node, origin.expr.frame
        if isinstance(node, ast.Name):
            found = self.analysis.bindings(origin.expr)
            name = f"{node.id}@{[id(binding.node) for binding in found]}"
        elif isinstance(node, ast.Attribute):
            name = f"{self.name(self.origins.origin(origin.at(node.value)))}.{node.attr}"
        elif isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Constant):
            name = f"{self.name(self.origins.origin(origin.at(node.value)))}[{node.slice.value!r}]"
        elif isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Name | ast.Attribute):
            table, key = (
                self.name(self.origins.origin(origin.at(each))) for each in (node.value, node.slice)
            )
            name = f"{table}[{key}]"
        else:
            name = f"{id(node)}@{id(frame)}"
        return name + "".join(f"[{index}]" for index in origin.path)

    def measured(self, origin: Source) -> Source | None:
        """The array of `x.shape`, `x.shape[0]`, `x.size` or `len(x)`."""
        if isinstance(origin.node, ast.Attribute) and origin.node.attr in ("shape", "size"):
            return origin.at(origin.node.value)
        call = self.origins.call(origin)
        return origin.beside(call.args[0]) if call and call.name == "builtins.len" and call.args else None

    def gaps_at(self, source: Source) -> tuple[Size, ...]:
        """The sizes that are zero if the `if` round an expression's statement is not taken."""
        match source.module.parent(source.module.statement(source.node)):
            case ast.If(ast.Compare(left, [ast.NotEq() | ast.Lt() | ast.Gt()], [right]), _, []):
                gap = self.size(source.at(left)) - self.size(source.at(right))
                return gap, -gap
            case ast.If(ast.Name() as gap_named, _, []):
                return (self.size(source.at(gap_named)),)
        return ()

    def _size(self, origin: Source) -> Size | None:
        node, given = origin.node, self.origins.given(origin)
        if isinstance(given, Given):
            return given.size
        if (measured := self.measured(origin)) and not isinstance(self.analysis.constant(origin.expr), int):
            array, is_size = self.array(measured), getattr(node, "attr", "") == "size"
            return array.elements if is_size else array.extent(origin.path[0] if origin.path else 0)
        match node, origin.path:
            case ast.Call(ast.Name("divmod"), [left, right]), (int(index),):
                pair = self.size(origin.at(left)), self.size(origin.at(right))
                return ARITHMETIC[ast.Mod if index else ast.FloorDiv](*pair)
        match None if origin.path else node:
            case ast.BinOp(left, kind, right) if type(kind) in ARITHMETIC:
                return ARITHMETIC[type(kind)](self.size(origin.at(left)), self.size(origin.at(right)))
            case ast.BinOp(left, ast.Div(), right) if is_converted(origin):
                return self.size(origin.at(left)) // self.size(origin.at(right))
            case ast.Compare() | ast.Call(ast.Name("bool")) if holds := self._remainder_test(origin):
                return holds
            case ast.IfExp(test, body, orelse) if holds := self._remainder_test(origin.at(test)):
                return _chosen(holds, self.size(origin.at(body)), self.size(origin.at(orelse)))
            case ast.Name() if stepped := self._stepped(origin):
                return stepped
            case ast.Attribute(dtype, "itemsize") if width := BYTES.get(self.dtype(origin.at(dtype))):
                return Size.of(width)
            case ast.UnaryOp(ast.USub(), operand):
                return -self.size(origin.at(operand))
            case ast.Call() if computed := self._computed(origin):
                return computed
        if origin.path:
            return None
        number = self.analysis.constant(origin.expr)
        if type(number) is float and math.isfinite(number) and is_converted(origin):  # `int(1e6)`
            number = int(number)
        return Size.of(number) if type(number) is int else None

    def _remainder_test(self, test: Source) -> Size | None:
        """A test of `length % size`, as 1 or 0."""
        origin = self.origins.origin(test)
        match origin.node, origin.path:
            case (ast.BinOp(left, ast.Mod(), right), ()) | (
                ast.Call(ast.Name("divmod"), [left, right]),
                (1,),
            ):
                length, size = self.size(origin.at(left)), self.size(origin.at(right))
                return length.cdiv(size) - length // size
            case ast.Call(ast.Name("bool"), [inner]), ():
                return self._remainder_test(origin.at(inner))
            case ast.Compare(inner, [ast.Gt() | ast.NotEq() | ast.Eq() as kind], [ast.Constant(0)]), ():
                holds = self._remainder_test(origin.at(inner))
                return ONE - holds if holds and isinstance(kind, ast.Eq) else holds
        return None

    def _stepped(self, origin: Source) -> Size | None:
        """`steps` after `if length % size: steps += 1`."""
        found = self.analysis.bindings(origin.expr)
        before = assigned(origin, found[0]) if len(found) == 2 else None
        match before and found[1].module.parent(found[1].statement):
            case ast.If(test, [ast.AugAssign(_, ast.Add(), ast.Constant(1))], []) if before:
                holds = self._remainder_test(before.at(test))
                return holds and self.size(before) + holds
        return None

    def _computed(self, origin: Source) -> Size | None:
        call = self.analysis.call(origin.expr)
        arguments = list(filter(None, map(origin.beside, call.args)))
        if call.name == f"{PALLAS}.cdiv" and len(arguments) == 2:
            return self.size(arguments[0]).cdiv(self.size(arguments[1]))
        if call.name in ("math.ceil", "numpy.ceil") and arguments:
            quotient = self.origins.origin(arguments[0])
            if isinstance(node := quotient.node, ast.BinOp) and isinstance(node.op, ast.Div):
                return self.size(quotient.at(node.left)).cdiv(self.size(quotient.at(node.right)))
        if call.name in ("builtins.min", "builtins.max") and len(arguments) > 1:
            sizes = list(map(self.size, arguments))
            numbers = [size.value for size in sizes if size.value is not None]
            if len(numbers) == len(arguments):
                return Size.of(min(numbers) if call.name == "builtins.min" else max(numbers))
            if call.name == "builtins.max" and numbers == [1] and len(sizes) == 2:  # a guard against no steps
                return next(size for size in sizes if size != ONE)
        if call.name in ("math.prod", "numpy.prod") and arguments:
            return self.shaped(arguments[0], "").elements
        return None


def _chosen(holds: Size, body: Size, orelse: Size) -> Size:
    return orelse + holds * (body - orelse)


def is_converted(source: Source) -> bool:
    """Whether an expression stands in `int(...)`."""
    parent = source.module.parent(source.node)
    return isinstance(parent, ast.Call) and isinstance(parent.func, ast.Name) and parent.func.id == "int"
