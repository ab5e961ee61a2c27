"""Which code runs: the branches that lead to a place, those that exclude each other, and tests of failure."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple

from jaxfix.codemods.analysis import folding
from jaxfix.codemods.analysis.core import Analysis
from jaxfix.codemods.analysis.frames import stack_of
from jaxfix.codemods.analysis.module import Module, last_word
from jaxfix.codemods.analysis.reaching import uses_of
from jaxfix.codemods.analysis.references import binding_of
from jaxfix.codemods.analysis.scopes import Binding, Comprehension, FunctionNode, Loop
from jaxfix.codemods.analysis.values import (
    Attribute,
    Call,
    Const,
    Expr,
    Item,
    Items,
    Lazy,
    OneOf,
    Operation,
    Unknown,
    Value,
)
from jaxfix.codemods.sources.cells import is_in_failing_cell

_OPPOSITES: dict[type[ast.AST], type[ast.AST]] = {
    ast.NotEq: ast.Eq,
    ast.IsNot: ast.Is,
    ast.NotIn: ast.In,
    ast.GtE: ast.Lt,
    ast.LtE: ast.Gt,
}
_EXPECTS_AN_ERROR = re.compile(r"raises|assert_?[rR]aises\w*")
_PATCHES = re.compile(r"patch|object|dict|multiple|setattr|setitem")


class Question(NamedTuple):
    """What a test asks. With `among`, whether the subject is one of those constants."""

    subject: Value
    among: frozenset[Value] | None = None


def conditions(expr: Expr) -> Iterator[tuple[Expr, bool]]:
    """The tests in its function that lead to an expression, each with the answer that does."""
    module = expr.module
    child: ast.AST = expr.node
    for parent in module.ancestors(expr.node):
        block = module.block_of(child) if isinstance(child, ast.stmt) else []
        for earlier in block[: block.index(child)] if block and isinstance(child, ast.stmt) else ():
            if isinstance(earlier, ast.If) and _leaves(earlier.body) != _leaves(earlier.orelse):
                yield from _split(expr.at(earlier.test), _leaves(earlier.orelse))
        match parent:
            case ast.If(test, body) | ast.IfExp(test, body) if child is not test:
                yield from _split(expr.at(test), child in (body if isinstance(body, list) else [body]))
            case ast.BoolOp(operator, operands) if isinstance(child, ast.expr):
                is_and = isinstance(operator, ast.And)
                yield from ((expr.at(each), is_and) for each in operands[: operands.index(child)])
            case _ if isinstance(parent, FunctionNode):
                return
        child = parent


def _split(test: Expr, answer: bool) -> Iterator[tuple[Expr, bool]]:
    if isinstance(test.node, ast.BoolOp) and isinstance(test.node.op, ast.And) == answer:
        yield from (part for each in test.node.values for part in _split(test.at(each), answer))
    else:
        yield test, answer


def _leaves(block: list[ast.stmt]) -> bool:
    last = block[-1] if block else None
    if isinstance(last, ast.If):
        return _leaves(last.body) and _leaves(last.orelse)
    return isinstance(last, ast.Return | ast.Raise | ast.Continue | ast.Break)


def may_run(analysis: Analysis, expr: Expr) -> bool:
    """False in a branch that constants rule out, or after one that they make leave."""
    if analysis.is_taken(*expr) is False:
        return False
    return all(folding.truth(analysis.value(test)) in (None, answer) for test, answer in conditions(expr))


def exclusive(analysis: Analysis, *places: Expr) -> bool:
    """Whether no run reaches all of some places by the calls that their frames tell of."""
    answers: dict[Question, bool] = {}
    for test, answer in (c for place in places for site in stack_of(place) for c in conditions(site)):
        asked, is_negated = question(analysis, test)
        if asked and answers.setdefault(asked, answer != is_negated) != (answer != is_negated):
            return True
    left: dict[Value, frozenset[Value]] = {}
    for (subject, among), answer in sorted(answers.items(), key=lambda pair: not pair[1]):
        if among is not None and (answer or subject in left):
            left[subject] = left.get(subject, among) & among if answer else left[subject] - among
    return not all(left.values())


def question(analysis: Analysis, test: Expr) -> tuple[Question | None, bool]:
    """What a test asks, if it gets one answer throughout a run, and whether it asks the opposite."""
    if varies(analysis, test):
        return None, False
    value, is_negated = analysis.value(test), False
    while isinstance(value, Operation) and value.operator is ast.Not:
        value, is_negated = value.operands[0], not is_negated
    if not isinstance(value, Operation):
        return Question(value), is_negated
    if value.operator in _OPPOSITES:
        value, is_negated = Operation(_OPPOSITES[value.operator], value.operands), not is_negated
    match value.operator, value.operands:
        case (ast.Eq | ast.Is, (subject, Const() as one) | (Const() as one, subject)):
            return Question(subject, frozenset([one])), is_negated
        case ast.In, (subject, Items(items, _, False)):
            among = frozenset(map(analysis.value, items))
            if all(isinstance(option, Const) for option in among):
                return Question(subject, among), is_negated
    return Question(value), is_negated


def varies(analysis: Analysis, lazy: Lazy) -> bool:
    """Whether a value may be another one the next time that a loop comes to it."""
    pending, seen = [lazy], {lazy}
    for current in pending:
        parts = _parts_of_expression(analysis, current) if isinstance(current, Expr) else _parts(current)
        if parts is None or (
            isinstance(current, Expr) and not analysis.fuel.spend(current.module, current.node)
        ):
            return True
        pending += [part for part in dict.fromkeys(parts) if part not in seen]
        seen.update(parts)
    return False


def _parts(value: Value) -> list[Lazy] | None:
    """What a value varies with; None if it varies by itself."""
    match value:
        case Unknown(expr, None):
            is_stored = expr is not None and isinstance(getattr(expr.node, "ctx", None), ast.Store)
            return None if expr is None or is_stored or _is_in_loop(expr) else []
        case Call(site=Expr() as site) if _is_in_loop(site):
            return [] if value.name.startswith("os.") else None  # the environment stays as it is
        case Operation(_, parts) | OneOf(parts):
            return list(parts)
        case Attribute(base, _):
            return [base]
        case Item(base, key):
            return [base, key]
    return []


def _parts_of_expression(analysis: Analysis, expr: Expr) -> list[Lazy] | None:
    expr = analysis.definition(expr)
    if isinstance(expr.node, ast.Name) and any(map(_is_rebound_in_loop, analysis.bindings(expr))):
        return [] if isinstance(analysis.value(expr), Const) else None
    operands = [] if isinstance(expr.node, ast.Attribute) else ast.iter_child_nodes(expr.node)
    return [*(expr.at(part) for part in operands if isinstance(part, ast.expr)), analysis.value(expr)]


def _is_rebound_in_loop(binding: Binding) -> bool:
    holder = binding.module.enclosing(binding.node, ast.For, ast.While, ast.FunctionDef)
    return binding.kind == "loop" or (binding.kind in ("assign", "augment") and isinstance(holder, Loop))


def _is_in_loop(expr: Expr) -> bool:
    return any(
        isinstance(node, Loop | Comprehension)
        for site in stack_of(expr)
        for node in takewhile(
            lambda each: not isinstance(each, FunctionNode), site.module.ancestors(site.node)
        )
    )


def is_meant_to_fail(module: Module, node: ast.AST, passed: tuple[ast.AST, ...] = ()) -> bool:
    """Whether a node is under `pytest.raises` or the like, or in a function that its module uses only so."""
    if b"aises" not in module.code:
        return False
    if is_in_failing_cell(module.code, module.start(module.statement(node))):
        return True
    ancestors = list(module.ancestors(node))
    if any(_EXPECTS_AN_ERROR.fullmatch(last_word(call.func)) for call in _managers(ancestors)):
        return True
    for holder in filter(None, map(_name_made_by, ancestors)):
        binding = None if holder in passed else binding_of(module, holder)
        reads = uses_of(binding) if binding else []
        passed += (holder,)
        if reads and all(is_meant_to_fail(module, read, passed) for read in reads):
            return True
    return False


def is_awaited_error(module: Module, node: ast.AST) -> bool:
    """Whether an expression is the one that a test, or a lesson's `try` or cell, is there to see fail."""
    statement = module.statement(node)
    if is_in_failing_cell(module.code, module.start(statement)):
        return True
    match module.parent(statement) if getattr(statement, "value", None) is node else None:
        case ast.With(_, [*_, last]):
            return last is statement and is_meant_to_fail(module, node)
        case ast.Try([ast.Expr() as only], [ast.ExceptHandler(ast.Name("TypeError" | "ValueError"))]):
            return only is statement
    return False


