"""A quick look at a module's `BlockSpec`s, to pass over the many that cannot be at fault.

Judging a spec takes its callers and its arrays, from all over the project. Rank-1 specs are rare, so each
gets that. One of a higher rank gets it only if a bad number may reach it, going by names alone.
"""

from __future__ import annotations

import ast
import os
import re
from collections.abc import Iterator

from jaxfix.codemods.analysis.arguments import bind
from jaxfix.codemods.analysis.core import Analysis
from jaxfix.codemods.analysis.flow import returns_of
from jaxfix.codemods.analysis.imports import settings_of
from jaxfix.codemods.analysis.module import Module, last_word
from jaxfix.codemods.analysis.origin_choices import option_defaults
from jaxfix.codemods.analysis.references import uses_of_names
from jaxfix.codemods.analysis.scopes import Binding, FunctionNode
from jaxfix.codemods.analysis.skim import skim_of
from jaxfix.codemods.analysis.values import Expr
from jaxfix.codemods.rules.block_shape import SPELLINGS
from jaxfix.codemods.rules.block_shape.filters import is_plainly_feasible, spec_arguments
from jaxfix.codemods.rules.block_shape.hardware import LANES, SUBLANES

Step = tuple[Expr, tuple[int | None, ...]]  # with the members still to be taken from it; None for any

_PASS_ON = ("Blocked", "Element", "int", "tuple", "list", "min", "max", "cast", "partial", "replace")
_LOOK_UP = ("get", "pop", "getenv", "getattr", "DEFINE_integer")
_NUMBER = re.compile(rb"\b(?:\d{1,9}\b|[A-Z_]{2,}\w*|[A-Z]\b)|[(\[{]\s*$")  # or a constant, or a table
_GPU_FILE = re.compile("gpu|triton")
_DEEPEST_TABLE = 4
_COMMON_WORD = 6  # in more files than this, a name says little, and only the nearest files count


