"""A quick look at a module's `BlockSpec`s, to pass over the many that cannot be at fault.

Judging a spec takes its callers and its arrays, from all over the project. Rank-1 specs are rare, so each
gets that. One of a higher rank gets it only if its own module shows a bad number that may reach it.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator

from jaxfix.codemods.analysis.core import Analysis
from jaxfix.codemods.analysis.module import Module, last_word
from jaxfix.codemods.analysis.reaching import reaching
from jaxfix.codemods.analysis.references import uses_of_names
from jaxfix.codemods.analysis.scopes import Binding, FunctionNode
from jaxfix.codemods.analysis.values import Expr
from jaxfix.codemods.rules.block_shape import SPELLINGS
from jaxfix.codemods.rules.block_shape.filters import is_plainly_feasible, spec_arguments
from jaxfix.codemods.rules.block_shape.hardware import LANES, SUBLANES

_MOST_SOURCES = 200


class Triage:
    def __init__(self, analysis: Analysis, module: Module) -> None:
        self.analysis, self.module = analysis, module
        self._steps: dict[object, list[ast.expr]] = {}
        self._bindings: dict[ast.Name, list[Binding]] = {}

    def suspects(self) -> list[Expr]:
        found = []
        for use in uses_of_names(self.analysis, self.module, SPELLINGS):
            call = self.module.parent(use.node)
            if isinstance(call, ast.Call) and call.func is use.node and self._is_suspect(call):
                found.append(use.at(call))
            elif isinstance(call, ast.Call) and last_word(call.func) == "partial":
                from jaxfix.codemods.rules.block_shape.contexts import applications

                found += [each.expr for each in applications(self.analysis, use)]
        return found

    def _is_suspect(self, call: ast.Call) -> bool:
        if is_plainly_feasible(call):
            return False
        given = spec_arguments(call)
        shape, index_map = given.get("block_shape"), given.get("index_map")
        if isinstance(shape, ast.Lambda | ast.Starred) or "**" in given:
            return True
        if shape is None:
            return False
        tuples = [node for node in self._sources(shape) if isinstance(node, ast.Tuple | ast.List)]
        if not tuples and index_map and isinstance(shape, ast.Name):
            return any(len(each) == 1 for each in self._indices(index_map))
        return any(self._has_bad_size(each.elts, index_map) for each in tuples)

    def _has_bad_size(self, sizes: list[ast.expr], index_map: ast.expr | None) -> bool:
        zeros: list[ast.expr] = [ast.Constant(0)] * len(sizes)
        maps = self._indices(index_map) if index_map else [zeros]
        maps = [each for each in maps if len(each) == len(sizes)]
        for from_end, unit in ((-1, LANES), (-2, SUBLANES))[: len(sizes)]:
            moves = any(not isinstance(each[from_end], ast.Constant) for each in maps)
            if len(sizes) == 1:
                if moves or not maps:
                    return not self._is_searched_for(sizes[0])
                return any(number > 1 for number in self._numbers(sizes[0]))
            # A 1 is nearly always the array's own, so it counts only where it is seen to move.
            numbers = self._numbers(sizes[from_end]) if moves or not maps else ()
            if any(number % unit and (moves or number > 1) for number in numbers):
                return True
        return False

    def _is_searched_for(self, size: ast.expr) -> bool:
        """Whether a helper finds a size with a `while` loop, whose result no caller would make known."""
        found = self._reaching(size) if isinstance(size, ast.Name) else []
        call = found[0].value if len(found) == 1 else size
        if not isinstance(call, ast.Call) or not isinstance(call.func, ast.Name):
            return False
        bodies = [getattr(each.node, "body", ()) for each in self._reaching(call.func)]
        return len(bodies) == 1 and any(isinstance(statement, ast.While) for statement in bodies[0])

    def _indices(self, index_map: ast.expr) -> list[list[ast.expr]]:
        """What an index map returns, in each way that is written out."""
        results = []
        for node in self._sources(index_map):
            if isinstance(node, ast.Lambda):
                results.append(node.body)
            elif isinstance(node, ast.Name):
                bodies = (getattr(each.node, "body", ()) for each in self._reaching(node))
                results += [s.value for body in bodies for s in body if isinstance(s, ast.Return) and s.value]
        written = (result for result in results if isinstance(result, ast.Tuple | ast.Name | ast.Constant))
        return [result.elts if isinstance(result, ast.Tuple) else [result] for result in written]

    def _numbers(self, size: ast.expr) -> Iterator[int]:
        for node in self._sources(size):
            if isinstance(node, ast.Constant):
                # `None` squeezes where it is written in place. Further off, it means no value.
                number = 1 if node.value is None and node is size else node.value
            elif isinstance(node, ast.Attribute) and node.attr == "squeezed":
                number = 1
            elif self._may_fold(node):
                number = self.analysis.constant(Expr(self.module, node))
            else:
                continue
            if type(number) is int:
                yield number

    def _may_fold(self, node: ast.expr) -> bool:
        """Whether every name in an expression is the module's own, so that evaluating it stays cheap."""
        names = (each for each in ast.walk(node) if isinstance(each, ast.Name))
        found = (binding for name in names for binding in self._reaching(name))
        return all(each.scope.parent is None or isinstance(each.value, ast.Constant) for each in found)

    def _reaching(self, name: ast.Name) -> list[Binding]:
        if name not in self._bindings:
            self._bindings[name] = reaching(self.module, name.id, name)
        return self._bindings[name]

    def _sources(self, node: ast.expr) -> list[ast.expr]:
        """The expressions in the module whose value a node may have, whatever the order of events."""
        found, seen = [node], {node}
        for current in found:
            fresh = [each for each in self._earlier(current) if each not in seen]
            seen.update(fresh)
            found += fresh[: max(0, _MOST_SOURCES - len(found))]
        return found

    def _earlier(self, node: ast.expr) -> list[ast.expr]:
        match node:
            case ast.Name():
                return [value for binding in self._reaching(node) for value in self._bound(binding)]
            case ast.Attribute(_, name) if name not in ("shape", "size"):
                return self._set_as(name)
            case ast.Subscript(base, ast.Constant(int(index))):
                return self._members(base, index)
            case ast.IfExp(_, body, orelse):
                return [body, orelse]
            case ast.BoolOp(_, operands):
                return operands
            case ast.Call(func, [first, *_]) if last_word(func) in ("Blocked", "Element", "int", "tuple"):
                return [first]
        return []

    def _members(self, container: ast.expr, index: int) -> list[ast.expr]:
        key = container, index
        if key not in self._steps:
            self._steps[key] = []  # what a cycle sees
            tuples = list(map(_written_members, self._sources(container)))
            self._steps[key] = [members[index] for members in tuples if -len(members) <= index < len(members)]
        return self._steps[key]

    def _bound(self, binding: Binding) -> list[ast.expr]:
        if binding.kind == "assign" and binding.value:
            return self._members(binding.value, binding.path[0]) if binding.path else [binding.value]
        if binding.kind != "parameter" or not isinstance(binding.statement, FunctionNode):
            return []
        if binding not in self._steps:
            self._steps[binding] = self._passed(binding, binding.statement)
        return self._steps[binding]

    def _passed(self, parameter: Binding, function: FunctionNode) -> list[ast.expr]:
        signature = function.args
        positional = [each.arg for each in signature.posonlyargs + signature.args]
        defaults = dict(zip(positional[::-1], signature.defaults[::-1], strict=False))
        named = dict(zip((each.arg for each in signature.kwonlyargs), signature.kw_defaults, strict=True))
        found = [*filter(None, [(named | defaults).get(parameter.name)]), *self._keywords(parameter.name)]
        owner = self.module.parent(function)
        name = getattr(function, "name", "")
        name = owner.name if isinstance(owner, ast.ClassDef) and name == "__init__" else name
        if name and parameter.name in positional:
            position = positional.index(parameter.name) - (positional[0] in ("self", "cls"))
            calls = (self.module.parent(use) for use in self.module.occurrences(name))
            found += [
                a for call in calls if isinstance(call, ast.Call) for a in call.args[position : position + 1]
            ]
        return found

    def _keywords(self, name: str) -> list[ast.expr]:
        if f"{name}=".encode() not in self.module.code and f"{name} =".encode() not in self.module.code:
            return []
        return [node.value for node in self.module.occurrences(name) if isinstance(node, ast.keyword)]

    def _set_as(self, attribute: str) -> list[ast.expr]:
        if attribute not in self._steps:
            stores = (
                n
                for n in self.module.occurrences(attribute)
                if isinstance(getattr(n, "ctx", None), ast.Store)
            )
            statements = (self.module.parent(store) for store in stores)
            assigned = [s.value for s in statements if isinstance(s, ast.Assign | ast.AnnAssign) and s.value]
            self._steps[attribute] = assigned + self._keywords(attribute)
        return self._steps[attribute]


def _written_members(node: ast.expr) -> list[ast.expr]:
    if isinstance(node, ast.Call) and last_word(node.func)[:1].isupper():  # perhaps a named tuple
        return [*node.args, *(keyword.value for keyword in node.keywords)]
    return node.elts if isinstance(node, ast.Tuple | ast.List) else []
