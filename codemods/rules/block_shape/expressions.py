"""Evaluating the expressions of a kernel on abstract values."""

from __future__ import annotations

import ast
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import reduce
from typing import Any

from jaxfix.codemods.analysis import folding
from jaxfix.codemods.analysis.arrays.sizes import Size
from jaxfix.codemods.analysis.routes import Read, Source
from jaxfix.codemods.analysis.scopes import FunctionNode, scope_of
from jaxfix.codemods.analysis.values import Expr, Frame, Items
from jaxfix.codemods.editing.fix import Declined
from jaxfix.codemods.rules.block_shape.algebra import Algebra
from jaxfix.codemods.rules.block_shape.invoked import Invoked
from jaxfix.codemods.rules.block_shape.memory import Memory, Subscript
from jaxfix.codemods.rules.block_shape.primitives import Primitives
from jaxfix.codemods.rules.block_shape.tensors import (
    Dynamic,
    Group,
    Index,
    Ref,
    Shape,
    Tensor,
    Thing,
    unresolved,
)

OPERATORS: dict[type[ast.AST], str] = {
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.Div: "divide",
    ast.FloorDiv: "floor_divide",
    ast.Mod: "mod",
    ast.Pow: "power",
    ast.MatMult: "matmul",
    ast.BitAnd: "logical_and",
    ast.BitOr: "logical_or",
    ast.BitXor: "logical_xor",
    ast.LShift: "left_shift",
    ast.RShift: "right_shift",
    ast.USub: "negative",
    ast.UAdd: "positive",
    ast.Invert: "logical_not",
    ast.Not: "logical_not",
    ast.Lt: "lt",
    ast.LtE: "le",
    ast.Gt: "gt",
    ast.GtE: "ge",
    ast.Eq: "eq",
    ast.NotEq: "ne",
}

Variables = dict[str, Dynamic | None]  # None for a variable that is known while tracing


def not_understood(expr: Expr | Source, node: ast.AST) -> Declined:
    text = expr.module.text(node).splitlines()[0]
    return unresolved(f"`{text if len(text) < 50 else text[:46] + '...'}` in the kernel cannot be resolved")


