"""The expressions whose value a size may have, whatever the order of events and whoever calls.

This goes by names and annotations and evaluates next to nothing, so it is cheap and says too much.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from jaxfix.codemods.analysis.arguments import bind_written
from jaxfix.codemods.analysis.classes import class_bindings
from jaxfix.codemods.analysis.core import Analysis
from jaxfix.codemods.analysis.flow import returns_of
from jaxfix.codemods.analysis.imports import settings_of
from jaxfix.codemods.analysis.module import last_word
from jaxfix.codemods.analysis.scopes import Binding, FunctionNode
from jaxfix.codemods.analysis.values import Expr
from jaxfix.codemods.rules.block_shape.declarations import declared_class, definitions
from jaxfix.codemods.rules.block_shape.setters import Setters

Members = tuple[int | None, ...]  # those still to be taken from a value; None for any
Step = tuple[Expr, Members]

_PASS_ON = ("Blocked", "Element", "int", "tuple", "list", "max", "cast", "partial", "replace")
_LENGTH = re.compile(r"(?<!block)(?<!tile)(?<!chunk)_len(?:gth)?$")
_LOOK_UP = ("get", "pop", "getenv", "getattr", "DEFINE_integer")


class Inflow:
    def __init__(self, analysis: Analysis, by_name_alone: bool = False) -> None:
        self.analysis, self.setters = analysis, Setters(analysis, by_name_alone)
        self._steps: dict[Step, list[Step]] = {}

    def numbers(self, size: Expr, members: Members = ()) -> Iterator[tuple[int, Expr]]:
        """The integers that may reach an expression, each with the place where it is written."""
        for source in self.sources(size, members):
            if isinstance(source.node, ast.Constant | ast.BinOp):
                number = self.analysis.constant(source) if self._is_constant(source) else None
                if isinstance(number, int | float) and 0 < number < 2**31 and number is not True:
                    yield int(number), source

    def _is_constant(self, expr: Expr) -> bool:
        """Whether it is worth evaluating: arithmetic on a parameter has no value until there is a caller."""
        names = (expr.at(node) for node in ast.walk(expr.node) if isinstance(node, ast.Name))
        found = (binding for name in names if name.text != "self" for binding in self.analysis.bindings(name))
        return all(binding.kind != "parameter" for binding in found)

    def sources(self, expr: Expr, members: Members = ()) -> Iterator[Expr]:
        """The nearest first."""
        pending: list[Step] = [(expr._replace(frame=None), members)]
        seen, shortest = set(pending), dict[Expr, int]()
        for step in pending:
            current, path = step
            if not path:
                yield current
            if step not in self._steps:
                self._steps[step] = self._earlier(*step) if self.analysis.fuel.spend(*current[:2]) else []
            # In a loop such as `x = x[0]`, the members to be taken would grow without end.
            is_looping = shortest.setdefault(current, len(path)) < len(path)
            for earlier in self._steps[step]:
                if earlier not in seen and not (is_looping and len(earlier[1]) > len(path)):
                    seen.add(earlier)
                    pending.append(earlier)

    def results(self, function: Expr) -> list[Expr]:
        """What a lambda, or a function that is called by its name, returns."""
        if isinstance(function.node, ast.Lambda):
            return [function.at(function.node.body)]
        found = definitions(self.analysis, function)
        if not found and isinstance(function.node, ast.Attribute):
            return self._method_results(function.at(function.node.value), function.node.attr)
        return _results(found)

    def _earlier(self, expr: Expr, path: Members) -> list[Step]:
        def parts(*nodes: ast.expr) -> list[Step]:
            return [(expr.at(node), path) for node in nodes]

        match expr.node:
            case ast.Name():
                return self._variable(definitions(self.analysis, expr), path)
            case ast.Attribute(base, "value"):
                return parts(base)
            case ast.Attribute(base, name) if name not in ("shape", "size", "ndim", "dtype"):
                if found := [each for each in definitions(self.analysis, expr) if not each.scope.parent]:
                    return self._variable(found, path)
                fields = self.setters.of_field(expr.at(base), name)
                return [(each, path) for each in fields + self._method_results(expr.at(base), name)]
            case ast.Subscript(base, ast.Slice()):
                return [(expr.at(base), (None, *path[1:]))] if path else []
            case ast.Subscript(base, key):
                is_plain = isinstance(key, ast.Constant | ast.UnaryOp)
                index = self.analysis.constant(expr.at(key)) if is_plain else None
                return [(expr.at(base), (index if isinstance(index, int) else None, *path))]
            case ast.IfExp(_, body, orelse):
                return parts(body, orelse)
            case ast.BinOp(ast.Tuple() | ast.BinOp(ast.Tuple()), ast.Add(), trailing) if not path:
                return parts(trailing)
            case ast.BoolOp(_, operands):
                return parts(*operands)
            case ast.Call(ast.Name("min"), args):  # a size that is capped by the length is the whole array
                return parts(*(each for each in args if not _LENGTH.search(last_word(each))))
            case ast.Call(func, args) if last_word(func) in _PASS_ON:
                return parts(*args)
            case ast.Call(func, [_, *defaults]) if last_word(func) in _LOOK_UP:
                table = [(expr.at(func.value), (None, *path))] if isinstance(func, ast.Attribute) else []
                return table + parts(*defaults)
            case ast.Call(func, args) if (
                last_word(func) in ("product", "zip") and path[1:] and path[1] is not None
            ):
                return [(expr.at(each), (None, *path[2:])) for each in args[path[1] :][:1]]
            case ast.Call(func, _, keywords) if last_word(func).lower() == "field":
                return parts(*(getattr(each.value, "body", each.value) for each in keywords))
            case ast.Call(func) as call if results := self.results(expr.at(func)):
                return [(self._as_passed(each, expr, call), path) for each in results]
        members = _members(expr.node) if path else []
        is_counted = path and path[0] is not None and isinstance(expr.node, ast.Tuple | ast.List)
        return [(expr.at(m), path[1:]) for m in (members[path[0] :][:1] if is_counted else members)]

    def _as_passed(self, result: Expr, site: Expr, call: ast.Call) -> Expr:
        """A helper that returns a parameter gives each caller its own argument."""
        match self.analysis.bindings(result) if isinstance(result.node, ast.Name) else []:
            case [Binding(name, "parameter", _, ast.FunctionDef() as function)]:
                is_method = isinstance(result.module.parent(function), ast.ClassDef)
                given = None if is_method else bind_written(call, function.args).arguments.get(name)
                return site.at(given) if given else result
        return result

    def _method_results(self, holder: Expr, name: str) -> list[Expr]:
        cls = declared_class(self.analysis, holder)
        return _results(class_bindings(self.analysis, cls, name)) if cls else []

    def _variable(self, bindings: list[Binding], path: Members) -> list[Step]:
        return [(each, taken + path) for binding in bindings for each, taken in self._bound(binding)]

    def _bound(self, binding: Binding) -> list[Step]:
        if binding.kind in ("assign", "loop") and binding.value:
            own = Expr(binding.module, binding.value), (None,) * (binding.kind == "loop") + binding.path
            settings = [] if binding.scope.parent else settings_of(self.analysis, binding)
            return [own, *((each, ()) for each in settings)]
        if binding.kind == "parameter" and isinstance(function := binding.statement, FunctionNode):
            return [(each, ()) for each in self.setters.of_parameter(binding.module, function, binding.name)]
        return []


def _results(bindings: list[Binding]) -> list[Expr]:
    return [
        Expr(binding.module, result)
        for binding in bindings
        if isinstance(binding.node, ast.FunctionDef)
        for result in returns_of(binding.node) or ()
    ]


def _members(node: ast.expr) -> list[ast.expr]:
    match node:
        case ast.Call(func, args, keywords):  # perhaps a named tuple, `dict`, or a `partial` that is called
            return [func, *args, *(keyword.value for keyword in keywords)]
        case ast.Tuple(members) | ast.List(members) | ast.Dict(_, members):
            return members
    return []