class Triage:
    def __init__(self, analysis: Analysis) -> None:
        self.analysis, self.project = analysis, analysis.project
        self._steps: dict[object, list[Step]] = {}

    def suspects(self, module: Module) -> list[Expr]:
        found = []
        for use in uses_of_names(self.analysis, module, SPELLINGS):
            call = module.parent(use.node)
            if isinstance(call, ast.Call) and call.func is use.node and self._is_suspect(module, call):
                found.append(use.at(call))
            elif isinstance(call, ast.Call) and last_word(call.func) == "partial":
                from jaxfix.codemods.rules.block_shape.uses import applications

                found += [each.expr for each in applications(self.analysis, use)]
        return found

    def _is_suspect(self, module: Module, call: ast.Call) -> bool:
        given = {name: Expr(module, node) for name, node in spec_arguments(call).items()}
        shape, index_map = given.get("block_shape"), given.get("index_map")
        if is_plainly_feasible(call):
            return False
        if shape is None or isinstance(shape.node, ast.Lambda | ast.Starred):
            return True
        results = self.sources(index_map, through_functions=True) if index_map else []
        maps = [getattr(each.node, "elts", [each.node]) for each in results if _is_an_index(each.node)]
        shapes = [each for each in self.sources(shape) if isinstance(each.node, ast.Tuple | ast.List)]
        if not shapes:
            return any(len(each) == 1 for each in maps)
        return any(self._has_bad_size(each, maps if index_map else None) for each in shapes)

    def _has_bad_size(self, shape: Expr, maps: list[list[ast.expr]] | None) -> bool:
        sizes = getattr(shape.node, "elts", [])
        fitting = [each for each in maps or () if len(each) == len(sizes)]
        for from_end, unit in ((-1, LANES), (-2, SUBLANES))[: len(sizes)]:
            moves = any(not isinstance(each[from_end], ast.Constant) for each in fitting)
            may_move, size = moves or (maps is not None and not fitting), shape.at(sizes[from_end])
            if len(sizes) == 1:
                return may_move or any(number > 1 for number, _ in self.numbers(size))
            # `None` squeezes where it is written in place. A 1 is nearly always the array's own.
            if moves and (size.text in ("None", "1") or "squeezed" in size.text.lower()):
                return True
            if may_move and any(number % unit and (moves or number > 1) for number, _ in self.numbers(size)):
                return True
        return False

    def may_be_unaligned(self, given: Expr, member: str | int, position: int | None, unit: int) -> bool:
        """For a size, a member of a tuple, or the field of a record, which may be given at a position."""
        sizes = [given] * (member == "")
        for holder in self.sources(given, through_functions=isinstance(member, int)) if member != "" else ():
            if isinstance(member, int):
                sizes += self.sources(holder, (member,))
            elif isinstance(call := holder.node, ast.Call):
                if any(each.arg is None for each in call.keywords):
                    return True
                sizes += [holder.at(each.value) for each in call.keywords if each.arg == member]
                sizes += map(
                    holder.at,
                    call.args[position:][:1]
                    if position is not None and last_word(call.func) == "BlockSizes"
                    else (),
                )
        return any(number % unit for size in dict.fromkeys(sizes) for number, _ in self.numbers(size))

    def numbers(self, size: Expr, within: int = 0) -> Iterator[tuple[int, Expr]]:
        """The integers that may reach an expression, each with the place where it is written.

        `within` is how deep to look among its members and arguments.
        """
        for source in (each for depth in range(within + 1) for each in self.sources(size, (None,) * depth)):
            if isinstance(source.node, ast.Constant | ast.BinOp):
                number = self.analysis.constant(source)
                if isinstance(number, int | float) and 0 < number < 2**31 and number is not True:
                    yield int(number), source

    def sources(
        self, expr: Expr, members: tuple[int | None, ...] = (), through_functions: bool = False
    ) -> list[Expr]:
        """The expressions whose value one may have, whatever the order of events and whoever calls."""
        found: list[Step] = [(expr._replace(frame=None), members)]
        seen = set(found)
        for current, path in found:
            fresh = self._earlier(current, path)
            if through_functions and not path:
                fresh += self._results(current, ()) if not isinstance(current.node, ast.Call) else []
            fresh = [step for step in fresh if step not in seen and len(step[1]) <= _DEEPEST_TABLE]
            seen.update(fresh)
            found += fresh
        return [source for source, path in found if not path]

    def _earlier(self, expr: Expr, path: tuple[int | None, ...]) -> list[Step]:
        def parts(*nodes: ast.expr) -> list[Step]:
            return [(expr.at(node), path) for node in nodes]

        match expr.node:
            case ast.Name():
                steps = [step for binding in self._bindings(expr) for step in self._bound(binding)]
                return [(each, taken + path) for each, taken in steps]
            case ast.Attribute(base, name) if name not in ("shape", "size", "ndim", "dtype"):
                given = [(expr.at(base), ())] if name == "value" else self._set_as(expr.module, name)
                return [(each, path) for each, _ in given]
            case ast.Subscript(base, ast.Slice()):
                return [(expr.at(base), (None, *path[1:]))] if path else []
            case ast.Subscript(base, key):
                index = (
                    self.analysis.constant(expr.at(key))
                    if isinstance(key, ast.Constant | ast.UnaryOp)
                    else None
                )
                return [(expr.at(base), (index if isinstance(index, int) else None, *path))]
            case ast.IfExp(_, body, orelse):
                return parts(body, orelse)
            case ast.BinOp(ast.Tuple() | ast.BinOp(ast.Tuple()), ast.Add(), trailing) if not path:
                return parts(trailing)
            case ast.BoolOp(_, operands):
                return parts(*operands)
            case ast.Call(func, args) if last_word(func) in _PASS_ON:
                return parts(*args)
            case ast.Call(func, [_, *defaults]) if last_word(func) in _LOOK_UP:
                table = [(expr.at(func.value), (None, *path))] if isinstance(func, ast.Attribute) else []
                return table + parts(*defaults)
            case ast.Call(func, _, keywords) if last_word(func).lower() == "field":
                return parts(*(getattr(k.value, "body", k.value) for k in keywords))
            case ast.Call(func) if results := self._results(expr.at(func), path):
                return [(self._as_passed(each, expr), taken) for each, taken in results]
        members = _members(expr.node) if path else []
        is_counted = path and path[0] is not None and isinstance(expr.node, ast.Tuple | ast.List)
        return [(expr.at(m), path[1:]) for m in (members[path[0] :][:1] if is_counted else members)]

    def _as_passed(self, result: Expr, call: Expr) -> Expr:
        """A helper that returns a parameter gives each caller its own argument."""
        found = self.analysis.bindings(result) if isinstance(result.node, ast.Name) else []
        if [each.kind for each in found] != ["parameter"] or not isinstance(found[0].statement, FunctionNode):
            return result
        given = bind(self.analysis.call(call), found[0].statement.args).arguments.get(found[0].name)
        return given._replace(frame=None) if isinstance(given, Expr) else result

    def _results(self, function: Expr, path: tuple[int | None, ...]) -> list[Step]:
        if isinstance(function.node, ast.Lambda):
            return [(function.at(function.node.body), path)]
        return [
            (Expr(binding.module, result), path)
            for binding in self._bindings(function)
            if isinstance(binding.node, ast.FunctionDef)
            for result in returns_of(binding.node) or ()
        ]

    def _bindings(self, expr: Expr) -> list[Binding]:
        found = self.analysis.bindings(expr)
        for binding in found:
            imported = self.analysis.imported_bindings(binding) if binding.kind == "import" else []
            found = [*found, *imported]
            found += [b for each in imported for b in self.analysis.imported_bindings(each)]
        return found

    def _bound(self, binding: Binding) -> list[Step]:
        if binding.kind in ("assign", "loop") and binding.value:
            own = Expr(binding.module, binding.value), (None,) * (binding.kind == "loop") + binding.path
            settings = [] if binding.scope.parent else settings_of(self.analysis, binding)
            return [own, *((each, ()) for each in settings)]
        if binding.kind != "parameter" or not isinstance(binding.statement, FunctionNode):
            return []
        if binding not in self._steps:
            self._steps[binding] = [(each, ()) for each in self._passed(binding, binding.statement)]
        return self._steps[binding]

    def _passed(self, parameter: Binding, function: FunctionNode) -> Iterator[Expr]:
        """A parameter's default, and what any call of a function of that name gives it."""
        signature, home = function.args, parameter.module
        positional = [each.arg for each in signature.posonlyargs + signature.args]
        defaults = dict(zip(positional[::-1], signature.defaults[::-1], strict=False))
        named = zip(signature.kwonlyargs, signature.kw_defaults, strict=True)
        default = defaults.get(parameter.name) or next((d for p, d in named if p is parameter.node), None)
        yield from [Expr(home, default)] if default else []
        name = getattr(function, "name", "")
        if name.startswith("__"):
            yield from (each for each, _ in self._set_as(home, parameter.name))
            name = getattr(home.parent(function), "name", "")
        positional = positional[positional[:1] in (["self"], ["cls"]) :]
        yield from self.keywords(home, name, parameter.name)
        if name and parameter.name in positional:
            yield from self._arguments(home, name, positional.index(parameter.name))

    def keywords(self, home: Module, word: str, keyword: str) -> Iterator[Expr]:
        """What a module, and those of its users that spell a word, pass under a keyword."""
        for module in self._users(home, word) if word else [home]:
            nodes = module.occurrences(keyword) if _sets(module.code, keyword) else []
            yield from (Expr(module, node.value) for node in nodes if isinstance(node, ast.keyword))

    def _arguments(self, home: Module, name: str, position: int) -> Iterator[Expr]:
        for module in self._users(home, name):
            for use in module.occurrences(name):
                if isinstance(call := module.parent(use), ast.Call):  # of it, or of `partial`
                    yield from (
                        Expr(module, each) for each in call.args[call.func is not use :][position:][:1]
                    )

    def _by_position(self, home: Module, field: str) -> Iterator[Expr]:
        """What a field of a class that a module defines or imports is given without its name."""
        declaration = re.compile(rb"\n +%b: *(?:int|tuple|Tuple)\b[^,\n]*(?:\[.*\].*)?\n" % field.encode())
        paths = [home.path, *skim_of(self.project, home.path).imported_files()]
        for module in filter(
            None, (self.project.module(p) for p in paths if declaration.search(self.project.code(p)))
        ):
            for cls in (each for each in module.tree.body if isinstance(each, ast.ClassDef)):
                fields = [last_word(each.target) for each in cls.body if isinstance(each, ast.AnnAssign)]
                yield from self._arguments(module, cls.name, fields.index(field)) if field in fields else ()

    def _users(self, home: Module, word: str) -> list[Module]:
        """A module, and those that import it or its package and spell a word."""
        paths = [home.path]
        for path in paths:
            if path == home.path or path.endswith("__init__.py"):
                paths += [each for each in self.project.importers(path, word) if each not in paths]
        return list(filter(None, map(self.project.module, paths)))

    def _set_as(self, home: Module, name: str) -> list[Step]:
        """What a module gives to a field, global or keyword of that name, and the numbers that others do."""
        if (home, name) not in self._steps:
            paths = [
                path
                for path in self.project.files_with(name)
                if _sets_a_number(self.project.code(path), name)
                and not _GPU_FILE.search(os.path.basename(path))
            ]
            if len(paths) > _COMMON_WORD:
                near = {
                    *self.project.importers(home.path),
                    *skim_of(self.project, home.path).imported_files(),
                }
                paths = [path for path in paths if path in near]
            modules = dict.fromkeys([home, *filter(None, map(self.project.module, paths))])
            values = [
                Expr(module, value)
                for module in modules
                if _sets(module.code, name)
                for node in module.occurrences(name)
                for value in _values_set(module, node)
                if module is home or _NUMBER.search(module.text(value).encode())
            ]
            values += [*self._by_position(home, name), *option_defaults(self.project, name)]
            self._steps[home, name] = [(each, ()) for each in values]
        return self._steps[home, name]


