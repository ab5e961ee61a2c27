"""The places in a module that name a pending kind."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from jaxfix.codemods.analysis.core import Analysis
from jaxfix.codemods.analysis.module import Module
from jaxfix.codemods.analysis.references import uses_of_names
from jaxfix.codemods.analysis.users import Place
from jaxfix.codemods.analysis.values import Expr
from jaxfix.codemods.checking.context import Context
from jaxfix.codemods.checking.finding import Finding
from jaxfix.codemods.rules.typed_collective import specs
from jaxfix.codemods.rules.typed_collective.collectives import collective_of

_ENUM = "jax.sharding.UnreducedKind"


def extremes_in(analysis: Analysis, module: Module) -> Iterator[Place]:
    """Where a pending max or min starts."""
    for use in uses_of_names(analysis, module, (f"{_ENUM}.max", f"{_ENUM}.min")):
        yield module, use.node
    for keyword in _keywords(module):
        if specs.kind_of(analysis, Expr(module, keyword.value)) in ("max", "min"):
            yield module, keyword


def misspellings_in(context: Context, module: Module) -> Iterator[Finding]:
    """Two forms that JAX never had: a kind as a string, and a kind given to a collective."""
    analysis = context.analysis
    for keyword in _keywords(module):
        node, value = module.parent(keyword), keyword.value
        if not isinstance(node, ast.Call) or context.is_guarded(module, node):
            continue
        if analysis.facts.is_log and not context.is_logged(module, node):
            continue
        call, kind = analysis.call(Expr(module, node)), specs.kind_of(analysis, Expr(module, value))
        if (collective := collective_of(analysis, call)) and not collective.spelling:
            message = (
                f"{collective.name} has never taken `unreduced_kind`. The kind is part of the operand's "
                "PartitionSpec: finish a sum with psum, a max with pmax and a min with pmin."
            )
            yield context.finding(module, keyword, message, reason="kind-on-collective")
        elif specs.is_spec(call) and kind and isinstance(value, ast.Constant) and value.value:
            builder = context.builder()
            builder.rename(module, value, f"jax.sharding:UnreducedKind.{kind}")
            message = f"`unreduced_kind` takes no string (TypeError). The fix writes {_ENUM}.{kind}."
            yield context.finding(module, value, message, builder.build())


def _keywords(module: Module) -> list[ast.keyword]:
    return [node for node in module.occurrences("unreduced_kind") if isinstance(node, ast.keyword)]
