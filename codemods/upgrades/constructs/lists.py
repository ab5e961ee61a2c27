"""JAX takes no list or tuple in place of an array, as an argument or as an index."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from functools import partial

from jaxfix.codemods.analysis.arrays import array
from jaxfix.codemods.analysis.module import Module
from jaxfix.codemods.analysis.paths import is_awaited_error
from jaxfix.codemods.analysis.scanning import may_hold
from jaxfix.codemods.analysis.skim import skim_of
from jaxfix.codemods.analysis.values import Expr
from jaxfix.codemods.checking.context import Context
from jaxfix.codemods.checking.finding import Finding, Severity
from jaxfix.codemods.editing.builder import FixBuilder
from jaxfix.codemods.upgrades.constructs import LIST_ERROR, filters, tables
from jaxfix.codemods.upgrades.constructs.answers import OBSERVED, Remedy, answer, nodes_at, raised_at
from jaxfix.codemods.upgrades.recipes.conditions import Verdict, decide_at

_ADVICE = "Convert it with jnp.asarray."


def check(context: Context, module: Module) -> Iterator[Finding]:
    raised = raised_at(context, module, f"{LIST_ERROR}|non-tuple sequence")
    offsets = [
        *filters.calls_with_lists(skim_of(context.project, module.path)),
        *filters.list_indices(module.code),
    ]
    for node in dict.fromkeys([*nodes_at(module, offsets), *raised]):
        if isinstance(node, ast.Call):
            yield from _check_call(context, Expr(module, node), node, raised.get(node, ""))
        elif isinstance(node, ast.Subscript) and _is_list_index(context, Expr(module, node), node, raised):
            problem = "A JAX array takes no list as an index."
            yield from _finding(context, Expr(module, node), problem, [node.slice], "error")


def _check_call(context: Context, at: Expr, call: ast.Call, error: str) -> Iterator[Finding]:
    name = context.analysis.name(at.at(call.func))
    positions = tables.array_positions().get(name, "all" if error and name.startswith("jax.") else "")
    warns, *fails = tables.list_releases(name)
    if not positions or context.settings.target < warns:
        return
    given = list(getattr(call.args[0], "elts", ())) if positions == "items" and call.args else call.args
    if any(isinstance(node, ast.Starred) for node in given):
        given = given[: [type(node) for node in given].index(ast.Starred)]
    wanted = [node for i, node in enumerate(given) if positions.isalpha() or str(i) in positions.split()]
    likely = [n for n in wanted if error or may_hold(at.module.code, [at.at(n).text.encode()], filters.LIST)]
    lists = [node for node in likely if _is_list(context, at.at(node))]
    if name not in tables.array_positions():  # other parameters may well take a list
        lists = lists[:1] if len(lists) == 1 else []
    elif not lists and (blamed := re.search(LIST_ERROR, error)):
        lists = wanted[int(blamed[1]) :][:1]
    severity: Severity = "error" if fails and fails[0] <= context.settings.target else "warning"
    yield from _finding(context, at, f"{name} takes no list or tuple in place of an array.", lists, severity)


def _is_list(context: Context, given: Expr) -> bool:
    """That some item of a container is a list says little of the one that a key picks."""
    verdict = decide_at(context.analysis, given, ("list",))
    return verdict >= Verdict.SEEN and not (
        verdict is Verdict.SOMETIMES and isinstance(given.node, ast.Subscript)
    )


def _is_list_index(context: Context, at: Expr, node: ast.Subscript, raised: dict[ast.expr, str]) -> bool:
    base, index = node.value, array(context.analysis, at.at(node.slice))
    is_update = (
        isinstance(base, ast.Attribute)
        and base.attr == "at"
        and isinstance(at.module.parent(node), ast.Attribute)
    )
    is_jax = is_update or array(context.analysis, at.at(base)).kind == "jax"
    # A list of lists or slices once stood for a tuple of indices.
    is_flat = index.kind == "list" and index.rank == 1 and index.dtype in ("int32", "bool")
    return (is_jax and is_flat) or (
        node in raised and not isinstance(node.slice, ast.List | ast.Tuple | ast.Slice)
    )


def _finding(
    context: Context, at: Expr, problem: str, lists: list[ast.expr], severity: Severity
) -> Iterator[Finding]:
    if lists and not context.is_guarded(at.module, at.node) and not is_awaited_error(at.module, at.node):
        rewrite = partial(_convert, context, [at.at(node) for node in lists])
        yield answer(context, at.module, at.node, problem, rewrite, _ADVICE, severity=severity)


def _convert(context: Context, lists: list[Expr], builder: FixBuilder) -> Remedy:
    for module, node, _ in lists:
        builder.wrap(module, node, f"{builder.spell(module, node, 'jax.numpy.asarray')}(", ")")
    is_proved = all(decide_at(context.analysis, given, ("list",)) > Verdict.SEEN for given in lists)
    return Remedy("The fix converts it with jnp.asarray.", reason="" if is_proved else OBSERVED)
