"""The class `SingleDeviceSharding` gives way to a function that makes it and one that tests for it."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from jaxfix.codemods.analysis.module import Module, last_word
from jaxfix.codemods.analysis.values import Expr
from jaxfix.codemods.editing.builder import FixBuilder
from jaxfix.codemods.editing.fix import Declined
from jaxfix.codemods.rules.api_structure import arguments
from jaxfix.codemods.rules.api_structure.answers import Remedy, Retirement, check_retirement, since
from jaxfix.codemods.rules.context import Context
from jaxfix.codemods.rules.finding import Finding

_OLD = "jax.sharding.SingleDeviceSharding"
_MAKE, _TEST = "jax.sharding.make_single_device_sharding", "jax.sharding.is_single_device_sharding"
_ASSERTIONS = {"assertIsInstance": "assertTrue", "assertNotIsInstance": "assertFalse"}
_ADVICE = f"Make one with {_MAKE}, and test for one with {_TEST}."


def check(context: Context, module: Module) -> Iterator[Finding]:
    return check_retirement(context, module, Retirement([_OLD], _rewrite, _ADVICE))


def _rewrite(context: Context, builder: FixBuilder, use: Expr) -> Remedy:
    module = use.module
    if _is_annotation(module, use.node):
        builder.rename(module, use.node, "jax.sharding.Sharding")
        return Remedy("Its successor is no type, so the fix annotates with its base class, Sharding.")
    call = module.enclosing(use.node, ast.Call)
    is_mapped = call and call.args[:1] == [use.node] and last_word(call.func) == "map"
    if is_mapped or any(arguments.stages(context.evaluator, use)):
        builder.rename(module, use.node, _MAKE)
        return Remedy(f"The fix calls {_MAKE}.", since(_MAKE))
    kinds = _alternatives(call.args[1]) if call and len(call.args) > 1 else []
    if call is None or use.node not in kinds:
        raise Declined("it is used as a class, and its successor is a function")
    _rewrite_test(builder, use, call, [kind for kind in kinds if kind is not use.node])
    return Remedy(f"The fix tests with {_TEST}.", since(_TEST))


def _is_annotation(module: Module, node: ast.AST) -> bool:
    for parent in module.ancestors(node):
        if node is getattr(parent, "annotation", None) or node is getattr(parent, "returns", None):
            return True
        if isinstance(parent, ast.stmt | ast.Call):
            return False
        node = parent
    return False


def _alternatives(node: ast.expr) -> list[ast.expr]:
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.BitOr):
        return _alternatives(node.left) + _alternatives(node.right)
    return node.elts if isinstance(node, ast.Tuple) else [node]


def _rewrite_test(builder: FixBuilder, use: Expr, call: ast.Call, others: list[ast.expr]) -> None:
    module, function, subject = use.module, last_word(call.func), call.args[0]
    if function != "isinstance" and (function not in _ASSERTIONS or not isinstance(call.func, ast.Attribute)):
        raise Declined("it is used as a class, and its successor is a function")
    text = f"{builder.spell(module, use.node, _TEST)}({module.text(subject)})"
    if others:
        if not arguments.is_plain_reference(subject):
            raise Declined("the value, which is tested for other classes too, would be computed twice")
        names = [module.text(other) for other in others]
        is_tuple = isinstance(call.args[1], ast.Tuple) and len(names) > 1
        classes = f"({', '.join(names)})" if is_tuple else " | ".join(names)
        text = f"isinstance({module.text(subject)}, {classes}) or {text}"
    if isinstance(call.func, ast.Attribute) and function in _ASSERTIONS:
        rest = [module.text(node) for node in (*call.args[2:], *call.keywords)]
        text = f"{module.text(call.func.value)}.{_ASSERTIONS[function]}({', '.join([text, *rest])})"
    elif others and isinstance(module.parent(call), ast.BoolOp | ast.UnaryOp | ast.BinOp | ast.Compare):
        text = f"({text})"
    arguments.replace_keeping_comments(builder, module, call, text)