class Expressions(ABC):
    def __init__(self, algebra: Algebra, axis: int) -> None:
        self.algebra, self.origins, self.analysis = algebra, algebra.arrays.origins, algebra.arrays.analysis
        self.memory, self.primitives = Memory(algebra, axis), Primitives(algebra, axis)
        self.variables: dict[Frame | None, Variables] = {}
        self.routes: dict[Frame | None, tuple[Read, ...]] = {}
        self.entered: set[FunctionNode] = set()

    @abstractmethod
    def call(self, expr: Expr, node: ast.Call) -> Thing: ...

    @abstractmethod
    def read_property(self, owner: Source, name: str) -> Thing | None: ...

    def static(self, expr: Expr) -> Source:
        return Source(expr, self.routes.get(expr.frame, ()))

    def value(self, expr: Expr) -> Thing:
        fuel = self.analysis.fuel
        with fuel.deeper(expr.module, expr.node) as may_go_on:
            found = self._value(expr) if may_go_on and expr.frame in self.variables else None
        # Tuples share their members, so walking one can cost far more than making it did.
        if not may_go_on or (isinstance(found, Group) and not fuel.spend(*expr[:2], found.leaves)):
            raise unresolved("the kernel is too large to follow")
        return found if isinstance(found, Dynamic) else self.static(expr)

    def values(self, expr: Expr, nodes: Sequence[ast.expr]) -> list[Thing]:
        found: list[Thing] = []
        for node in nodes:
            if not isinstance(node, ast.Starred):
                found.append(self.value(expr.at(node)))
            elif (members := self.primitives.members(self.value(expr.at(node.value)))) is None:
                raise not_understood(expr, node)
            else:
                found += members
        return found

    def truth(self, test: Expr) -> bool | None:
        """Which way a Python condition goes, if the source shows it."""
        value = self.value(test)
        if isinstance(value, Source):
            return folding.truth(self.analysis.value(test))
        if isinstance(value, Group):
            return bool(value.members)
        constant = self.algebra.plain(value).constant
        return None if constant is None else bool(constant)

    def either(self, first: Thing, second: Thing) -> Thing:
        """A value that may be one or the other."""
        if first is second or (isinstance(first, Source) and isinstance(second, Source)):
            return first
        if (
            isinstance(first, Group)
            and isinstance(second, Group)
            and (len(first.members), first.names) == (len(second.members), second.names)
        ):
            return Group(list(map(self.either, first.members, second.members)), first.names)
        return self.algebra.combine("", [first, second])

    def assign(self, place: Expr, target: ast.expr, value: Thing) -> None:
        match target:
            case ast.Name(name):
                self.variables[place.frame][name] = value if isinstance(value, Dynamic) else None
            case ast.Tuple(parts) | ast.List(parts):
                for part, member in zip(parts, self._unpacked(place, parts, value), strict=True):
                    self.assign(place, part.value if isinstance(part, ast.Starred) else part, member)
            case ast.Subscript(base, index) if isinstance(ref := self.value(place.at(base)), Ref):
                self.memory.store(ref, self.subscripts(place.at(index)), value)
            case _:
                raise not_understood(place, target)

    def _unpacked(self, place: Expr, parts: list[ast.expr], value: Thing) -> list[Thing]:
        if isinstance(value, Source) or (isinstance(value, Tensor) and value.shape is None):
            return [value] * len(parts)
        members = list(value.members) if isinstance(value, Group) else []
        for at, part in enumerate(parts):
            if isinstance(part, ast.Starred):
                end = len(members) - (len(parts) - at - 1)
                members[at:end] = [Group(members[at:end])]
        if len(members) != len(parts):
            raise not_understood(place, place.node)
        return members

    def subscripts(self, index: Expr) -> list[Subscript]:
        parts = index.node.elts if isinstance(index.node, ast.Tuple) else [index.node]
        return [each for part in parts for each in self._subscript(index.at(part))]

    def _subscript(self, part: Expr) -> list[Subscript]:
        match part.node:
            case ast.Slice(None, None, None) | ast.Call(ast.Name("slice"), [ast.Constant(None)]):
                return [slice(None)]
            case ast.Slice(lower, upper, step):
                ends = [self.value(part.at(end)) if end else None for end in (lower, upper, step)]
                return [self.primitives.sliced(*ends)]
        value = self.value(part)
        if isinstance(value, Source):
            origin = self.origins.origin(value)
            if isinstance(origin.node, ast.Constant) and origin.node.value in (None, ...):
                return [None if origin.node.value is None else ...]
            if self.analysis.name(origin.expr).endswith(".newaxis"):
                return [None]
            if isinstance(origin.node, ast.Tuple | ast.Call) and not origin.path and origin.expr != part:
                return self.subscripts(origin.expr)
        return list(value.members) if isinstance(value, Group) else [value]

    def _value(self, expr: Expr) -> Thing | None:
        match expr.node:
            case ast.Constant() | ast.Lambda():
                return None
            case ast.JoinedStr(pieces):
                fields = self.values(
                    expr, [each.value for each in pieces if isinstance(each, ast.FormattedValue)]
                )
                return Dynamic() if any(isinstance(each, Dynamic) for each in fields) else None
            case ast.Name(name):
                return self._variable(expr, name)
            case ast.Call() as node:
                return self.call(expr, node)
            case ast.Attribute(base, name):
                return self._attribute(expr, self.value(expr.at(base)), name)
            case ast.Subscript(base, index):
                return self._item(self.value(expr.at(base)), expr.at(index))
            case ast.Tuple(nodes) | ast.List(nodes):
                members = self.values(expr, nodes)
                return Group(members) if any(isinstance(member, Dynamic) for member in members) else None
            case ast.Dict(keys, nodes) if all(isinstance(getattr(key, "value", None), str) for key in keys):
                members, names = self.values(expr, nodes), [getattr(key, "value", None) for key in keys]
                return Group(members, names) if any(isinstance(each, Dynamic) for each in members) else None
            case ast.Compare(left, [ast.Is() | ast.IsNot()], [_]):
                return Tensor() if isinstance(self.value(expr.at(left)), Dynamic) else None
            case ast.BinOp(left, kind, right) | ast.Compare(left, [kind], [right]) if type(kind) in OPERATORS:
                return self.operate(kind, self.values(expr, [left, right]))
            case ast.NamedExpr(target, inner) if isinstance(value := self.value(expr.at(inner)), Dynamic):
                self.assign(expr, target, value)
                return value
            case ast.UnaryOp(unary, operand):
                return self.operate(unary, self.values(expr, [operand]))
            case ast.IfExp(test, body, orelse):
                holds = self.truth(expr.at(test))
                options = self.values(expr, [body, orelse] if holds is None else [body if holds else orelse])
                return self.either(options[0], options[-1])
            case ast.ListComp(item, [loop]) | ast.GeneratorExp(item, [loop]) if not loop.ifs:
                return self._comprehension(expr, item, loop)
        parts = [node for node in ast.iter_child_nodes(expr.node) if isinstance(node, ast.expr)]
        if not isinstance(expr.node, ast.BoolOp | ast.Compare | ast.Dict) or any(
            isinstance(value, Dynamic) for value in self.values(expr, parts)
        ):
            raise not_understood(expr, expr.node)
        return None

    def operate(self, kind: ast.AST, operands: list[Thing]) -> Thing | None:
        if all(isinstance(operand, Source) for operand in operands):
            return None
        if any(isinstance(operand, Group) for operand in operands):
            left, right = (self.primitives.members(operand) for operand in (operands[0], operands[-1]))
            is_record = any(isinstance(operand, Group) and operand.names for operand in operands)
            if left is None or right is None or is_record or not isinstance(kind, ast.Add):
                raise unresolved("the kernel computes with a shape")
            return Group(left + right)
        return self.primitives.call(Invoked(OPERATORS[type(kind)], operands, {}))

    def _variable(self, expr: Expr, name: str) -> Dynamic | None:
        frame = expr.frame
        while frame in self.variables and frame is not None:
            if name in self.variables[frame]:
                return self.variables[frame][name]
            frame = frame.function.closure
        owner = scope_of(expr.module, expr.node).owner(name)
        if owner and owner.node in self.entered:  # a closure that outlived the call that made it
            raise not_understood(expr, expr.node)
        return None

    def _attribute(self, expr: Expr, base: Thing, name: str) -> Thing | None:
        if isinstance(base, Source):
            return self.read_property(base, name)
        if isinstance(base, Group) and name in base.names:
            return base.members[base.names.index(name)]
        if name in ("dtype", "ndim"):
            return None
        if name in ("shape", "size") and isinstance(base, Ref | Tensor | Index):
            return self.measure(base.shape, whole=name == "shape")
        if name == "T":
            return self.primitives.call(Invoked("transpose", [base], {}))
        raise not_understood(expr, expr.node)

    def measure(self, shape: Shape | None, whole: bool) -> Thing:
        """A shape as a tuple, or the number of its elements."""
        if shape is None:
            return Tensor(None if whole else ())
        sizes: list[Thing] = [Tensor() if e.size is None else Index(e.size, sites=e.sites) for e in shape]
        if whole:
            return Group(sizes)
        count = sizes.pop() if sizes else Index(Size.of(1))
        for size in sizes:
            count = self.algebra.apply("multiply", [count, size])
        return count

    def _item(self, base: Thing, index: Expr) -> Thing | None:
        if isinstance(base, Source):
            if any(
                isinstance(each, Dynamic)
                for each in self.subscripts(index)
                if not isinstance(index.node, ast.Slice)
            ):
                raise not_understood(index, index.node)
            return None
        if isinstance(base, Group):
            return self._member(base, index)
        subscripts = self.subscripts(index)
        return (
            self.memory.load(base, subscripts)
            if isinstance(base, Ref)
            else self.memory.part(base, subscripts)
        )

    def _member(self, group: Group, index: Expr) -> Thing:
        node = index.node
        ends = (node.lower, node.upper, node.step) if isinstance(node, ast.Slice) else (node,)
        numbers: list[Any] = [self.analysis.constant(index.at(end), ...) if end else None for end in ends]
        try:
            if numbers == [...] and not group.names:
                self.algebra.plain(self.value(index))
                return reduce(self.either, group.members)
            if isinstance(numbers[0], str):
                return group.members[group.names.index(numbers[0])]
            return Group(group.members[slice(*numbers)]) if len(ends) > 1 else group.members[numbers[0]]
        except (IndexError, TypeError, ValueError):
            raise not_understood(index, node) from None

    def elements(self, iterable: Expr) -> list[Thing] | None:
        """What a loop goes through; None if those values are known while tracing."""
        source = self.value(iterable)
        if isinstance(source, Group) and not source.names:
            return source.members
        if isinstance(source, Dynamic):
            raise not_understood(iterable, iterable.node)
        return None

    def _comprehension(self, expr: Expr, item: ast.expr, loop: ast.comprehension) -> Thing | None:
        outer, members = dict(self.variables[expr.frame]), []
        elements = self.elements(expr.at(loop.iter))
        for element in [self.static(expr)] if elements is None else elements:
            self.assign(expr, loop.target, element)
            members.append(self.value(expr.at(item)))
        self.variables[expr.frame] = outer
        if elements is None and isinstance(members[0], Dynamic):
            source = self.analysis.value(expr.at(loop.iter))
            members *= len(source.items) if isinstance(source, Items) and not source.open else 2
        return Group(members) if any(isinstance(member, Dynamic) for member in members) else None
