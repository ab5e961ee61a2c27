"""The flags that chose between `jax.Array` and the older array types are gone."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from functools import partial

from jaxfix.codemods.analysis.layout import is_jax
from jaxfix.codemods.analysis.module import Module, last_word
from jaxfix.codemods.analysis.values import Expr
from jaxfix.codemods.analysis.versions import format_version
from jaxfix.codemods.checking.context import Context
from jaxfix.codemods.checking.finding import Finding
from jaxfix.codemods.editing.builder import FixBuilder
from jaxfix.codemods.editing.fix import Declined
from jaxfix.codemods.upgrades.constructs import arguments
from jaxfix.codemods.upgrades.constructs.answers import Remedy, answer

_ARRAY = "jax_array"
_REMOVED = {_ARRAY: (0, 4, 14), "jax_parallel_functions_output_gda": (0, 4, 26)}
_ALWAYS_ON = (0, 4, 7)  # from here, jax_array could no longer be turned off
_ADVICE = "Delete it, and keep the code for jax.Array."


def check(context: Context, module: Module) -> Iterator[Finding]:
    for flag, removed in _REMOVED.items():
        problem = f"The flag {flag} was removed in JAX {format_version(removed)}, so using it fails."
        for node in module.occurrences(flag) if context.settings.target >= removed else ():
            use = _flag_use(context, module, node)
            if use and not context.is_guarded(module, node):
                yield answer(context, module, node, problem, partial(_rewrite, context, use, flag), _ADVICE)


def _flag_use(context: Context, module: Module, node: ast.AST) -> Expr | None:
    """The attribute, or the call or subscript with the flag's name in a string."""
    parent = module.parent(node)
    if isinstance(node, ast.Attribute | ast.Name) and is_jax(context.analysis.name(Expr(module, node))):
        return Expr(module, parent if isinstance(parent, ast.Call) and parent.func is node else node)
    if isinstance(node, ast.Constant) and isinstance(parent, ast.Call | ast.Subscript):
        owner = parent.func if isinstance(parent, ast.Call) else parent.value
        is_config = last_word(owner) in ("update", "read", "values")
        return (
            Expr(module, parent) if is_config and is_jax(context.analysis.name(Expr(module, owner))) else None
        )
    return None


def _rewrite(context: Context, use: Expr, flag: str, builder: FixBuilder) -> Remedy:
    module, node, statement = use.module, use.node, use.module.statement(use.node)
    if isinstance(node, ast.Call) and last_word(node.func) != "read":
        return _drop_setting(
            context, builder, use, flag, [*node.args, *(k.value for k in node.keywords)][-1:]
        )
    if isinstance(statement, ast.Assign) and statement.targets == [node]:
        return _drop_setting(context, builder, use, flag, [statement.value])
    if not isinstance(getattr(node, "ctx", ast.Load()), ast.Load):
        raise Declined("it is one of several things that the statement sets", "part-of-larger-statement")
    _fold(builder, module, node, flag == _ARRAY)
    if flag == _ARRAY:
        return Remedy("It is always on now, so the fix keeps the code for jax.Array.", _ALWAYS_ON)
    text = (
        "GlobalDeviceArray is gone, so the fix takes it as off. Check that what is left suits global arrays."
    )
    return Remedy(text, _ALWAYS_ON, "old-array-type")


def _drop_setting(
    context: Context, builder: FixBuilder, use: Expr, flag: str, value: list[ast.expr]
) -> Remedy:
    module, statement = use.module, use.module.statement(use.node)
    if isinstance(statement, ast.With) and (item := module.parent(use.node)) in statement.items:
        _unwrap(builder, module, statement, item=statement.items.index(item))
    elif isinstance(statement, ast.Expr | ast.Assign) and module.parent(use.node) is statement:
        builder.remove_statement(module, statement)
    else:
        raise Declined("it is part of a larger statement", "part-of-larger-statement")
    text = "jax.Array is all there is, so the fix deletes the setting."
    if flag != _ARRAY or (value and context.analysis.constant(use.at(value[0]))):
        return Remedy(text, _ALWAYS_ON)
    return Remedy(
        f"{text} It may have turned jax.Array off: check the code that follows.", _ALWAYS_ON, "old-array-type"
    )


def _fold(builder: FixBuilder, module: Module, node: ast.expr, holds: bool) -> None:
    """Put a constant in a test's place, and leave out what it rules out."""
    match module.parent(node):
        case ast.UnaryOp(ast.Not()) as negation:
            _fold(builder, module, negation, not holds)
        case ast.BoolOp(operator, operands) as both if isinstance(operator, ast.Or) == holds:
            earlier, user = operands[: operands.index(node)], module.parent(both)
            is_test = isinstance(user, ast.UnaryOp) or getattr(user, "test", None) is both
            if all(is_test and arguments.is_plain_reference(operand) for operand in earlier):
                _fold(builder, module, both, holds)
            else:
                builder.replace(module, node, str(holds))
        case ast.BoolOp(_, [first, second, *_]) if first is node and not (
            {*b"()#"} & {*module.code[module.span(node)[1] : module.start(second)]}
        ):
            builder.replace_span(module, module.start(node), module.start(second), "")
        case ast.IfExp(test, body, orelse) as choice if test is node:
            builder.replace(module, choice, arguments.standalone_text(module, body if holds else orelse))
        case ast.If(test) as branch if test is node and not module.text(branch).startswith("elif"):
            _unwrap(builder, module, branch, holds=holds)
        case _:
            builder.replace(module, node, str(holds))


def _unwrap(
    builder: FixBuilder, module: Module, statement: ast.stmt, *, holds: bool = True, item: int | None = None
) -> None:
    from jaxfix.codemods.editing.transformers import Unwrap  # LibCST is slow to import

    builder.transform(module, [statement], Unwrap("body" if holds else "orelse", item=item))
