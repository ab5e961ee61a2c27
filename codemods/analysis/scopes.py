"""Scopes, and the statements that bind each name in them."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from functools import cached_property
from typing import Literal, NamedTuple

from jaxfix.codemods.analysis.module import Module, blocks_of

FunctionNode = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
Loop = ast.For | ast.AsyncFor | ast.While
Kind = Literal["import", "def", "class", "parameter", "assign", "augment", "loop", "with", "other"]


class Binding(NamedTuple):
    name: str
    kind: Kind
    node: ast.AST  # the alias, definition, `arg` or target Name
    statement: ast.AST  # the statement, or the lambda or comprehension, that binds it
    scope: Scope
    value: ast.expr | None = None  # what is assigned, iterated over or entered
    path: tuple[int, ...] = ()  # indices into the value, when it is unpacked

    @property
    def module(self) -> Module:
        return self.scope.module

    @property
    def imported(self) -> str:
        """What an import binds, with a dot for each relative level: `jax` for `import jax.numpy`."""
        if not isinstance(self.node, ast.alias):
            return ""
        if isinstance(self.statement, ast.ImportFrom):
            package = f"{self.statement.module}." if self.statement.module else ""
            return "." * self.statement.level + package + self.node.name
        return self.node.name if self.node.asname else self.name


class Scope:
    """A module, class, function or comprehension. Its bindings are collected on first use."""

    def __init__(self, module: Module, node: ast.AST) -> None:
        self.module, self.node = module, node
        self.parent = None if node is module.tree else scope_of(module, node)
        self._table: dict[str, list[Binding]] | None = None
        self._ordered: dict[str, tuple[list[Binding], list[int]]] = {}
        self.reads: dict[str, dict[Binding, list[ast.Name]]] = {}
        self._declared: dict[str, ast.Global | ast.Nonlocal] = {}

    @property
    def table(self) -> dict[str, list[Binding]]:
        """Bindings by name, with those that inner scopes make through `global` and `nonlocal`."""
        if self._table is None:
            self._table = {}
            for binding in list(self._own_bindings()):
                if binding.name not in self._declared or self.parent is None:
                    self._table.setdefault(binding.name, []).append(binding)
            self._adopt_outer_writes(self._table)
        return self._table

    @cached_property
    def imports(self) -> list[Binding]:
        every = (binding for bindings in self.table.values() for binding in bindings)
        return [binding for binding in every if binding.kind == "import" and binding.name != "*"]

    def forget(self) -> None:
        self._table, self._ordered, self.reads = None, {}, {}
        vars(self).pop("imports", None)

    def ordered(self, name: str) -> tuple[list[Binding], list[int]]:
        """The scope's own bindings of a name in source order, and the offset from which each holds."""
        if name not in self._ordered:
            own = sorted((binding for binding in self.table[name] if binding.scope is self), key=bound_at)
            self._ordered[name] = own, list(map(bound_at, own))
        return self._ordered[name]

    def owner(self, name: str) -> Scope | None:
        """The scope whose variable the name is, seen from this one."""
        scope: Scope | None = self
        while scope is not None:
            if scope is self or not isinstance(scope.node, ast.ClassDef):
                if name in scope.table:
                    return scope
                if isinstance(scope._declared.get(name), ast.Global) and scope.parent:
                    return top_scope(self.module).owner(name)
            scope = scope.parent
        return None

    def _adopt_outer_writes(self, table: dict[str, list[Binding]]) -> None:
        keyword, kind = ("nonlocal", ast.Nonlocal) if self.parent else ("global", ast.Global)
        if self.parent and not isinstance(self.node, ast.FunctionDef | ast.AsyncFunctionDef):
            return
        start, end = self.module.span(self.node) if self.parent else (0, len(self.module.code))
        if not re.compile(rb"%b[ \t\\]" % keyword.encode()).search(self.module.code, start, end):
            return
        declarations: list[ast.stmt] = self.module.statements_with(keyword, kind)
        for inner in dict.fromkeys(scope_of(self.module, statement) for statement in declarations):
            if inner is not self and (not self.parent or self.node in self.module.ancestors(inner.node)):
                for binding in list(inner._own_bindings()):
                    declared = isinstance(inner._declared.get(binding.name), kind)
                    if declared and (not self.parent or binding.name in table):
                        table.setdefault(binding.name, []).append(binding)

    def _own_bindings(self) -> Iterator[Binding]:
        node = self.node
        if isinstance(node, FunctionNode):
            for parameter in parameters_of(node):
                yield Binding(parameter.arg, "parameter", parameter, node, self)
        if isinstance(node, Comprehension):
            for generator in node.generators:
                yield from self._targets(generator.target, "loop", node, generator.iter)
            return
        pending: list[ast.AST] = [member for block in blocks_of(node) for member in reversed(block)]
        while pending:
            statement = pending.pop()
            yield from self._bound_by(statement)
            if not isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
                for block in reversed(blocks_of(statement)):
                    pending += reversed(block)
        for walrus in self.module.walruses:
            scope = scope_of(self.module, walrus)
            while isinstance(scope.node, Comprehension) and scope.parent:
                scope = scope.parent
            if scope is self:
                yield from self._targets(walrus.target, "assign", walrus, walrus.value)

    def _bound_by(self, statement: ast.AST) -> Iterator[Binding]:
        match statement:
            case ast.Expr() | ast.Return() | ast.If():
                pass
            case ast.Assign(targets, value):
                for target in targets:
                    yield from self._targets(target, "assign", statement, value)
            case ast.FunctionDef(name) | ast.AsyncFunctionDef(name):
                yield Binding(name, "def", statement, statement, self)
            case ast.Import(names) | ast.ImportFrom(names=names):
                for alias in names:
                    bound = alias.asname or alias.name.partition(".")[0]
                    yield Binding(bound, "import", alias, statement, self)
            case ast.ClassDef(name):
                yield Binding(name, "class", statement, statement, self)
            case ast.AnnAssign(target, _, assigned) if assigned or isinstance(self.node, ast.ClassDef):
                yield from self._targets(target, "assign" if assigned else "other", statement, assigned)
            case ast.AugAssign(target):
                yield from self._targets(target, "augment", statement, statement.value)
            case ast.For(target, iterable) | ast.AsyncFor(target, iterable):
                yield from self._targets(target, "loop", statement, iterable)
            case ast.With(items) | ast.AsyncWith(items):
                for item in items:
                    yield from self._targets(item.optional_vars, "with", statement, item.context_expr)
            case ast.Delete(targets):
                for target in targets:
                    yield from self._targets(target, "other", statement, None)
            case ast.ExceptHandler(name=str(name)):
                yield Binding(name, "other", statement, statement, self)
            case ast.match_case(pattern):
                for part in ast.walk(pattern):
                    if captured := getattr(part, "name", None) or getattr(part, "rest", None):
                        yield Binding(captured, "other", part, part, self)
            case ast.Global(declared) | ast.Nonlocal(declared):
                self._declared.update(dict.fromkeys(declared, statement))
            case _ if type(statement).__name__ == "TypeAlias":
                yield from self._targets(vars(statement)["name"], "other", statement, None)

    def _targets(
        self,
        target: ast.expr | None,
        kind: Kind,
        statement: ast.AST,
        value: ast.expr | None,
        path: tuple[int, ...] = (),
    ) -> Iterator[Binding]:
        if isinstance(target, ast.Name):
            yield Binding(target.id, kind, target, statement, self, value, path)
        elif isinstance(target, ast.Starred):
            yield from self._targets(target.value, "other", statement, value)
        elif isinstance(target, ast.Tuple | ast.List):
            from_end = 0
            for index, item in enumerate(target.elts):
                from_end = len(target.elts) if isinstance(item, ast.Starred) else from_end
                yield from self._targets(item, kind, statement, value, (*path, index - from_end))


