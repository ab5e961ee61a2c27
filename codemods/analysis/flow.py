"""Small facts about what a piece of code does when it runs."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from jaxfix.codemods.analysis.module import blocks_of
from jaxfix.codemods.analysis.reaching import uses_of
from jaxfix.codemods.analysis.scopes import Binding, FunctionNode

MUTATORS = frozenset(
    {"add", "append", "extend", "insert", "setdefault", "update"}
    | {"clear", "discard", "pop", "popitem", "remove", "reverse", "sort"}
)


def body_of(function: FunctionNode) -> list[ast.stmt] | list[ast.expr]:
    return [function.body] if isinstance(function, ast.Lambda) else function.body


def statements_of(function: FunctionNode) -> list[ast.stmt]:
    """A definition's body without its docstring."""
    if isinstance(function, ast.Lambda):
        return []
    return function.body[ast.get_docstring(function, clean=False) is not None :]


def evaluated(*roots: ast.AST) -> Iterator[ast.AST]:
    """The nodes that run with some statements or expressions, each after its operands.

    The bodies of nested functions run only when called, so they are left out.
    """
    pending = [(root, False) for root in reversed(roots)]
    while pending:
        node, is_ready = pending.pop()
        if is_ready:
            yield node
        else:
            pending.append((node, True))
            pending += [(child, False) for child in reversed(_operands(node))]


def _operands(node: ast.AST) -> list[ast.AST]:
    if isinstance(node, ast.Name | ast.Constant):
        return []
    if isinstance(node, FunctionNode):
        defaults = filter(None, [*node.args.defaults, *node.args.kw_defaults])
        return [*getattr(node, "decorator_list", ()), *defaults]
    if isinstance(node, ast.Assign):
        return [node.value, *node.targets]
    return [child for child in ast.iter_child_nodes(node) if not isinstance(child, ast.expr_context)]


def calls_in(*roots: ast.AST) -> list[ast.Call]:
    return [node for node in evaluated(*roots) if isinstance(node, ast.Call)]


def _statements(function: FunctionNode) -> Iterator[ast.AST]:
    """Its own, at any depth, in source order."""
    pending: list[ast.AST] = [] if isinstance(function, ast.Lambda) else list(reversed(function.body))
    while pending:
        yield (node := pending.pop())
        if not isinstance(node, FunctionNode | ast.ClassDef):
            pending += [member for block in reversed(blocks_of(node)) for member in reversed(block)]


def return_statements(function: FunctionNode) -> Iterator[ast.Return]:
    return (node for node in _statements(function) if isinstance(node, ast.Return))


def returns_of(function: FunctionNode) -> list[ast.expr] | None:
    """The expressions that a function returns, in source order; None for a generator or coroutine."""
    if isinstance(function, ast.Lambda):
        return [function.body]
    found = []
    for node in _statements(function):
        if isinstance(node, ast.Expr | ast.Assign) and isinstance(node.value, ast.Yield | ast.YieldFrom):
            return None
        if isinstance(node, ast.Return) and node.value:
            found.append(node.value)
    return None if isinstance(function, ast.AsyncFunctionDef) else found


def written_value(binding: Binding) -> ast.expr | None:
    """What is assigned to a variable: also its own part of `a, b = [], []`."""
    node = binding.value
    for index in binding.path:
        parts = node.elts if isinstance(node, ast.Tuple) else []
        is_plain = -len(parts) <= index < len(parts) and not any(isinstance(e, ast.Starred) for e in parts)
        node = parts[index] if is_plain else None
    return node


def is_mutated(binding: Binding) -> bool:
    """Whether its own module changes the list, set or dict in a variable."""
    module = binding.module
    for use in uses_of(binding):
        parent = module.parent(use)
        if isinstance(parent, ast.Attribute) and parent.attr in MUTATORS:
            return True
        if isinstance(parent, ast.Subscript) and parent.value is use and not isinstance(parent.ctx, ast.Load):
            return True
    return False
