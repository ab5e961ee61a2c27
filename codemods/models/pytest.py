"""pytest, unittest and absl: the calls that they make of a test, and the fixtures and set-up round it."""

from __future__ import annotations

import ast
import os
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, product
from typing import TYPE_CHECKING, NamedTuple

from jaxfix.codemods.analysis import names
from jaxfix.codemods.analysis.calls import wrapped_functions
from jaxfix.codemods.analysis.classes import class_bindings, outside_bases
from jaxfix.codemods.analysis.flow import returns_of
from jaxfix.codemods.analysis.frames import merged
from jaxfix.codemods.analysis.loops import all_arguments, as_items
from jaxfix.codemods.analysis.model import Model
from jaxfix.codemods.analysis.module import Module, last_word
from jaxfix.codemods.analysis.receivers import subclasses
from jaxfix.codemods.analysis.scopes import Binding, parameters_of, scope_for, top_scope
from jaxfix.codemods.analysis.values import (
    Call,
    Class,
    Entries,
    Expr,
    External,
    Frame,
    Function,
    Instance,
    Items,
    Lazy,
    Unknown,
    Value,
)

if TYPE_CHECKING:
    from jaxfix.codemods.analysis.core import Analysis

_MOST_CASES = 32  # of one test; the rest are one case of which nothing is known
_MARKS = "pytest.mark."
_ABSL = "absl.testing.parameterized."
_SET_UP = ("setUpModule", "setup_module", "setUpClass", "setup_class", "setup_method", "setUp")
_TEAR_DOWN = ("tearDown", "teardown_method")

Case = dict[str, Lazy]


class Fixture(NamedTuple):
    function: Function
    options: Call


class TestCall(NamedTuple):
    frame: Frame
    decorated: Call | None = None
    fixtures: Sequence[Frame] = ()  # in the order in which they are set up
    set_up: Sequence[Call] = ()  # `setUp` and its kin, which run inside the fixtures
    tear_down: Sequence[Call] = ()


class Pytest(Model):
    def attribute(self, analysis: Analysis, base: Value, name: str) -> Value | None:
        is_assertion = isinstance(base, Instance) and name.startswith(("assert", "skipTest", "subTest"))
        return External(f"unittest.TestCase.{name}") if is_assertion else None

    def calls_of(self, analysis: Analysis, function: Function) -> list[Frame] | None:
        if is_test(function):
            return [call.frame for call in test_calls(analysis, function)]
        fixture = _as_fixture(analysis, function)
        return fixture and [
            frames[function.name] for frames in _fixtures(analysis, function, [function.name], {})
        ]


def is_test_file(path: str) -> bool:
    return "test" in os.path.basename(path)


def is_test(function: Function) -> bool:
    is_nested = isinstance(function.module.parent(function.node), ast.FunctionDef)
    return is_test_file(function.module.path) and function.name.startswith("test") and not is_nested


def test_calls(analysis: Analysis, test: Function) -> list[TestCall]:
    """One for each combination of its parameters, those of its fixtures, and the classes that have it."""
    known: dict[Function, list[TestCall]] = analysis.memo("test calls")
    if test not in known:
        known[test] = []
        found = list(islice(_test_calls(analysis, test), _MOST_CASES + 1))
        known[test] = found[:_MOST_CASES] + [TestCall(Frame(test, {}))] * (len(found) > _MOST_CASES)
    return known[test]


def _test_calls(analysis: Analysis, test: Function) -> Iterator[TestCall]:
    marks = [analysis.call(each) for each in _decorators(test) if isinstance(each.node, ast.Call)]
    used = [
        analysis.constant(name) for mark in marks if mark.name == f"{_MARKS}usefixtures" for name in mark.args
    ]
    wanted = [*_automatic(analysis, test), *used, *_parameters(test)]
    receivers = _receivers(analysis, test)
    for cases in product(*filter(None, (_cases(analysis, test, mark) for mark in marks))):
        given = {name: value for case in cases for name, value in case.items()}
        for receiver in receivers:
            set_up, tear_down = (_hooks(analysis, test, receiver, each) for each in (_SET_UP, _TEAR_DOWN))
            for frames in _fixtures(analysis, test, wanted, given, receiver):
                call = _call(analysis, test, given, frames, receiver)
                yield TestCall(
                    analysis.frame(test, call),
                    _decorated(analysis, test, call),
                    [*frames.values()],
                    set_up,
                    tear_down,
                )


