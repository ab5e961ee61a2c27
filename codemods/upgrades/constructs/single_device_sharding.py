"""The class `SingleDeviceSharding` gives way to a function that makes it and one that tests for it."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from jaxfix.codemods.analysis.module import Module, last_word
from jaxfix.codemods.analysis.values import Expr
from jaxfix.codemods.checking.context import Context
from jaxfix.codemods.checking.finding import Finding
from jaxfix.codemods.editing.builder import FixBuilder
from jaxfix.codemods.editing.fix import Declined
from jaxfix.codemods.upgrades.constructs import arguments
from jaxfix.codemods.upgrades.constructs.answers import Remedy, Retirement, check_retirement, since
from jaxfix.codemods.upgrades.constructs.class_tests import class_test, is_tested_later, rewrite_class_test

_OLD = "jax.sharding.SingleDeviceSharding"
_MAKE, _TEST = "jax.sharding.make_single_device_sharding", "jax.sharding.is_single_device_sharding"
_ADVICE = f"Make one with {_MAKE}, and test for one with {_TEST}."


def check(context: Context, module: Module) -> Iterator[Finding]:
    return check_retirement(context, module, Retirement([_OLD], _rewrite, _ADVICE))


def _rewrite(context: Context, builder: FixBuilder, use: Expr) -> Remedy:
    module = use.module
    if _is_annotation(module, use.node) or _is_in_type_alias(context, use):
        builder.rename(module, use.node, "jax.sharding.Sharding")
        return Remedy("Its successor is no type, so the fix annotates with its base class, Sharding.")
    call = module.enclosing(use.node, ast.Call)
    is_mapped = call and call.args[:1] == [use.node] and last_word(call.func) == "map"
    if is_mapped or any(arguments.stages(context.analysis, use)):
        builder.rename(module, use.node, _MAKE)
        return Remedy(f"The fix calls {_MAKE}.", since(_MAKE))
    if test := class_test(use):
        rewrite_class_test(builder, use, test, f"{builder.spell(module, use.node, _TEST)}({{x}})")
        return Remedy(f"The fix tests with {_TEST}.", since(_TEST))
    raise Declined("it is used as a class, and its successor is a function", "used-as-class")


def _is_annotation(module: Module, node: ast.AST) -> bool:
    for parent in module.ancestors(node):
        if node is getattr(parent, "annotation", None) or node is getattr(parent, "returns", None):
            return True
        if isinstance(parent, ast.stmt | ast.Call):
            return False
        node = parent
    return False


def _is_in_type_alias(context: Context, use: Expr) -> bool:
    value = getattr(use.module.statement(use.node), "value", None)
    generic = context.analysis.name(use.at(value.value)) if isinstance(value, ast.Subscript) else ""
    is_type = generic.startswith(("typing.", "collections.abc.")) or isinstance(value, ast.BinOp)
    is_called = use.module.enclosing(use.node, ast.Call) is not None
    return is_type and not is_called and not is_tested_later(context.analysis, use)