def parameters_of(function: FunctionNode) -> list[ast.arg]:
    arguments = function.args
    every = [
        *arguments.posonlyargs,
        *arguments.args,
        arguments.vararg,
        *arguments.kwonlyargs,
        arguments.kwarg,
    ]
    return [parameter for parameter in every if parameter]


def scope_for(module: Module, node: ast.AST) -> Scope:
    """The scope that a function, class, comprehension or module opens."""
    if node not in module.scopes:
        module.scopes[node] = Scope(module, node)
    return module.scopes[node]


def top_scope(module: Module) -> Scope:
    return scope_for(module, module.tree)


def scope_of(module: Module, node: ast.AST) -> Scope:
    """The scope in which a node is evaluated. Decorators, defaults and bases belong to the outer one."""
    if node not in module.node_scopes:
        module.node_scopes[node] = _scope_round(module, node)
    return module.node_scopes[node]


def _scope_round(module: Module, node: ast.AST) -> Scope:
    child, below = node, node
    for parent in module.ancestors(node):
        if isinstance(parent, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            if isinstance(child, ast.stmt):
                return scope_for(module, parent)
        elif isinstance(parent, ast.Lambda):
            if child is parent.body:
                return scope_for(module, parent)
        elif isinstance(parent, Comprehension) and below is not parent.generators[0].iter:
            return scope_for(module, parent)
        child, below = parent, child
    return top_scope(module)


def function_of(module: Module, node: ast.AST) -> FunctionNode | None:
    """The function or lambda whose body holds the node."""
    scope: Scope | None = scope_of(module, node)
    while scope is not None and not isinstance(scope.node, FunctionNode):
        scope = scope.parent
    return scope.node if scope and isinstance(scope.node, FunctionNode) else None


def bindings_of(module: Module, name: str, at: ast.AST) -> list[Binding]:
    """Every binding of the variable that `name` would mean at a node."""
    owner = scope_of(module, at).owner(name)
    return owner.table[name] if owner else []


def bound_at(binding: Binding) -> int:
    """The offset from which a binding holds."""
    module = binding.module
    if binding.kind == "parameter" or isinstance(binding.statement, Comprehension):
        return module.start(binding.statement)
    if binding.kind in ("loop", "with") and binding.value:
        return module.span(binding.value)[1]
    if isinstance(binding.statement, ast.ExceptHandler):
        return module.start(binding.statement)
    return module.span(binding.statement)[1]
