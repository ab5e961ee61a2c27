"""A quick look at a module's `BlockSpec`s, to pass over the many that cannot be at fault.

Judging a spec takes its callers and its arrays, from all over the project. Rank-1 specs are rare, so each
gets that. One of a higher rank gets it only if a bad number may reach it.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator

from jaxfix.codemods.analysis.core import Analysis
from jaxfix.codemods.analysis.module import Module, last_word
from jaxfix.codemods.analysis.onward import user_of
from jaxfix.codemods.analysis.paths import is_meant_to_fail
from jaxfix.codemods.analysis.references import uses_of_names
from jaxfix.codemods.analysis.values import Expr
from jaxfix.codemods.rules.block_shape import SPELLINGS
from jaxfix.codemods.rules.block_shape.filters import is_plainly_feasible, spec_arguments
from jaxfix.codemods.rules.block_shape.hardware import LANES, SUBLANES
from jaxfix.codemods.rules.block_shape.inflow import Inflow, Members
from jaxfix.codemods.rules.block_shape.uses import PIPELINES, applications, users_of


class Triage:
    def __init__(self, analysis: Analysis) -> None:
        self.analysis, self.inflow = analysis, Inflow(analysis)

    def suspects(self, module: Module) -> list[Expr]:
        found = []
        for use in uses_of_names(self.analysis, module, SPELLINGS):
            call = module.parent(use.node)
            if isinstance(call, ast.Call) and call.func is use.node and self._is_suspect(module, call):
                found.append(use.at(call))
            elif isinstance(call, ast.Call) and last_word(call.func) == "partial":
                found += [each.expr for each in applications(self.analysis, use)]
        return found

    def _is_suspect(self, module: Module, call: ast.Call) -> bool:
        given = {name: Expr(module, node) for name, node in spec_arguments(call).items()}
        shape, index_map = given.get("block_shape"), given.get("index_map")
        if is_plainly_feasible(call):
            return False
        if any(map(module.mentions, PIPELINES)) and not users_of(self.analysis, Expr(module, call)).sites:
            return False
        if shape is None or isinstance(shape.node, ast.Lambda | ast.Starred):
            return True
        results = self._or_results(index_map) if index_map else []
        maps = [getattr(each.node, "elts", [each.node]) for each in results if _is_an_index(each.node)]
        shapes = [each for each in self.inflow.sources(shape) if isinstance(each.node, ast.Tuple | ast.List)]
        if not shapes:
            return any(len(each) == 1 for each in maps)
        return any(self._has_bad_size(each, maps if index_map else None) for each in shapes)

    def _or_results(self, expr: Expr) -> list[Expr]:
        """The sources of a value, and of what it returns if it is a function."""
        found = list(self.inflow.sources(expr))
        results = [result for each in found for result in self.inflow.results(each)]
        return found + [source for result in results for source in self.inflow.sources(result)]

    def numbers(self, size: Expr, members: Members = ()) -> Iterator[int]:
        """Those that may reach a size and be judged there."""
        for number, (module, node, _) in self.inflow.numbers(size, members):
            # The 1 that a search for a divisor falls back on is never known to be the size.
            is_last_resort = number == 1 and _is_returned_after_a_loop(module, node)
            if number % LANES == 0 or not (is_last_resort or _is_to_be_refused(module, node)):
                yield number

    def _has_bad_size(self, shape: Expr, maps: list[list[ast.expr]] | None) -> bool:
        sizes = getattr(shape.node, "elts", [])
        fitting = [each for each in maps or () if len(each) == len(sizes)]
        for from_end, unit in ((-1, LANES), (-2, SUBLANES))[: len(sizes)]:
            moves = any(not isinstance(each[from_end], ast.Constant) for each in fitting)
            may_move, size = moves or (maps is not None and not fitting), shape.at(sizes[from_end])
            if len(sizes) == 1:
                return may_move or any(number > 1 for number in self.numbers(size))
            # `None` squeezes where it is written in place. A 1 is nearly always the array's own.
            if moves and (size.text in ("None", "1") or "squeezed" in size.text.lower()):
                return True
            if may_move and any(number % unit and (moves or number > 1) for number in self.numbers(size)):
                return True
        return False

    def may_be_unaligned(self, given: Expr, member: str | int, position: int | None, unit: int) -> bool:
        """For a size, a member of a tuple, or the field of a record, which may be given at a position."""
        if isinstance(member, int):
            return any(n % unit for each in self._or_results(given) for n in self.numbers(each, (member,)))
        sizes = [] if member else [given]
        for holder in self.inflow.sources(given) if member else ():
            if isinstance(call := holder.node, ast.Call):
                names = {each.arg for each in call.keywords}
                if names == {None} or (None in names and last_word(call.func) in ("BlockSizes", "replace")):
                    return True
                sizes += [holder.at(each.value) for each in call.keywords if each.arg == member]
                if position is not None and last_word(call.func) == "BlockSizes":
                    sizes += map(holder.at, call.args[position:][:1])
        return any(number % unit for size in sizes for number in self.numbers(size))


def _is_an_index(node: ast.expr) -> bool:
    return isinstance(node, ast.Tuple | ast.Constant) or (isinstance(node, ast.Name) and len(node.id) < 3)


def _is_returned_after_a_loop(module: Module, node: ast.expr) -> bool:
    statement = module.parent(node)
    block = module.block_of(statement) if isinstance(statement, ast.Return) else []
    return len(block) > 1 and isinstance(block[-2], ast.For | ast.While)


def _is_to_be_refused(module: Module, node: ast.expr) -> bool:
    """Under `pytest.raises` or the like, or in a configuration for a test that ends so."""
    test = module.enclosing(node, ast.FunctionDef)
    is_configured = last_word(getattr(user_of(Expr(module, node)), "func", node))[:1].isupper()
    match test.body[-1] if test and is_configured else None:
        case ast.With(_, [first, *_]) if is_meant_to_fail(module, first):
            return True
    return is_meant_to_fail(module, node)