def _is_an_index(node: ast.expr) -> bool:
    return isinstance(node, ast.Tuple | ast.Constant) or (isinstance(node, ast.Name) and len(node.id) < 3)


def _sets(code: bytes, name: str) -> list[bytes]:
    """The rest of each line on which a name is given a value."""
    return re.findall(rb"%b\b *(?::[^=\n]+)?=([^=\n]+)" % re.escape(name.encode()), code)


def _sets_a_number(code: bytes, name: str) -> bool:
    words = (word for rest in _sets(code, name) for word in _NUMBER.findall(rest))
    return any(not word.isdigit() or int(word) % LANES for word in words)


def _values_set(module: Module, node: ast.AST) -> list[ast.expr]:
    if isinstance(node, ast.keyword):
        return [node.value]
    statement = module.parent(node) if isinstance(getattr(node, "ctx", None), ast.Store) else None
    return [statement.value] if isinstance(statement, ast.Assign | ast.AnnAssign) and statement.value else []


def _members(node: ast.expr) -> list[ast.expr]:
    match node:
        case ast.Call(func, args, keywords):  # perhaps a named tuple, `dict`, or a `partial` that is called
            return [func, *args, *(keyword.value for keyword in keywords)]
        case ast.Tuple(members) | ast.List(members) | ast.Dict(_, members):
            return members
    return []