def _managers(ancestors: list[ast.AST]) -> Iterator[ast.Call]:
    """The calls that a node is an argument of, in the block of, or under as a decorator."""
    for parent in ancestors:
        calls = [item.context_expr for item in parent.items] if isinstance(parent, ast.With) else [parent]
        yield from (c for c in [*calls, *getattr(parent, "decorator_list", ())] if isinstance(c, ast.Call))


def _name_made_by(node: ast.AST) -> ast.AST | None:
    """A `def`, or a variable for a function, as in `run = jax.jit(body)`."""
    match node:
        case ast.FunctionDef():
            return node
        case ast.Assign([ast.Name() as target], ast.Lambda()):
            return target
        case ast.Assign([ast.Name() as target], ast.Call(function)):
            return target if last_word(function) in ("jit", "shard_map", "partial", "grad") else None
    return None


def is_mocked(analysis: Analysis, module: Module, node: ast.AST, name: str = "jax") -> bool:
    """Whether a test has put a mock in the place of a dotted name, or of a module above it, round a node."""
    if b"patch" not in module.code and b"sys.modules" not in module.code:
        return False
    ancestors, start = list(module.ancestors(node)), module.start(node)
    function = next((each for each in ancestors if isinstance(each, ast.FunctionDef)), None)
    earlier = [each for each in ast.walk(function) if isinstance(each, ast.Expr)] if function else []
    calls = [*_managers(ancestors), *(each.value for each in earlier if module.start(each) < start)]
    patched = [
        found for call in calls if isinstance(call, ast.Call) for found in _patched(analysis, module, call)
    ]
    patched += map(
        bytes.decode, re.findall(rb"(?m)^sys\.modules\[['\"]([\w.]+)['\"]\] *=[^=]", module.code[:start])
    )
    return any(f"{name}.".startswith(f"{found}.") for found in patched)


def _patched(analysis: Analysis, module: Module, call: ast.Call) -> list[str]:
    if not _PATCHES.fullmatch(last_word(call.func)) or "patch" not in ast.unparse(call.func) or not call.args:
        return []
    first, second, *_ = [*(Expr(module, each) for each in call.args), None]
    assert first is not None
    owner = analysis.constant(first) or analysis.name(first)
    if owner == "sys.modules" and second:
        keys = getattr(analysis.value(second), "entries", [analysis.constant(second)])
        return [key for key in keys if isinstance(key, str)]
    member = analysis.constant(second) if analysis.name(first) else None
    return (
        [f"{owner}.{member}" if isinstance(member, str) else owner]
        if isinstance(owner, str) and owner
        else []
    )
