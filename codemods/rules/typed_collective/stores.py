"""An analysis that sees `stats["high"] = pmax(stats["high"], axis)`, which changes a type in place."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import NamedTuple

from jaxfix.codemods.analysis.calls import invocations
from jaxfix.codemods.analysis.core import Analysis
from jaxfix.codemods.analysis.facts import Facts
from jaxfix.codemods.analysis.module import Module, blocks_of
from jaxfix.codemods.analysis.project import Project
from jaxfix.codemods.analysis.reaching import reaching
from jaxfix.codemods.analysis.scopes import FunctionNode, Loop, bindings_of, function_of
from jaxfix.codemods.analysis.values import Expr, Lazy, Unknown, Value

_MUTATORS = ("update", "append", "extend", "insert")
_ANY = object()  # a key that is not written out


class _Store(NamedTuple):
    root: ast.Name
    keys: tuple[object, ...]
    statement: ast.stmt
    value: ast.expr | None


class StoreAware(Analysis):
    """A part that its function has assigned to is what was assigned, or else unknown."""

    def __init__(self, project: Project, facts: Facts) -> None:
        super().__init__(project, facts)
        self._stores: dict[tuple[ast.AST, str], list[_Store]] = {}
        self._current: dict[Expr, Lazy] = {}

    def value(self, lazy: Lazy) -> Value:
        if isinstance(lazy, Expr) and isinstance(lazy.node, ast.Name | ast.Attribute | ast.Subscript):
            if lazy not in self._current:
                self._current[lazy] = self._after_stores(lazy)
            if (stored := self._current[lazy]) != lazy:
                return self.value(stored)
        return super().value(lazy)

    def _after_stores(self, read: Expr) -> Lazy:
        module, (root, keys) = read.module, _path(read.node)
        if not isinstance(root, ast.Name) or (function := function_of(module, root)) is None:
            return read
        if all(binding.scope.parent is None for binding in bindings_of(module, root.id, root)):
            return read  # a module or a global
        if (function, root.id) not in self._stores:
            own = self._stores[function, root.id] = []
            own += list(self._stores_to(module, function, root.id))
        is_whole = root.id != "self" and _is_taken_whole(module, read.node)
        found = [
            store
            for store in self._stores[function, root.id]
            if (len(store.keys) == len(keys) or (is_whole and len(store.keys) > len(keys)))
            and all(_ANY in pair or pair[0] == pair[1] for pair in zip(store.keys, keys, strict=False))
            and _may_precede(module, store, root)
        ]
        if not found:
            return read
        last, above = found[-1], list(module.ancestors(root))
        is_exact = last.keys == keys and _ANY not in keys
        is_passed = module.start(last.statement) < module.start(root) and any(
            node in above for node in module.block_of(last.statement)
        )
        return read.at(last.value) if last.value and is_exact and is_passed else Unknown()

    def _stores_to(self, module: Module, function: FunctionNode, name: str) -> Iterator[_Store]:
        """In source order. `finish(stats)` counts too, if that helper assigns to its argument."""
        for statement in _statements_in(function):
            yield from (store for store in _stores_by(statement) if store.root.id == name)
            if not (isinstance(statement, ast.Expr) and isinstance(call := statement.value, ast.Call)):
                continue
            given = [*call.args, *(keyword.value for keyword in call.keywords), call.func]
            roots = [root for root, _ in map(_path, given) if isinstance(root, ast.Name) and root.id == name]
            for frame, *_ in invocations(self, Expr(module, call)) if roots else ():
                for inner in _statements_in(frame.function.node):
                    made = (store for store in _stores_by(inner) if store.root.id in frame.arguments)
                    yield from (_Store(roots[0], store.keys, statement, None) for store in made)


def _path(node: ast.AST) -> tuple[ast.AST, tuple[object, ...]]:
    keys: list[object] = []
    while isinstance(node, ast.Attribute | ast.Subscript):
        if isinstance(node, ast.Attribute):
            keys.append(node.attr)
        else:
            keys.append(node.slice.value if isinstance(node.slice, ast.Constant) else _ANY)
        node = node.value
    return node, tuple(reversed(keys))


def _statements_in(node: ast.AST) -> Iterator[ast.stmt]:
    for block in () if isinstance(node, ast.Lambda) else blocks_of(node):
        for statement in block:
            yield statement
            yield from _statements_in(statement)


def _stores_by(statement: ast.stmt) -> Iterator[_Store]:
    match statement:
        case ast.Expr(ast.Call(ast.Attribute(base, name))) if name in _MUTATORS:
            root, keys = _path(base)
            if isinstance(root, ast.Name):
                yield _Store(root, (*keys, _ANY), statement, None)
        case ast.Assign(targets, value):
            for target in targets:
                is_unpacked = isinstance(target, ast.Tuple | ast.List)
                for root, keys in map(_path, getattr(target, "elts", [target])):
                    if keys and isinstance(root, ast.Name):
                        yield _Store(root, keys, statement, None if is_unpacked else value)


def _is_taken_whole(module: Module, node: ast.AST) -> bool:
    """Not only for one part of it, nor as `**options`."""
    parent = module.parent(node)
    if isinstance(parent, ast.Attribute):
        return parent.attr in ("items", "values", "get", "pop", "copy")
    if isinstance(parent, ast.keyword):
        return parent.arg is not None
    return not (isinstance(parent, ast.Subscript) and parent.value is node)


def _may_precede(module: Module, store: _Store, root: ast.Name) -> bool:
    above = set(module.ancestors(root))
    if store.statement in above:
        return False
    is_earlier = module.start(store.statement) < module.start(root) or any(
        isinstance(node, Loop) and node in above for node in module.ancestors(store.statement)
    )
    written, read = (set(reaching(module, root.id, name)) for name in (store.root, root))
    return is_earlier and bool(written & read)
