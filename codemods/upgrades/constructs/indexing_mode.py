"""`BlockSpec(indexing_mode=pl.Unblocked())` becomes a `pl.Element` round each size of the block."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from functools import partial

from jaxfix.codemods.analysis.module import Module
from jaxfix.codemods.analysis.values import Call, Expr
from jaxfix.codemods.checking.context import Context
from jaxfix.codemods.checking.finding import Finding
from jaxfix.codemods.editing.builder import FixBuilder
from jaxfix.codemods.editing.fix import Declined
from jaxfix.codemods.upgrades.constructs import PALLAS, UNBLOCKED, arguments
from jaxfix.codemods.upgrades.constructs.answers import Remedy, answer, is_stale, live_uses, since
from jaxfix.codemods.upgrades.constructs.arguments import Stage

_ELEMENT = f"{PALLAS}.Element"
_PROBLEM = "BlockSpec has had no indexing_mode since JAX 0.6.1, so this fails."
_ADVICE = "For unblocked indexing, wrap each size of the block shape in pl.Element; else leave it out."


def check(context: Context, module: Module) -> Iterator[Finding]:
    if not is_stale(context, UNBLOCKED[0]):
        return
    answered: list[ast.AST] = []
    for use in live_uses(context, module, [f"{PALLAS}.BlockSpec"]):
        for stage in arguments.stages(context.analysis, use):
            if keyword := stage.keyword("indexing_mode"):
                answered += ast.walk(keyword)
                rewrite = partial(_rewrite, context, stage, keyword)
                yield answer(context, stage.module, keyword, _PROBLEM, rewrite, _ADVICE)
    for use in live_uses(context, module, UNBLOCKED):
        if use.node not in answered:
            yield context.finding(module, use.node, f"{_PROBLEM} {_ADVICE}", reason="not-written-out")


def _rewrite(context: Context, stage: Stage, keyword: ast.keyword, builder: FixBuilder) -> Remedy:
    module, mode = stage.module, context.analysis.value(Expr(stage.module, keyword.value))
    name = mode.name if isinstance(mode, Call) else context.analysis.name(mode)
    builder.edit_arguments(module, stage.call, remove=[keyword])
    if name == f"{PALLAS}.Blocked":
        return Remedy("Blocked is the default, so the fix leaves it out.")
    given = stage.argument(0, "block_shape")
    shape = given and given.node
    if name not in UNBLOCKED or not isinstance(shape, ast.Tuple | ast.List):
        raise Declined("the mode, or the block shape, is not written out here", "not-written-out")
    paddings = _paddings(
        mode.argument(0, "padding") if isinstance(mode, Call) else None, keyword, len(shape.elts)
    )
    for size, padding in zip(shape.elts, paddings, strict=True):
        if isinstance(size, ast.Starred | ast.IfExp) or (padding and arguments.is_none(size)):
            raise Declined("not every size of the block is written out", "not-written-out")
        if not arguments.is_none(size):  # a squeezed dimension was indexed by element in either mode
            builder.wrap(
                module, size, f"{builder.spell(module, size, _ELEMENT)}(", f", {padding})" if padding else ")"
            )
    return Remedy(
        "The fix wraps each size in pl.Element, so the index map still counts elements.", since(_ELEMENT)
    )


def _paddings(given: object, keyword: ast.keyword, rank: int) -> list[str]:
    match given:
        case None | Expr(node=ast.Constant(None)):
            return [""] * rank
        case Expr(module, ast.Tuple(pairs) | ast.List(pairs) as node) if keyword in module.ancestors(node):
            if len(pairs) == rank and not any(isinstance(pair, ast.Starred) for pair in pairs):
                return list(map(module.text, pairs))
    raise Declined("the padding is not written out here", "not-written-out")