def _decorated(analysis: Analysis, test: Function, call: Call) -> Call | None:
    """The call of a test through the project's own decorators, if it has any."""
    value, site = call.func, None
    for node in reversed(getattr(test.node, "decorator_list", ())):
        decorator = analysis.value(at := Expr(test.module, node))
        if wrapped_functions(analysis, decorator.func if isinstance(decorator, Call) else decorator):
            value, site = analysis.result(Call(decorator, (value,), site=at)), at
    return Call(value, call.args, call.keywords, site) if value != test else None


def _receivers(analysis: Analysis, test: Function) -> Sequence[Instance | None]:
    """An object of each class that has a test. A mixin is run only as a part of others."""
    if not isinstance(node := test.module.parent(test.node), ast.ClassDef):
        return [None]
    owner = Class(test.module, node)
    heirs = [
        heir
        for heir in subclasses(analysis, owner)
        if any(binding.node is test.node for binding in class_bindings(analysis, heir, test.name))
    ]
    is_mixin = heirs and not node.name.startswith("Test") and not outside_bases(analysis, owner)
    return [Instance(cls, Call(cls)) for cls in (heirs if is_mixin else [owner, *heirs])]


def _hooks(analysis: Analysis, test: Function, receiver: Instance | None, words: Sequence[str]) -> list[Call]:
    found: list[Value] = []
    for word in words:
        if word.lower().endswith("module"):
            found += map(analysis.bound_value, top_scope(test.module).table.get(word, ()))
        elif receiver and class_bindings(analysis, receiver.cls, word):
            found.append(analysis.attribute(receiver, word))
    return [merged(Call(hook)) for hook in found]


def _decorators(function: Function) -> list[Expr]:
    owners = (function.node, function.module.parent(function.node))
    return [Expr(function.module, node) for owner in owners for node in getattr(owner, "decorator_list", ())]


def _parameters(function: Function) -> list[str]:
    is_method = isinstance(function.module.parent(function.node), ast.ClassDef)
    return [parameter.arg for parameter in parameters_of(function.node)[is_method:]]


def _cases(analysis: Analysis, test: Function, mark: Call) -> list[Case]:
    if mark.name == f"{_MARKS}parametrize" and "indirect" not in mark.keywords:
        given = analysis.constant(mark.argument(0, "argnames"), ())
        keys = given.replace(",", " ").split() if isinstance(given, str) else list(given)
        rows = as_items(analysis, mark.argument(1, "argvalues") or Unknown())
        return [
            _case(analysis, keys, row, isinstance(given, str) and len(keys) == 1) for row in rows.items
        ] + [{}] * rows.open
    if mark.name == f"{_ABSL}product" and not mark.args:
        columns = [(name, as_items(analysis, values)) for name, values in mark.pairs]
        choices = [
            [(name, item) for item in (*column.items, *[Unknown()] * column.open)] for name, column in columns
        ]
        return [dict(case) for case in islice(product(*choices), _MOST_CASES + 1)]
    if mark.name in (f"{_ABSL}parameters", f"{_ABSL}named_parameters"):
        rows = as_items(analysis, mark.args[0]) if len(mark.args) == 1 else all_arguments(analysis, mark)
        keys = ["testcase_name"] * ("named_" in mark.name) + _parameters(test)
        return [_case(analysis, keys, row, is_single=False) for row in rows.items] + [{}] * rows.open
    return []


def _case(analysis: Analysis, keys: list[str], row: Lazy, is_single: bool) -> Case:
    match analysis.value(row):
        case Call(External("pytest.param"), values):
            return dict(zip(keys, values, strict=False))
        case Items(values, _, False) if not is_single:
            return dict(zip(keys, values, strict=False))
        case Entries(pairs) if not is_single:
            return {str(key): value for key, value in pairs}
    return {keys[0]: row} if len(keys) == 1 else {}


