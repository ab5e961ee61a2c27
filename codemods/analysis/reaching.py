"""Which of a name's bindings can reach a use."""

from __future__ import annotations

import ast
import re
from bisect import bisect_right

from jaxfix.codemods.analysis.module import Module
from jaxfix.codemods.analysis.scopes import (
    Binding,
    Comprehension,
    FunctionNode,
    Loop,
    Scope,
    bound_at,
    function_of,
    scope_of,
)
from jaxfix.codemods.analysis.values import Expr

_JAX_MODULE = re.compile(r"jax(\.(numpy|lax|random|tree_util|(experimental\.)?pallas(\.tpu)?))?")


def reaching(module: Module, name: str, at: ast.AST) -> list[Binding]:
    """The bindings whose value `name` may hold when the node is evaluated."""
    scope = scope_of(module, at)
    owner = scope.owner(name)
    if owner and isinstance(owner.node, ast.ClassDef) and owner.parent:
        if live := _live(name, owner, at, deferred=False):
            return live
        owner = owner.parent.owner(name)  # a class body falls back on the scopes round it
    if owner is None:
        return []
    bindings = owner.table[name]
    if len(bindings) == 1:
        return bindings
    deferred = False
    while scope is not owner and scope.parent:
        deferred = deferred or isinstance(scope.node, FunctionNode | ast.GeneratorExp)
        scope = scope.parent
    return _without_placeholder(_live(name, owner, at, deferred) or bindings)


def means_the_same(expr: Expr, elsewhere: ast.AST, other: Module | None = None) -> bool:
    """Whether an expression could be copied, as it is written, to a node of its module or of another."""
    module, names = expr.module, [node for node in ast.walk(expr.node) if isinstance(node, ast.Name)]
    if other and other is not module:
        return not names
    for name in names:
        if (owner := scope_of(module, name).owner(name.id)) and owner.node in ast.walk(expr.node):
            continue  # a lambda's or a comprehension's own
        found = reaching(module, name.id, elsewhere)
        local = [binding for binding in found if binding.scope is scope_of(module, elsewhere)]
        if found != reaching(module, name.id, name) or not _are_settled(local, name, elsewhere):
            return False
    return True


def _are_settled(bindings: list[Binding], name: ast.Name, elsewhere: ast.AST) -> bool:
    """Whether a variable is certainly bound at another place, and not bound again between the two."""
    certain = [binding for binding in bindings if dominates(binding, elsewhere)]
    if certain == bindings:
        return True
    first = min(map(bindings[0].module.start, (name, elsewhere)))
    is_bound = certain or _last_covering_if(bindings, elsewhere)
    return bool(is_bound) and all(bound_at(binding) <= first for binding in bindings)


def _without_placeholder(bindings: list[Binding]) -> list[Binding]:
    """`except ImportError: jnp = None` is for machines without JAX, where no code that uses it runs."""
    match bindings:
        case [first, Binding(value=ast.Constant(None)) as second] if _JAX_MODULE.fullmatch(first.imported):
            handler, attempt = (b.module.parent(b.statement) for b in (second, first))
            if handler in getattr(attempt, "handlers", ()):
                return [first]
    return bindings


def final_bindings(scope: Scope, name: str) -> list[Binding]:
    """The bindings that may be in force once a module or class body has run."""
    bindings = scope.table.get(name, [])
    if len(bindings) < 2:
        return bindings
    certain = [b for b in bindings if b.scope is scope and scope.module.parent(b.statement) is scope.node]
    last = max((bound_at(binding) for binding in certain if binding.kind != "loop"), default=0)
    return _without_placeholder([b for b in bindings if b.scope is not scope or bound_at(b) >= last])


def uses_of(binding: Binding) -> list[ast.Name]:
    """The reads in its own module that a binding may reach."""
    name = binding.name
    owner = binding.scope.owner(name) or binding.scope
    if name not in owner.reads:
        owner.reads[name] = _reads_by_binding(owner, name)
    return list(owner.reads[name].get(binding, ()))


def _reads_by_binding(owner: Scope, name: str) -> dict[Binding, list[ast.Name]]:
    module, found = owner.module, dict[Binding, list[ast.Name]]()
    spelled = (
        module.occurrences_in(owner.node, name)
        if isinstance(owner.node, ast.FunctionDef)
        else module.occurrences(name)
    )
    for node in (node for node in spelled if isinstance(node, ast.Name)):
        if not isinstance(node.ctx, ast.Store) or isinstance(module.parent(node), ast.AugAssign):
            for binding in dict.fromkeys(reaching(module, name, node)):
                found.setdefault(binding, []).append(node)
    return found


