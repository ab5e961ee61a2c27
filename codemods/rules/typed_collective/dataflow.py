"""Which collective gives its result to which. A repair may only rely on what holds for every caller."""

from __future__ import annotations

import ast
import re
from typing import NamedTuple

from jaxfix.codemods.analysis import facts
from jaxfix.codemods.analysis.callees import is_unresolved
from jaxfix.codemods.analysis.calls import Invocation, invocations
from jaxfix.codemods.analysis.contexts import contexts
from jaxfix.codemods.analysis.core import Analysis
from jaxfix.codemods.analysis.flow import returns_of, statements_of, written_value
from jaxfix.codemods.analysis.frames import frame_for
from jaxfix.codemods.analysis.reaching import reaching, uses_of
from jaxfix.codemods.analysis.references import binding_of, references
from jaxfix.codemods.analysis.scopes import function_of
from jaxfix.codemods.analysis.values import (
    Attribute,
    Class,
    Expr,
    External,
    Function,
    Instance,
    Item,
    OneOf,
    Unknown,
    possibilities,
)
from jaxfix.codemods.rules.typed_collective.collectives import (
    FINISHES,
    Collective,
    collective_at,
    collective_of,
)
from jaxfix.codemods.rules.typed_collective.operand_types import passed_on


class Producer(NamedTuple):
    """The collective whose result is the operand of another."""

    collective: Collective
    is_shared: bool  # its result has other uses too


def producer_of(analysis: Analysis, consumer: Collective) -> Producer | None:
    """Follow an operand back through variables, arguments and helpers that return one expression."""
    is_one = has_one_callee(analysis, consumer.site) or _always_reduces(analysis, consumer)
    expr, is_shared = consumer.operand, not is_one
    passed: set[ast.AST] = set()
    while isinstance(expr, Expr) and expr.node not in passed:
        passed.add(expr.node)
        if collective := _collective_or_wrapper(analysis, expr):
            return Producer(collective, is_shared or not has_one_callee(analysis, expr))
        hop = _returned(analysis, expr) if isinstance(expr.node, ast.Call) else _assigned(analysis, expr)
        if hop is None:
            break
        expr, is_shared = hop[0], is_shared or hop[1]
    return None


def consumer_of(analysis: Analysis, producer: Collective) -> Collective | None:
    """The collective, in the same function, that is the only use of another's result."""
    module, node = producer.site.module, producer.site.node
    statement = module.statement(node)
    names = (part for part in ast.walk(statement) if isinstance(part, ast.Name))
    stored = (binding_of(module, name) for name in names if isinstance(name.ctx, ast.Store))
    holders = [binding for binding in stored if binding and written_value(binding) is node]
    if holders and len(uses := uses_of(holders[0])) == 1:
        node = uses[0]
    call = module.enclosing(node, ast.Call)
    consumer = _collective_or_wrapper(analysis, producer.site.at(call)) if call else None
    found = producer_of(analysis, consumer) if consumer else None
    is_sole = found is not None and found.collective.site.node is producer.site.node and not found.is_shared
    return (
        consumer if is_sole and function_of(module, node) is function_of(module, producer.site.node) else None
    )


def outermost(analysis: Analysis, collective: Collective) -> Collective:
    """The call of the helper that only wraps a collective, if there is one."""
    frame = collective.site.frame
    if frame and frame.site and frame.function.node is function_of(*collective.site[:2]):
        outer = _wrapper(analysis, frame.site)
        if outer and outer.call.site and outer.call.site.node is collective.site.node:
            return outer
    return collective


def _collective_or_wrapper(analysis: Analysis, expr: Expr) -> Collective | None:
    return collective_at(analysis, expr) or _wrapper(analysis, expr)