def _fixtures(
    analysis: Analysis, test: Function, wanted: list[str], given: Case, receiver: Instance | None = None
) -> Iterator[dict[str, Frame]]:
    """For each combination of their parameters, the calls of some fixtures and of those that they need."""
    ordered = dict(_needed(analysis, test, wanted, set(given)))
    choices = [
        as_items(analysis, each.options.keywords.get("params", Unknown())) for each in ordered.values()
    ]
    for params in product(*((*each.items, *[Unknown()] * each.open) for each in choices)):
        frames: dict[str, Frame] = {}
        for (name, fixture), param in zip(ordered.items(), params, strict=True):
            request = Call(
                External("types.SimpleNamespace"), (), _case(analysis, ["param"], param, is_single=True)
            )
            call = _call(analysis, fixture.function, {**given, "request": request}, frames, receiver)
            frames[name] = analysis.frame(fixture.function, call)
        yield frames


def _needed(
    analysis: Analysis, test: Function, names: Iterable[str], seen: set[str]
) -> Iterator[tuple[str, Fixture]]:
    """Each fixture after those that it takes."""
    for name in (name for name in names if name and name not in seen):
        seen.add(name)
        if fixture := next(
            filter(None, (_as_fixture(analysis, f) for f in _named(analysis, test, name))), None
        ):
            yield from _needed(analysis, test, _parameters(fixture.function), seen)
            yield name, fixture


def _call(
    analysis: Analysis, function: Function, given: Case, fixtures: dict[str, Frame], receiver: Instance | None
) -> Call:
    owner = function.module.parent(function.node)
    first = [receiver or Instance(Class(function.module, owner))] if isinstance(owner, ast.ClassDef) else []
    arguments = {name: _provided(fixtures[name]) for name in _parameters(function) if name in fixtures}
    arguments |= {name: given[name] for name in _parameters(function) if name in given}
    return Call(function, first, arguments)


def _provided(fixture: Frame) -> Lazy:
    """What a fixture returns or yields."""
    module, node = fixture.function.module, fixture.function.node
    yields = [each.value for each in ast.walk(node) if isinstance(each, ast.Yield) and each.value]
    results = returns_of(node) or yields
    return Expr(module, results[0], fixture) if len(results) == 1 else Unknown()


def _modules(analysis: Analysis, test: Function) -> Iterator[Module]:
    """A test's own, then each `conftest.py` above it."""
    yield test.module
    project = analysis.project
    for folder in project.folders_above(os.path.dirname(test.module.path)):
        path = project.submodule(folder, "conftest")
        if path and (module := project.module(path)):
            yield module


def _named(analysis: Analysis, test: Function, name: str) -> Iterator[Function]:
    owner = test.module.parent(test.node)
    found: list[Binding] = list(scope_for(test.module, owner).table.get(name, ())) if owner else []
    for module in _modules(analysis, test):
        found += names.members(analysis.project, module, name)
    for binding in found:
        for each in analysis.imported_bindings(binding) if binding.kind == "import" else [binding]:
            if isinstance(each.node, ast.FunctionDef):
                yield Function(each.module, each.node)


def _automatic(analysis: Analysis, test: Function) -> Iterator[str]:
    scopes = [top_scope(module) for module in _modules(analysis, test)][::-1]
    if isinstance(owner := test.module.parent(test.node), ast.ClassDef):
        scopes.append(scope_for(test.module, owner))
    for scope in (scope for scope in scopes if scope.module.mentions("autouse")):
        for name, (binding, *_) in scope.table.items():
            fixture = isinstance(binding.node, ast.FunctionDef) and _as_fixture(
                analysis, Function(scope.module, binding.node)
            )
            if fixture and analysis.constant(fixture.options.keywords.get("autouse")):
                yield name


def _as_fixture(analysis: Analysis, function: Function) -> Fixture | None:
    for node in getattr(function.node, "decorator_list", ()):
        if last_word(getattr(node, "func", node)) == "fixture":
            at = Expr(function.module, node)
            return Fixture(
                function, analysis.call(at) if isinstance(node, ast.Call) else Call(analysis.value(at))
            )
    return None
