"""What the project gives to a parameter or a field, going by names and annotations.

A file is parsed only if its bytes show that it may give something.
"""

from __future__ import annotations

import ast
import os
import re
from collections.abc import Iterable, Iterator
from itertools import islice

from jaxfix.codemods.analysis.arguments import defaults_of
from jaxfix.codemods.analysis.classes import lineage
from jaxfix.codemods.analysis.core import Analysis
from jaxfix.codemods.analysis.lexical import word_offsets
from jaxfix.codemods.analysis.module import Module, last_word
from jaxfix.codemods.analysis.origin_choices import option_defaults
from jaxfix.codemods.analysis.records import field_names
from jaxfix.codemods.analysis.scopes import Binding, FunctionNode, function_of, parameters_of
from jaxfix.codemods.analysis.skim import skim_of
from jaxfix.codemods.analysis.values import Class, Expr
from jaxfix.codemods.rules.block_shape.declarations import declared_class, definitions
from jaxfix.codemods.rules.block_shape.filters import call_at
from jaxfix.codemods.rules.block_shape.hardware import LANES

_NUMBER = re.compile(rb"\b(?:\d{1,9}\b|[A-Z_]{2,}\w*|[A-Z]\b)|[(\[{]\s*$")  # or a constant, or a table
_INTEGER_FIELD = rb"\n +%b: *(?:int|tuple|Tuple)\b[^,\n]*(?:\[.*\].*)?\n"
_GPU_FILE = re.compile("gpu|triton")
_COMMON_WORD = 6  # in more files than this, a name says little, and only the nearest files count


