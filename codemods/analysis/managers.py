"""Context managers, entered by `with` or handed to an `ExitStack` or a test case."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from itertools import takewhile

from jaxfix.codemods.analysis.flow import calls_in
from jaxfix.codemods.analysis.module import Module
from jaxfix.codemods.analysis.scopes import FunctionNode

EXIT_STACK = "contextlib.ExitStack"
ENTER_METHODS = ("enter_context", "enterContext", "enterClassContext")


def entered_by(call: ast.AST | None) -> ast.expr | None:
    """The `manager` of `stack.enter_context(manager)`."""
    match call:
        case ast.Call(ast.Attribute(_, method), [manager]) if method in ENTER_METHODS:
            return manager
    return None


def block_entered(module: Module, manager: ast.expr) -> ast.With | None:
    """The `with` that leaves a manager: its own, or that of the stack which it is handed to."""
    match module.parent(manager):
        case ast.withitem() if isinstance(block := module.statement(manager), ast.With):
            return block
        case ast.Call(ast.Attribute(ast.Name(stack))) as call if entered_by(call):
            return next((block for block in _blocks_round(module, call) if stack in _names(block)), None)
    return None


def managers_round(module: Module, node: ast.AST) -> Iterator[tuple[ast.expr, bool]]:
    """Those that its function has entered on the way to a node, the last first, and whether each must be."""
    for block in _blocks_round(module, node):
        for call in reversed(calls_in(*block.body)) if _names(block) else ():
            manager = entered_by(call)
            if (
                manager
                and block_entered(module, manager) is block
                and call.lineno < module.statement(node).lineno
            ):
                yield manager, module.statement(call) in block.body
        yield from ((item.context_expr, True) for item in reversed(block.items))


def _blocks_round(module: Module, node: ast.AST) -> Iterator[ast.With]:
    within = takewhile(lambda each: not isinstance(each, FunctionNode), module.ancestors(node))
    return (each for each in within if isinstance(each, ast.With))


def _names(block: ast.With) -> list[str]:
    return [item.optional_vars.id for item in block.items if isinstance(item.optional_vars, ast.Name)]
