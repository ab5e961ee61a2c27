"""A region's statements as a row of steps, each either still placed or moved out, and the names they use."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from itertools import groupby
from typing import NamedTuple

from jaxfix.codemods.analysis.flow import calls_in
from jaxfix.codemods.analysis.module import last_word
from jaxfix.codemods.analysis.values import Expr
from jaxfix.codemods.rules.nested_compute_on.drafts import Draft, trimmed
from jaxfix.codemods.rules.nested_compute_on.movable import arguments_of


class Step(NamedTuple):
    is_placed: bool
    text: str  # whole lines, indented as the region's body is
    node: ast.stmt | ast.expr  # the statement, or the value of a temporary
    temporary: str = ""


class Lifter:
    """Takes calls out of their statements, by way of temporaries."""

    def __init__(self, draft: Draft, sites: list[Expr], indent: str) -> None:
        self.draft, self.indent = draft, indent
        self.sites = {site.node: site for site in sites}
        self.temporaries: dict[ast.AST, str] = {}

    def calls_in(self, statement: ast.stmt) -> list[Expr]:
        return [self.sites[call] for call in calls_in(statement) if call in self.sites]

    def arguments(self, call: Expr, can_stay: Callable[[Expr], bool]) -> Iterator[Step]:
        """The arguments that compute something, which is the outer region's work."""
        assert isinstance(call.node, ast.Call)
        for argument in arguments_of(call.node):
            if argument not in self.temporaries and not can_stay(call.at(argument)):
                yield self.lift(call.at(argument), f"{_stem(call.node)}_in", is_placed=True)

    def result(self, call: Expr) -> Step:
        assert isinstance(call.node, ast.Call)
        return self.lift(call, f"{_stem(call.node)}_out", is_placed=False)

    def lift(self, expr: Expr, wanted: str, *, is_placed: bool) -> Step:
        module, node = expr.module, expr.node
        name = self.temporaries[node] = self.draft.name(module, wanted)
        value = self.draft.code(module, node)
        is_broken = len(value.splitlines()) > 1 and not isinstance(node, ast.Call | ast.List | ast.Dict)
        self.draft.replace(
            module, module.span(node), f"({name})" if isinstance(node, ast.GeneratorExp) else name
        )
        return Step(is_placed, f"{self.indent}{name} = {f'({value})' if is_broken else value}\n", node, name)


def _stem(call: ast.Call) -> str:
    """A word for what a call runs: `f` for `f(x)`, `model.f(x)` and `vmap(f)(x)`."""
    func = call.func
    while isinstance(func, ast.Call | ast.Subscript):
        func = func.value if isinstance(func, ast.Subscript) else func.args[0] if func.args else func.func
    return last_word(func).strip("_").lower() or "inner"


def is_whole_value(statement: ast.stmt, call: ast.expr) -> bool:
    """Whether a statement does nothing but make a call and name or return its result."""
    if isinstance(statement, ast.AugAssign) or getattr(statement, "value", None) is not call:
        return False
    targets = getattr(
        statement, "targets", [statement.target] if isinstance(statement, ast.AnnAssign) else []
    )
    parts = (part for target in targets for part in ast.walk(target))
    return all(isinstance(part, ast.Name | ast.Tuple | ast.List | ast.Store) for part in parts)


def runs(steps: list[Step]) -> list[list[Step]]:
    """Consecutive steps of one kind."""
    return [list(run) for _, run in groupby(steps, key=lambda step: step.is_placed)]


def text_of(steps: list[Step]) -> str:
    return trimmed("".join(step.text for step in steps))