def _wrapper(analysis: Analysis, expr: Expr) -> Collective | None:
    """A call such as `finish(v)`, after `def finish(v): return pmax(v, axis)`, taken for that collective."""
    if not isinstance(expr.node, ast.Call) or not expr.node.args:
        return None
    call = analysis.call(expr)
    mapped = passed_on(analysis, call, None) if len(call.args) == 2 else None  # over the leaves of one tree
    if mapped and (inner := collective_of(analysis, mapped)):
        return inner._replace(spelling=None)
    if mapped and isinstance(mapped.func, Function):
        found = [Invocation(analysis.frame(mapped.func, mapped), (), True)]
    else:
        found = invocations(analysis, expr)
    match found:
        case [Invocation(frame, ())] if (returned := returns_of(frame.function.node)) and all(
            isinstance(statement, ast.Return) for statement in statements_of(frame.function.node)
        ):
            inner = collective_at(analysis, Expr(frame.function.module, returned[0], frame))
            operand = inner.operand if inner else None
            hop = _assigned(analysis, operand) if isinstance(operand, Expr) else None
            if inner and hop and not hop[1] and hop[0].node is expr.node.args[-1 if mapped else 0]:
                outer = inner._replace(site=expr, operand=hop[0], spelling=None)
                return outer if has_one_callee(analysis, inner.site) else None
    return None


def _always_reduces(analysis: Analysis, consumer: Collective) -> bool:
    """Whether every caller has a call run `psum`, `pmax` or the like, each of which takes a varying value."""
    module, node, _ = consumer.site
    if consumer.name not in FINISHES or not isinstance(node, ast.Call):
        return False
    frames = (context.frame for context in contexts(analysis, module, node))
    options = [
        each for frame in frames for each in possibilities(analysis.value(Expr(module, node.func, frame)))
    ]
    named = [each.name if isinstance(each, External) else "" for each in options if not is_unresolved(each)]
    # A callee that a run showed to be a collective is given the axis, so it is one in other runs too.
    is_covered = len(named) == len(options) or bool(analysis.facts.at(module, node, facts.Collective))
    return is_covered and all(name.removeprefix("jax.lax.") in FINISHES for name in named)


def is_chosen(analysis: Analysis, collective: Collective) -> bool:
    """Whether the program picks the function as it runs."""
    site = collective.site
    func = analysis.value(site.at(site.node.func)) if isinstance(site.node, ast.Call) else Unknown()
    return isinstance(func, OneOf) or is_unresolved(func)


def has_one_callee(analysis: Analysis, site: Expr) -> bool:
    """False if the function that is called is an argument, or a member that a subclass replaces."""
    if not isinstance(site.node, ast.Call):
        return True
    module, callee = site.module, site.node.func
    if isinstance(analysis.value(Expr(module, callee)), Unknown | OneOf | Item | Attribute):
        return False
    if not isinstance(callee, ast.Attribute):
        return True
    if not isinstance(analysis.value(Expr(module, callee.value)), Instance | Class):
        return True
    project, name = analysis.project, callee.attr
    sources = [module.code, *map(project.code, project.importers(module.path, name))]
    definition = re.compile(rf"def {name}\b|\b{name}\s*(?::|=(?!=))".encode())
    return sum(len(definition.findall(code)) for code in sources) <= 1


def _assigned(analysis: Analysis, expr: Expr) -> tuple[Expr, bool] | None:
    bindings = analysis.bindings(expr) if isinstance(expr.node, ast.Name) else []
    if len(bindings) != 1 or bindings[0].scope.parent is None:
        return None
    binding, frame = bindings[0], frame_for(bindings[0], expr.frame)
    is_shared = len(uses_of(binding)) > 1 or len(reaching(expr.module, binding.name, expr.node)) > 1
    if binding.kind == "parameter":
        given = frame.arguments.get(binding.name) if frame else None
        is_diverted = bool(frame and frame.site and not has_one_callee(analysis, frame.site))
        return (given, is_shared or is_diverted) if isinstance(given, Expr) else None
    value = written_value(binding) if binding.kind == "assign" else None
    is_single = len(getattr(binding.statement, "targets", ())) < 2 and isinstance(binding.statement, ast.stmt)
    return (Expr(binding.module, value, frame), is_shared or not is_single) if value else None


def _returned(analysis: Analysis, expr: Expr) -> tuple[Expr, bool] | None:
    match invocations(analysis, expr):
        case [only] if not only.through and len(returns := returns_of(only.function.node) or []) == 1:
            binding = binding_of(only.function.module, only.function.node)
            is_shared = binding is None or len(references(analysis, binding)) > 1
            return Expr(only.function.module, returns[0], only.frame), is_shared
    return None
