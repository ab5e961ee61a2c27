"""A region's statements as a row of steps, each still placed or hoisted out, and the variables they use."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from jaxfix.codemods.analysis.flow import calls_in
from jaxfix.codemods.analysis.module import Module, last_word
from jaxfix.codemods.analysis.scopes import Binding, FunctionNode, scope_for, scope_of
from jaxfix.codemods.analysis.values import Expr
from jaxfix.codemods.editing.builder import FixBuilder
from jaxfix.codemods.editing.slices import dedented
from jaxfix.codemods.rules.nested_compute_on.effects import changed_name
from jaxfix.codemods.rules.nested_compute_on.movable import arguments_of


class Step(NamedTuple):
    is_placed: bool
    node: ast.stmt | ast.expr  # the statement, or the value of a temporary
    member: int | str = ""  # for `Regroup`: the statement's index, or new code
    temporary: str = ""


class Lifter:
    """Takes calls out of their statements, by way of temporaries."""

    def __init__(self, builder: FixBuilder, sites: list[Expr]) -> None:
        self.builder, self.sites = builder, {site.node: site for site in sites}
        self.temporaries: dict[ast.AST, str] = {}

    def calls_in(self, statement: ast.stmt) -> list[Expr]:
        return [self.sites[call] for call in calls_in(statement) if call in self.sites]

    def arguments(self, call: Expr, can_stay: Callable[[Expr], bool]) -> Iterator[Step]:
        """The arguments that compute something, which is the outer region's work."""
        for argument in arguments_of(call.node):
            if argument not in self.temporaries and not can_stay(call.at(argument)):
                yield self._lift(call.at(argument), f"{_stem(call.node)}_in", is_placed=True)

    def result(self, call: Expr) -> Step:
        return self._lift(call, f"{_stem(call.node)}_out", is_placed=False)

    def _lift(self, expr: Expr, wanted: str, *, is_placed: bool) -> Step:
        module, node = expr.module, expr.node
        name = self.temporaries[node] = self.builder.fresh_name(module, wanted)
        step = Step(is_placed, node, f"{name} = {moved_text(self.builder, module, node)}", name)
        stand_in = f"({name})" if isinstance(node, ast.GeneratorExp) else name
        self.builder.rewrite(module, module.span(node), lambda _: stand_in)
        return step


def moved_text(builder: FixBuilder, module: Module, node: ast.expr) -> str:
    """An expression with the changes so far, fit to end a new statement."""
    text = dedented(builder.text(module, module.span(node)), module.indentation(module.statement(node)))
    is_broken = len(text.splitlines()) > 1 and not isinstance(node, ast.Call | ast.List | ast.Dict)
    return (
        f"({text})" if is_broken or (isinstance(node, ast.Call) and "\n" in module.text(node.func)) else text
    )


def _stem(node: ast.expr) -> str:
    """A word for what a call runs: `f` for `f(x)`, `model.f(x)` and `vmap(f)(x)`."""
    node = getattr(node, "func", node)
    while isinstance(node, ast.Call | ast.Subscript):
        node = node.value if isinstance(node, ast.Subscript) else node.args[0] if node.args else node.func
    return last_word(node).strip("_").lower() or "inner"


def is_whole_value(statement: ast.stmt, call: ast.expr) -> bool:
    """Whether a statement does nothing but make a call and name or return its result."""
    if isinstance(statement, ast.AugAssign) or getattr(statement, "value", None) is not call:
        return False
    targets = (
        [statement.target] if isinstance(statement, ast.AnnAssign) else getattr(statement, "targets", [])
    )
    parts = (part for target in targets for part in ast.walk(target))
    return all(isinstance(part, ast.Name | ast.Tuple | ast.List | ast.Store) for part in parts)


def runs(steps: list[Step]) -> list[list[Step]]:
    """Consecutive steps of one kind."""
    return [list(run) for _, run in groupby(steps, key=lambda step: step.is_placed)]


class Variables:
    """Which of a function's variables some steps read and write."""

    def __init__(self, module: Module, function: FunctionNode, temporaries: Mapping[ast.AST, str]) -> None:
        self.module, self.scope, self.temporaries = module, scope_for(module, function), temporaries
        self._bindings: dict[ast.AST, list[Binding]] = {}
        for binding in (binding for found in self.scope.table.values() for binding in found):
            for node in (binding.node, *module.ancestors(binding.node)):
                if module.parent(node) is function:
                    self._bindings.setdefault(node, []).append(binding)
        self.mutated = {name.id for node in ast.walk(function) if (name := changed_name(module, node))}

    def is_local(self, name: ast.Name) -> bool:
        return scope_of(self.module, name).owner(name.id) is self.scope

    def read(self, root: ast.AST) -> Iterator[str]:
        """In source order, the variables and temporaries that are read under a node."""
        pending = [root]
        while pending:
            node = pending.pop()
            if node is not root and node in self.temporaries:
                yield self.temporaries[node]
            elif not isinstance(node, ast.Name):
                pending += reversed(list(ast.iter_child_nodes(node)))
            elif not isinstance(node.ctx, ast.Store) or isinstance(self.module.parent(node), ast.AugAssign):
                yield from [node.id] * self.is_local(node)

    def bindings_in(self, *statements: ast.AST) -> list[Binding]:
        return [binding for statement in statements for binding in self._bindings.get(statement, ())]

    def written(self, steps: Sequence[Step]) -> list[str]:
        names = ([s.temporary] if s.temporary else [b.name for b in self.bindings_in(s.node)] for s in steps)
        return list(dict.fromkeys(name for found in names for name in found))

    def certain(self, steps: Sequence[Step]) -> set[str]:
        """The variables that are set whichever way some steps go."""
        return {name for s in steps for name in ([s.temporary] if s.temporary else _certain([s.node]))}

    def needed(self, steps: Sequence[Step]) -> list[str]:
        """The variables that some steps may read before they set them."""
        needed: list[str] = []
        certain: set[str] = set()
        for step in steps:
            needed += (name for name in self.read(step.node) if name not in certain)
            certain |= self.certain([step])
        return needed


def _certain(statements: Sequence[ast.AST]) -> set[str]:
    names: set[str] = set()
    for statement in statements:
        match statement:
            case ast.Assign(targets):
                parts = (part for target in targets for part in ast.walk(target))
                names.update(p.id for p in parts if isinstance(p, ast.Name) and isinstance(p.ctx, ast.Store))
            case ast.AnnAssign(ast.Name(name), _, ast.expr()) | ast.FunctionDef(name):
                names.add(name)
            case ast.If(_, body, orelse):
                names |= _certain(body) & _certain(orelse)
            case ast.With(_, body):
                names |= _certain(body)
    return names
