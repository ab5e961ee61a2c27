"""Deciding a recipe's `use`: what the code does with an expression."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase

from jaxfix.codemods.analysis.contexts import Context as Chain
from jaxfix.codemods.analysis.contexts import contexts, is_whole
from jaxfix.codemods.analysis.frames import stack_of
from jaxfix.codemods.analysis.onward import onward_uses
from jaxfix.codemods.analysis.references import binding_of, references
from jaxfix.codemods.analysis.values import Expr
from jaxfix.codemods.checking.context import Context
from jaxfix.codemods.upgrades.constructs.class_tests import class_test, is_tested_later
from jaxfix.codemods.upgrades.constructs.tracing import traced_through

_MOST_CALLERS = 4


def is_used_as(context: Context, use: Expr, word: str, operand: str) -> bool | None:
    if word == "under":
        return _is_under(context, use, operand)
    if word == "traced":
        return bool(traced_through(context, use.module, use.node))
    if word == "passed":
        pattern = "*" * operand.startswith(".") + operand
        return any(fnmatchcase(_callee(context, place), pattern) for place in _places(context, use))
    if word in ("indexed", "written"):
        return any(_is_indexed(place, word == "written") for place in _places(context, use))
    if word.startswith("."):
        parents = (place.module.parent(place.node) for place in _places(context, use))
        return any(isinstance(node, ast.Attribute) and fnmatchcase(node.attr, word[1:]) for node in parents)
    if word == "kept":
        return any(_is_kept(context, place) for place in _places(context, use))
    if word == "annotation" and _is_in_type_alias(context, use):
        return True
    return bool(class_test(use)) if word == "isinstance" else word == _kind(use)


def _is_under(context: Context, use: Expr, transform: str) -> bool | None:
    """Chains of callers multiply, so longer ones are sought only while the shorter leave a proof possible."""
    for depth in range(1, _MOST_CALLERS + 1):
        chains = contexts(context.analysis, use.module, use.node, depth)
        if any(re.search(transform, name) for name in _transforms(context, use, chains)):
            return True
        unfinished = [chain for chain in chains if not is_whole(context.analysis, use, chain)]
        if not unfinished:
            return False if chains else None
        if any(len([*stack_of(use._replace(frame=chain.frame))]) <= depth for chain in unfinished):
            break
    return None


def _transforms(context: Context, use: Expr, chains: list[Chain]) -> Iterator[str]:
    yield from (layer.name for chain in chains for layer in chain.through)
    places = (place for chain in chains for place in stack_of(use._replace(frame=chain.frame)))
    bindings = {binding_of(p.frame.function.module, p.frame.function.node) for p in places if p.frame}
    # `batched = jax.vmap(f)` may be there for the project's users, whether or not it calls it.
    named = (each for binding in bindings if binding for each in references(context.analysis, binding))
    yield from (_callee(context, each) for each in named)


def _is_in_type_alias(context: Context, use: Expr) -> bool:
    value = getattr(use.module.statement(use.node), "value", None)
    generic = context.analysis.name(use.at(value.value)) if isinstance(value, ast.Subscript) else ""
    is_union = isinstance(value, ast.BinOp) and isinstance(value.op, ast.BitOr)
    is_type = is_union or generic.startswith(("typing.", "collections.abc."))
    is_called = use.module.enclosing(use.node, ast.Call) is not None
    return is_type and not is_called and not is_tested_later(context.analysis, use)


def _places(context: Context, use: Expr) -> Iterator[Expr]:
    """The expression, and where its value turns up through variables and returns."""
    pending = [use]
    for place in pending:
        yield place
        has_fuel = context.analysis.fuel.spend(place.module, place.node)
        later = onward_uses(context.analysis, place) if has_fuel else None
        if isinstance(holder := place.module.parent(place.node), ast.Tuple) and place is use:
            binding = (target := _own_target(use)) and binding_of(use.module, target)
            later = references(context.analysis, binding) if binding else [use.at(holder)]
        pending += [found for found in later or () if found not in pending]


def _own_target(use: Expr) -> ast.Name | None:
    """`b` for the `y` of `a, b = x, y`."""
    match use.module.statement(use.node):
        case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)) if len(targets) == len(values):
            return next(
                (
                    t
                    for t, v in zip(targets, values, strict=True)
                    if v is use.node and isinstance(t, ast.Name)
                ),
                None,
            )
    return None


def _is_indexed(place: Expr, to_write: bool) -> bool:
    match place.module.parent(place.node):
        case ast.Subscript(base, index, context) if base is place.node:
            return isinstance(context, ast.Store) if to_write else ast.unparse(index).lstrip("-").isdigit()
    return False


def _is_kept(context: Context, place: Expr) -> bool:
    match place.module.parent(place.node):
        case ast.Assign([ast.Attribute() | ast.Subscript()]) | ast.AnnAssign(ast.Attribute()):
            return True
    return _callee(context, place).endswith(".append")


def _callee(context: Context, argument: Expr) -> str:
    module, holder = argument.module, argument.module.parent(argument.node)
    call = module.parent(holder) if isinstance(holder, ast.keyword) else holder
    if not isinstance(call, ast.Call) or call.func is argument.node:
        return ""
    return context.analysis.name(argument.at(call.func)) or f".{ast.unparse(call.func)}"


def _kind(use: Expr) -> str:
    module, node = use.module, use.node
    parent = module.parent(node)
    if isinstance(parent, ast.Tuple | ast.List | ast.Set) and isinstance(module.parent(parent), ast.Compare):
        return "compared"
    match parent:
        case ast.Tuple() if _own_target(use):
            return "assigned"
        case ast.Expr():
            return "statement"
        case ast.withitem():
            return "with"
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef() if node in parent.decorator_list:
            return "decorator"
        case ast.ClassDef():
            return "subclassed"
        case ast.Call(function) if function is node:
            return "called"
        case ast.Assign(targets):
            return "unpacked" if isinstance(targets[0], ast.Tuple | ast.List) else "assigned"
        case ast.AnnAssign(value=value) if value is node:
            return "assigned"
        case ast.Subscript(base) if base is node:
            return "subscripted"
        case ast.Subscript(ctx=ast.Store()):
            return "key"
        case ast.Dict(keys) if node in keys:
            return "key"
        case ast.Compare():
            return "compared"
    chain = [node, *module.ancestors(node)]
    annotations = (getattr(holder, field, None) for holder in chain for field in ("annotation", "returns"))
    return "annotation" if any(annotation in chain for annotation in annotations) else ""
