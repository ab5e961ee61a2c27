"""Which of a function's variables each part of it reads and writes."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Mapping, Sequence

from jaxfix.codemods.analysis.module import Module
from jaxfix.codemods.analysis.scopes import Binding, FunctionNode, scope_for, scope_of
from jaxfix.codemods.rules.nested_compute_on.state import changed_name
from jaxfix.codemods.rules.nested_compute_on.steps import Step


class Variables:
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

    def names_in(self, root: ast.AST) -> Iterator[ast.Name | str]:
        """In source order, the reads of variables under a node; a temporary's name where one stands in."""
        pending = [root]
        while pending:
            node = pending.pop()
            if node is not root and node in self.temporaries:
                yield self.temporaries[node]
            elif not isinstance(node, ast.Name):
                pending += reversed(list(ast.iter_child_nodes(node)))
            elif not isinstance(node.ctx, ast.Store) or isinstance(self.module.parent(node), ast.AugAssign):
                yield from [node] * self.is_local(node)

    def bindings_in(self, steps: Sequence[Step]) -> list[Binding]:
        return [
            binding for step in steps if not step.temporary for binding in self._bindings.get(step.node, ())
        ]

    def written(self, steps: Sequence[Step]) -> list[str]:
        names = (
            n
            for s in steps
            for n in ([s.temporary] if s.temporary else [b.name for b in self.bindings_in([s])])
        )
        return list(dict.fromkeys(names))

    def certain(self, steps: Sequence[Step]) -> set[str]:
        """The variables that are set whichever way some steps go."""
        return {name for s in steps for name in ([s.temporary] if s.temporary else _certain([s.node]))}

    def needed(self, steps: Sequence[Step]) -> list[str]:
        """The variables that some steps may read before they set them."""
        needed: dict[str, None] = {}
        certain: set[str] = set()
        for step in steps:
            names = (name if isinstance(name, str) else name.id for name in self.names_in(step.node))
            needed.update((name, None) for name in names if name not in certain)
            certain |= self.certain([step])
        return list(needed)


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
