"""`grid_spec=pl.GridSpec(...)` becomes the same arguments, given to `pallas_call`."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from jaxfix.codemods.analysis.module import Module
from jaxfix.codemods.analysis.onward import assigned_uses
from jaxfix.codemods.analysis.values import Expr
from jaxfix.codemods.checking.context import Context
from jaxfix.codemods.checking.finding import Finding
from jaxfix.codemods.editing import syntax
from jaxfix.codemods.editing.builder import FixBuilder
from jaxfix.codemods.editing.fix import Declined
from jaxfix.codemods.upgrades.constructs import GRID_SPEC, PALLAS_CALL, arguments
from jaxfix.codemods.upgrades.constructs.answers import Remedy, Retirement, check_retirement
from jaxfix.codemods.upgrades.constructs.arguments import Stage

_PARAMETERS = ("grid", "in_specs", "out_specs", "scratch_shapes")
_ADVICE = "Pass grid=, in_specs=, out_specs= and scratch_shapes= to pallas_call itself."


def check(context: Context, module: Module) -> Iterator[Finding]:
    return check_retirement(context, module, Retirement((GRID_SPEC,), _rewrite, _ADVICE))


def _rewrite(context: Context, builder: FixBuilder, use: Expr) -> Remedy:
    module, call = use.module, arguments.direct_call(use)
    names = Stage(module, call, call.args, 0).by_parameter(_PARAMETERS)
    if keyword := _grid_spec_keyword(context, use.at(call)):
        _splice(builder, module, keyword, call, names)
        return Remedy("The fix gives its arguments to pallas_call.")
    users = assigned_uses(context.analysis, use.at(call))
    keywords = [(user, _grid_spec_keyword(context, user)) for user in users or ()]
    if not keywords or not isinstance(module.parent(call), ast.Assign):
        raise Declined("it does not go straight to a pallas_call", "used-otherwise")
    for user, keyword in keywords:
        if keyword is None or context.analysis.definition(user) != use.at(call):
            raise Declined(
                f"it is used in another way, or is one of several, at {context.where(*user[:2])}",
                "used-otherwise",
            )
        builder.replace(user.module, keyword, f"**{user.text}")
    builder.replace(module, use.node, "dict")
    for argument, name in names.items():
        builder.name_argument(module, call, argument, name)
    return Remedy("The fix keeps its arguments in a dict, which is spread into pallas_call.")


def _grid_spec_keyword(context: Context, value: Expr) -> ast.keyword | None:
    keyword, call = value.module.parent(value.node), value.module.enclosing(value.node, ast.Call)
    if not (isinstance(keyword, ast.keyword) and keyword.arg == "grid_spec" and call):
        return None
    callees = [call.func, *call.args[:1]]  # the second is for partial
    is_pallas = any(context.analysis.name(value.at(node)) == PALLAS_CALL for node in callees)
    return keyword if is_pallas and not any(other.arg in _PARAMETERS for other in call.keywords) else None


def _splice(
    builder: FixBuilder, module: Module, keyword: ast.keyword, call: ast.Call, names: dict[ast.expr, str]
) -> None:
    from jaxfix.codemods.editing.slices import dedented  # LibCST is slow to import

    spans = syntax.argument_spans(module, call)
    if not spans:
        raise Declined("it has no arguments, and can simply go", "no-arguments")
    outer = syntax.separator_before(module, module.start(keyword))
    texts = []
    for argument, (start, end) in spans.items():
        inner = syntax.separator_before(module, start)
        text = module.code[start:end].decode()
        if " " not in (inner, outer):
            text = dedented(text, inner.lstrip("\r\n").removeprefix(outer.lstrip("\r\n")))
        texts.append(f"{names[argument]}={text}" if isinstance(argument, ast.expr) else text)
    builder.replace_keeping_comments(module, keyword, f",{outer}".join(texts))
