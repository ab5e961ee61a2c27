"""`isinstance` and its kin, for a class that has given way to some other test."""

from __future__ import annotations

import ast

from jaxfix.codemods.analysis.core import Analysis
from jaxfix.codemods.analysis.module import Module, last_word
from jaxfix.codemods.analysis.onward import assigned_uses
from jaxfix.codemods.analysis.values import Expr
from jaxfix.codemods.editing.builder import FixBuilder
from jaxfix.codemods.editing.fix import Declined
from jaxfix.codemods.editing.syntax import alternatives, binds_tightly, operand_text

_ASSERTIONS = {"assertIsInstance": "assertTrue", "assertNotIsInstance": "assertFalse"}


def class_test(use: Expr) -> ast.Call | None:
    """The call that tests a value for the class, alone or among others."""
    call = use.module.enclosing(use.node, ast.Call)
    is_test = call and len(call.args) > 1 and last_word(call.func) in ("isinstance", *_ASSERTIONS)
    return call if call and is_test and use.node in alternatives(call.args[1]) else None


def is_tested_later(analysis: Analysis, use: Expr) -> bool:
    """Whether the class goes into a variable that such a call uses."""
    value = getattr(use.module.statement(use.node), "value", None)
    users = assigned_uses(analysis, use.at(value)) if value else None
    return any(map(class_test, users or ()))


def rewrite_class_test(builder: FixBuilder, use: Expr, call: ast.Call, test: str) -> None:
    """`test` is an expression, with `{x}` for the value."""
    module, subject = use.module, call.args[0]
    if others := [module.text(kind) for kind in alternatives(call.args[1]) if kind is not use.node]:
        is_tuple = isinstance(call.args[1], ast.Tuple) and (len(others) > 1 or others[0].startswith("*"))
        classes = f"({', '.join(others)}{',' * (len(others) == 1)})" if is_tuple else " | ".join(others)
        test = f"isinstance({{x}}, {classes}) or {test}"
    is_compound = test.count("{x}") > 1
    if is_compound and any(
        isinstance(node, ast.Call | ast.NamedExpr | ast.Await) for node in ast.walk(subject)
    ):
        raise Declined("the value would be computed twice; put it in a variable first", "evaluated-twice")
    text = test.replace("{x}", operand_text(module, subject) if is_compound else module.text(subject))
    if assertion := _ASSERTIONS.get(last_word(call.func)):
        if not isinstance(call.func, ast.Attribute):
            raise Declined("the test case that makes the assertion is not in sight", "test-case-unknown")
        rest = [module.text(node) for node in (*call.args[2:], *call.keywords)]
        text = f"{module.text(call.func.value)}.{assertion}({', '.join([text, *rest])})"
    elif is_compound and _needs_brackets(module, call, has_or=bool(others)):
        text = f"({text})"
    builder.replace_keeping_comments(module, call, text)


def _needs_brackets(module: Module, call: ast.Call, *, has_or: bool) -> bool:
    parent = module.parent(call)
    is_operand = isinstance(parent, ast.Compare) or (has_or and isinstance(parent, ast.BoolOp))
    return is_operand or binds_tightly(module, call)