def dominates(binding: Binding, at: ast.AST) -> bool:
    """Whether the binding has certainly been made by the time control gets to the node."""
    module, statement = binding.module, binding.statement
    if binding.kind == "parameter" or isinstance(statement, Comprehension):
        return True
    start = module.start(at)
    if not isinstance(statement, ast.stmt) or bound_at(binding) > start:
        return False
    if isinstance(statement, ast.For | ast.AsyncFor):
        return start < module.span(statement.body[-1])[1]
    return _block_reaches(module, statement, start)


def _block_reaches(module: Module, statement: ast.stmt, offset: int) -> bool:
    while isinstance(parent := module.parent(statement), ast.With):
        statement = parent
    return offset <= module.span(module.block_of(statement)[-1])[1]


def _live(name: str, owner: Scope, at: ast.AST, deferred: bool) -> list[Binding]:
    """`deferred` means that the node is in a nested function, which may run after any later binding."""
    module, start = owner.module, owner.module.start(at)
    own, offsets = owner.ordered(name)
    passed = bisect_right(offsets, start)
    certain = next((index for index in reversed(range(passed)) if dominates(own[index], at)), -1)
    live, since = ([own[certain]], offsets[certain]) if certain >= 0 else ([], -1)
    if (branching := _last_covering_if(own[certain + 1 : passed], at)) and module.start(branching) >= since:
        live, since = [], module.start(branching)
    # In a loop that began after the last certain binding, the previous round's bindings are live too.
    loops = (module.span(node) for node in module.ancestors(at) if isinstance(node, Loop))
    first, last = min((span for span in loops if span[0] > since), default=(start, start - 1))
    end = len(own) if deferred else max(passed, bisect_right(offsets, last))
    live += [
        own[index]
        for index in range(max(certain + 1, bisect_right(offsets, since)), end)
        if first <= offsets[index] <= last
        or index >= passed
        or not (
            is_cut_off(module, own[index].statement, at) or _is_replaced(own[index], own[index + 1 : passed])
        )
    ]
    has_outer_writes = len(own) < len(owner.table[name])
    return live + [b for b in owner.table[name] if b.scope is not owner] if has_outer_writes else live


def _is_replaced(binding: Binding, later: list[Binding]) -> bool:
    """Whether its own block is sure to assign the name again."""
    module, first = binding.module, binding.statement
    if not later or later[0].kind != "assign" or not isinstance(first, ast.Assign):
        return False
    block, second = module.block_of(first), later[0].statement
    if (
        not isinstance(second, ast.Assign)
        or second not in block
        or module.enclosing(first, ast.Try, ast.With)
    ):
        return False
    between = block[block.index(first) : block.index(second)]
    jumps = (
        node for each in between for node in ast.walk(each) if isinstance(node, ast.Break | ast.Continue)
    )
    return set(module.ancestors(first)).isdisjoint(module.enclosing(j, ast.For, ast.While) for j in jumps)


def _last_covering_if(bindings: list[Binding], at: ast.AST) -> ast.If | None:
    """The last `if` on the way to a node in which every branch binds the name or leaves."""
    statements = {binding.statement for binding in bindings if binding.kind != "loop"}
    for binding in reversed(bindings):
        module, start = binding.module, binding.module.start(at)
        for node in module.ancestors(binding.statement) if bound_at(binding) <= start else ():
            if node is binding.scope.node:
                break
            is_before = isinstance(node, ast.If) and module.span(node)[1] <= start
            if (
                is_before
                and isinstance(node, ast.If)
                and _block_reaches(module, node, start)
                and _covers([node], statements)
            ):
                return node
    return None


def _covers(block: list[ast.stmt], binders: set[ast.AST]) -> bool:
    return any(
        each in binders
        or isinstance(each, ast.Return | ast.Raise)
        or (isinstance(each, ast.If) and _covers(each.body, binders) and _covers(each.orelse, binders))
        for each in block
    )


def is_cut_off(module: Module, earlier: ast.AST, at: ast.AST) -> bool:
    """Whether an earlier statement is in another branch than the node, or in one that returns."""
    start, position = module.start(at), module.start(earlier)
    for node in module.ancestors(earlier):
        if isinstance(node, ast.If) and module.span(node.test)[1] < position:
            body_end = module.span(node.body[-1])[1]
            if position < body_end < start <= module.span(node)[1]:
                return True
            last = (node.body if position < body_end else node.orelse)[-1]
            if (
                isinstance(last, ast.Return)
                and module.span(last)[1] < start
                and not module.enclosing(node, ast.Try)
            ):
                return function_of(module, at) is function_of(module, node)
    return False
