"""Deciding a recipe's `when`: from the source, through the callers, and then from what a run saw."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable
from enum import IntEnum

from jaxfix.codemods.analysis.calls import is_mapped
from jaxfix.codemods.analysis.core import Analysis
from jaxfix.codemods.analysis.facts import Seen
from jaxfix.codemods.analysis.module import Module
from jaxfix.codemods.analysis.reaching import uses_of
from jaxfix.codemods.analysis.scopes import Binding, FunctionNode, function_of
from jaxfix.codemods.analysis.values import (
    Attribute,
    Call,
    Const,
    Expr,
    External,
    Frame,
    Item,
    Lazy,
    OneOf,
    Unknown,
    Value,
)
from jaxfix.codemods.upgrades.recipes.matching import Match
from jaxfix.codemods.upgrades.recipes.predicates import DEEPEST, any_of, satisfies, seen_satisfies
from jaxfix.codemods.upgrades.recipes.reading import Conditions

Test = Callable[[str, str], bool | None]  # given a condition's first word and its operand


class Verdict(IntEnum):
    """The verdict on several conditions is the least of theirs."""

    NO = 0
    UNKNOWN = 1
    SEEN = 2  # in a run
    SOMETIMES = 3
    YES = 4

    @staticmethod
    def of(answer: bool | None) -> Verdict:
        return Verdict.UNKNOWN if answer is None else Verdict.YES if answer else Verdict.NO


def holds(conditions: Conditions, test: Test) -> bool | None:
    def one(text: str) -> bool | None:
        word, _, operand = text.removeprefix("not ").partition(" ")
        answer = test(word, operand)
        return None if answer is None else answer != text.startswith("not ")

    for_all: bool | None = True
    for condition in conditions:
        answer = any_of(map(one, condition.split(" | ")))
        if answer is False:
            return False
        for_all = for_all and answer
    return for_all


def decide(analysis: Analysis, match: Match, variable: str, conditions: Conditions) -> Verdict:
    if node := match.value(variable):
        return decide_at(analysis, Expr(match.module, node), conditions)
    call, is_open = match.calls.get(variable), match.is_open
    if call and is_open and match.is_called:  # the mapping that is spread may be in sight
        merged = analysis.call(Expr(match.module, call))
        is_open = merged.open or variable in merged.keywords
    default = match.default(variable)
    value = Const(default.value) if isinstance(default, ast.Constant) else Unknown()

    def test(word: str, operand: str) -> bool | None:
        if is_open or word in ("given", "positional"):
            return None if is_open else False
        return satisfies(analysis, value, word, operand)

    return Verdict.of(holds(conditions, test))


def decide_at(analysis: Analysis, expr: Expr, conditions: Conditions) -> Verdict:
    analysis = analysis.for_a_guess()
    is_positional = not isinstance(expr.module.parent(expr.node), ast.keyword)

    def judge(subject: Lazy | Seen) -> bool | None:
        def test(word: str, operand: str) -> bool | None:
            if word in ("given", "positional"):
                return word == "given" or is_positional
            if word == "named":
                return bool(re.search(operand, expr.text))
            if word == "asked":
                return _is_asked(analysis, expr, operand)
            return (
                seen_satisfies(subject, word, operand)
                if isinstance(subject, Seen)
                else satisfies(analysis, subject, word, operand)
            )

        return holds(conditions, test)

    is_of_shape = any(re.search(r"\b(ndim|shape|result) ", condition) for condition in conditions)
    answers = _answers(analysis, expr, judge, DEEPEST, is_of_shape)
    if True in answers and _is_told_apart(expr, conditions, has_others=len(answers) > 1):
        answers = {None}
    # A variable that holds a class's object once, and is not seen to hold anything else, is of that class.
    if True in answers:
        is_typed = all(condition.startswith("instance") for condition in conditions) and False not in answers
        return Verdict.YES if answers == {True} or is_typed else Verdict.SOMETIMES
    if None not in answers:
        return Verdict.NO
    seen = any_of([*map(judge, analysis.facts.seen(expr.module, expr.node))] or [None])
    return Verdict.SEEN if seen else Verdict.of(seen)


def _is_asked(analysis: Analysis, variable: Expr, attribute: str) -> bool:
    bindings = analysis.bindings(variable) if isinstance(variable.node, ast.Name) else []
    parents = (binding.module.parent(use) for binding in bindings for use in uses_of(binding))
    return any(isinstance(parent, ast.Attribute) and parent.attr == attribute for parent in parents)


def _is_told_apart(expr: Expr, conditions: Conditions, has_others: bool) -> bool:
    """Whether a test of the variable may keep None, or some of its several values, from this place."""
    module, function = expr.module, function_of(expr.module, expr.node)
    name = re.escape(expr.text)
    tests = rf"\b(if|elif|and|or|assert) (not )?({name}( is |:)|isinstance\({name},)"
    if any("== None" in condition for condition in conditions):
        if has_others and isinstance(expr.node, ast.Attribute):  # any method may have filled it in
            return True
        tests += rf"|\b{name}\.\w"  # None would fail at the attribute
    elif not has_others:
        return False
    is_variable = isinstance(expr.node, ast.Name | ast.Attribute | ast.Subscript)
    return bool(function and is_variable and re.search(tests, module.text(function)))


def _answers(
    analysis: Analysis, lazy: Lazy, judge: Callable[[Lazy], bool | None], depth: int, is_of_shape: bool
) -> set[bool | None]:
    """One for each value that an expression may have."""
    answer = judge(lazy)
    goes_on = answer is None and depth and analysis.fuel.has_ration
    cases = _cases(analysis, lazy, is_of_shape) if goes_on else []
    answers = (_answers(analysis, case, judge, depth - 1, is_of_shape) for case in cases)
    return {found for each in answers for found in each} or {answer}


def values_of(analysis: Analysis, lazy: Lazy, depth: int = DEEPEST) -> list[Value]:
    """What an expression may be, with the arguments of the callers in place of a parameter."""
    value = analysis.value(lazy)
    is_a_part = isinstance(value, Attribute | Item)  # of a parameter, perhaps
    cases = _cases(analysis, lazy if is_a_part else value) if depth else []
    return [found for case in cases for found in values_of(analysis, case, depth - 1)] or [value]


def _cases(analysis: Analysis, lazy: Lazy, is_of_shape: bool = False) -> list[Lazy]:
    def frames_of(module: Module, function: FunctionNode) -> list[Frame | None]:
        frames = analysis.calls_of(module, function)
        return [None if is_of_shape and is_mapped(analysis, frame) else frame for frame in frames]

    match analysis.value(lazy):
        case OneOf(options):
            return list(options)
        case Unknown(parameter=Binding(statement=function) as parameter) if isinstance(
            function, FunctionNode
        ):
            frames = frames_of(parameter.module, function)
            return [(frame and frame.arguments.get(parameter.name)) or Unknown() for frame in frames]
        case Attribute(Call(Attribute(_, "parse_args")) | External("absl.flags.FLAGS"), name):
            from jaxfix.codemods.analysis.origin_choices import option_defaults

            defaults = option_defaults(analysis.project, name)  # a number or None is usually replaced
            return [*(each for each in defaults if isinstance(analysis.constant(each), str)), Unknown()]
    if not isinstance(lazy, Expr) or lazy.frame or not (holder := function_of(lazy.module, lazy.node)):
        return []
    frames = frames_of(lazy.module, holder)
    return [lazy._replace(frame=frame) if frame else Unknown() for frame in frames]