class Setters:
    def __init__(self, analysis: Analysis, by_name_alone: bool) -> None:
        """With `by_name_alone`, whatever is set under the right name counts, on any class or function."""
        self.analysis, self.project, self._by_name_alone = analysis, analysis.project, by_name_alone
        self._known: dict[object, list[Expr]] = {}

    def of_parameter(self, home: Module, function: FunctionNode, name: str) -> list[Expr]:
        """Its default, and what any call of a function of that name gives it."""
        if (function, name) not in self._known:
            self._known[function, name] = list(self._passed(home, function, name))
        return self._known[function, name]

    def of_field(self, holder: Expr, name: str) -> list[Expr]:
        home, cls = holder.module, None if self._by_name_alone else declared_class(self.analysis, holder)
        if (home, cls, name) not in self._known:
            found = [*self._given(home, cls, name), *self._by_position(home, cls, name)]
            self._known[home, cls, name] = found if cls else found + option_defaults(self.project, name)
        return self._known[home, cls, name]

    def keywords(self, home: Module, callee: str, name: str) -> Iterator[Expr]:
        """What a module, and those of its users that spell a callee, may pass to it under a keyword."""
        paths = self._users(home, callee) if callee else [home.path]
        for module in self._modules(path for path in paths if _values_of(self.project.code(path), name)):
            for node in module.occurrences(name):
                if isinstance(node, ast.keyword) and self._may_reach(module, node, callee):
                    yield Expr(module, node.value)

    def _passed(self, home: Module, function: FunctionNode, name: str) -> Iterator[Expr]:
        if default := defaults_of(function.args).get(name):
            yield Expr(home, default)
        callee, owner = getattr(function, "name", ""), home.parent(function)
        if callee.startswith("__") and isinstance(owner, ast.ClassDef):
            yield from self._given(home, None, name)
            callee = owner.name
        positional = [each.arg for each in function.args.posonlyargs + function.args.args]
        positional = positional[positional[:1] in (["self"], ["cls"]) :]
        yield from self.keywords(home, callee, name)
        if callee and name in positional:
            yield from self._arguments(home, callee, positional.index(name))

    def _may_reach(self, module: Module, keyword: ast.keyword, callee: str) -> bool:
        """False if another function or class takes it. What that passes on is found where it does so."""
        call = module.parent(keyword)
        if self._by_name_alone or not callee or not isinstance(call, ast.Call):
            return True
        taker = call.args[0] if last_word(call.func) == "partial" and call.args else call.func
        match definitions(self.analysis, Expr(module, taker))[-1:] if last_word(taker) != callee else None:
            case [Binding(node=ast.FunctionDef() as function)] if function.name != callee:
                return all(each.arg != keyword.arg for each in parameters_of(function))
            case [Binding(node=ast.ClassDef() as cls) as binding]:
                return any(
                    each.node.name == callee for each in lineage(self.analysis, Class(binding.module, cls))
                )
        return True

    def _arguments(self, home: Module, callee: str, position: int) -> Iterator[Expr]:
        paths = self._users(home, callee)
        for module in self._modules(p for p in paths if _may_pass(self.project.code(p), callee, position)):
            for use in module.occurrences(callee):
                if isinstance(call := module.parent(use), ast.Call):  # of it, or of `partial`
                    given = call.args[call.func is not use :]
                    yield from (Expr(module, each) for each in given[position:][:1])

    def _given(self, home: Module, cls: Class | None, name: str) -> Iterator[Expr]:
        """What a module and a class's own set under a name, and the numbers that others do."""
        own = [home.path, *(each.module.path for each in (lineage(self.analysis, cls) if cls else ()))]
        paths = own + self._setting_a_number(home, cls, name)
        for module in self._modules(path for path in paths if _values_of(self.project.code(path), name)):
            for node in module.occurrences(name):
                value = self._value_set(module, node, cls)
                if value and (module.path in own or _NUMBER.search(module.text(value).encode())):
                    yield Expr(module, value)

    def _value_set(self, module: Module, node: ast.AST, cls: Class | None) -> ast.expr | None:
        if isinstance(node, ast.keyword):
            return node.value if not cls or self._may_reach(module, node, cls.node.name) else None
        is_local = cls and isinstance(node, ast.Name) and function_of(module, node)
        is_stored = isinstance(getattr(node, "ctx", None), ast.Store) and not is_local
        statement = module.parent(node) if is_stored else None
        return statement.value if isinstance(statement, ast.Assign | ast.AnnAssign) else None

    def _setting_a_number(self, home: Module, cls: Class | None, name: str) -> list[str]:
        project = self.project
        if cls:
            named = project.naming(project.dependents([cls.module.path]), [name])
        else:
            named = project.files_naming(name)

        def setting(paths: Iterable[str]) -> Iterator[str]:
            for_tpus = (path for path in paths if not _GPU_FILE.search(os.path.relpath(path, home.path)))
            return (path for path in for_tpus if _sets_a_number(project.code(path), name))

        found = list(islice(setting(named), None if cls else _COMMON_WORD + 1))
        if cls or len(found) <= _COMMON_WORD:
            return found
        near = {*project.importers(home.path), *skim_of(project, home.path).imported_files()}
        return list(setting(filter(near.__contains__, named)))

    def _by_position(self, home: Module, cls: Class | None, field: str) -> Iterator[Expr]:
        for owner in [cls] if cls else self._declaring(home, field):
            if field in (fields := field_names(self.analysis, owner)):
                yield from self._arguments(owner.module, owner.node.name, fields.index(field))

    def _declaring(self, home: Module, field: str) -> Iterator[Class]:
        """The classes of a module and its imports, in the files that declare a field."""
        declaration = re.compile(_INTEGER_FIELD % field.encode())
        paths = self.project.holding([home.path, *skim_of(self.project, home.path).imported_files()], [field])
        for module in self._modules(path for path in paths if declaration.search(self.project.code(path))):
            yield from (Class(module, node) for node in module.tree.body if isinstance(node, ast.ClassDef))

    def _users(self, home: Module, word: str) -> list[str]:
        """A module, and those that import it or its package and spell a word."""
        paths = [home.path]
        for path in paths:
            if path == home.path or path.endswith("__init__.py"):
                paths += [each for each in self.project.importers(path, word) if each not in paths]
        return paths

    def _modules(self, paths: Iterable[str]) -> list[Module]:
        return list(filter(None, map(self.project.module, dict.fromkeys(paths))))


def _may_pass(code: bytes, callee: str, position: int) -> bool:
    for start in word_offsets(code, callee):
        end = start + len(callee)
        if code.startswith(b",", end):  # perhaps to `partial`
            return True
        if code.startswith(b"(", end) and not code.endswith((b"def ", b"class "), 0, start):
            call = call_at(code, end)
            if not isinstance(call, ast.Call) or len(call.args) > position:
                return True
    return False


def _values_of(code: bytes, name: str) -> list[bytes]:
    """The rest of each line on which a name is given a value."""
    return re.findall(rb"%b\b *(?::[^=\n]+)?=([^=\n]+)" % re.escape(name.encode()), code)


def _sets_a_number(code: bytes, name: str) -> bool:
    words = (word for rest in _values_of(code, name) for word in _NUMBER.findall(rest))
    return any(not word.isdigit() or int(word) % LANES for word in words)
