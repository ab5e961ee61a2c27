"""The public calls that are worth a search of their callers. Most can be cleared where they stand."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from functools import partial

from jaxfix.codemods.analysis.core import Analysis
from jaxfix.codemods.analysis.module import Module
from jaxfix.codemods.analysis.recursion import recursive
from jaxfix.codemods.analysis.references import uses_of_names
from jaxfix.codemods.analysis.users import Place, unit_of
from jaxfix.codemods.analysis.values import (
    Attribute,
    Call,
    Expr,
    Instance,
    Item,
    Lazy,
    OneOf,
    Operation,
    Unknown,
    possibilities,
)
from jaxfix.codemods.analysis.versions import Version
from jaxfix.codemods.rules.typed_collective.axis_types import INVARYING, REDUCED
from jaxfix.codemods.rules.typed_collective.collectives import collective_at, collective_of
from jaxfix.codemods.rules.typed_collective.file_filter import KINDS_SINCE
from jaxfix.codemods.rules.typed_collective.operand_types import REARRANGING, OperandTypes

_KEEPS_A_SUM = REARRANGING | {"sum"}


def suspect_calls(analysis: Analysis, module: Module, target: Version) -> Iterator[Place]:
    """A gather of a total, and a `pmax` or `pmin` of what may be a pending sum.

    A pending max or min needs no search from here: it is followed from where its kind is named.
    """
    operands = OperandTypes(analysis)
    for use in uses_of_names(analysis, module, ("jax.lax.all_gather",)):
        has_total = "psum(" in module.text(unit_of(module, use.node))
        call = collective_at(analysis, _call_round(use)) if has_total else None
        if call and call.result == REDUCED and INVARYING in map(operands.typed(call.operand).on, call.axes):
            yield module, use.node
    for use in uses_of_names(analysis, module, ("jax.lax.pmax", "jax.lax.pmin") * (target >= KINDS_SINCE)):
        call = collective_at(analysis, _call_round(use))
        given = (call.operand, *possibilities(analysis.value(call.operand))) if call else ()
        if not given or _is_passed_in(analysis, given[0]) or any(operands.typed(each).kind for each in given):
            yield module, use.node


def _call_round(use: Expr) -> Expr:
    parent = use.module.parent(use.node)
    return use.at(parent) if isinstance(parent, ast.Call) else use


@recursive(otherwise=False)
def _is_passed_in(analysis: Analysis, operand: Lazy) -> bool:
    """Whether a value is its function's argument, at most rearranged, gathered or summed."""
    holds = partial(_is_passed_in, analysis)
    match value := analysis.value(operand):
        case Unknown(expr, parameter):
            return parameter is not None or expr is None  # the latter is a loop's variable
        case Instance(_, None):  # the `self` of a method
            return True
        case Item(base, _) | Attribute(base, _):
            return holds(base)
        case OneOf(options):
            return all(map(holds, options))
        case Operation(operator, operands):
            return operator in (ast.Add, ast.Sub, ast.USub) and all(map(holds, operands))
        case Call(Attribute(base, name)):
            return name in _KEEPS_A_SUM and holds(base)
        case Call(args=(first, *_)):
            collective = collective_of(analysis, value)
            is_gather = collective is not None and collective.name == "all_gather"
            return (is_gather or value.name.rpartition(".")[2] in _KEEPS_A_SUM) and holds(first)
    return False
