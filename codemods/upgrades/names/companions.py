"""Successors that treat some values differently: mending the uses in which the source shows such a value."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from jaxfix.codemods.analysis.core import Analysis
from jaxfix.codemods.analysis.module import last_word
from jaxfix.codemods.analysis.reaching import uses_of
from jaxfix.codemods.analysis.references import callers
from jaxfix.codemods.analysis.scopes import Binding, FunctionNode, scope_for
from jaxfix.codemods.analysis.values import Call, Const, Entries, Expr, Function, Items, Lazy, OneOf, Unknown
from jaxfix.codemods.checking.context import Context
from jaxfix.codemods.editing.builder import FixBuilder
from jaxfix.codemods.editing.fix import Declined
from jaxfix.codemods.upgrades.constructs import arguments
from jaxfix.codemods.upgrades.constructs.tracing import traced_through

_NONE_IS_NO_PREFIX, _SPEC_IS_NO_TUPLE = (0, 4, 34), (0, 6, 1)
_DEEPEST = 4


def _skip_nones(context: Context, builder: FixBuilder, use: Expr) -> list[str]:
    """None in the first tree used to match anything in the others, and gave None."""
    module, call = use.module, arguments.call_of(use)
    if call is None or len(call.args) < 3 or call.keywords or context.settings.target < _NONE_IS_NO_PREFIX:
        return []
    function, first, other = call.args[:3]
    if not _has_lone_none(context.analysis, use.at(first), use.at(other), _DEEPEST):
        return []
    if isinstance(function, ast.Lambda) and function.args.args:
        builder.insert(
            module, module.start(function.body), f"None if {function.args.args[0].arg} is None else "
        )
    elif arguments.is_plain_reference(function) and module.text(function).partition(".")[0] not in (
        "x",
        "rest",
    ):
        builder.replace(
            module, function, f"lambda x, *rest: None if x is None else {module.text(function)}(x, *rest)"
        )
    else:
        return ["The first tree holds None here: pass is_leaf=lambda x: x is None, and return None for it."]
    builder.edit_arguments(module, call, append=["is_leaf=lambda x: x is None"])
    return []


def _has_lone_none(analysis: Analysis, first: Lazy, other: Lazy, depth: int) -> bool:
    """Whether a tree evidently holds None in a place where another evidently does not."""
    match (analysis.value(first), analysis.value(other)) if depth else None:
        case Const(None), counterpart:
            return counterpart != Const(None)
        case OneOf(options), _:
            # A tree that may be None as a whole is an optional argument, which the code has tested for.
            trees = (option for option in options if depth < _DEEPEST or option != Const(None))
            return any(_has_lone_none(analysis, option, other, depth - 1) for option in trees)
        case (Items() | Entries()) as tree, counterpart:
            keyed = enumerate(tree.items) if isinstance(tree, Items) else tree.pairs
            pairs = ((item, analysis.item(counterpart, Const(key))) for key, item in keyed)
            return any(_has_lone_none(analysis, *pair, depth - 1) for pair in pairs)
        case Call(_, (mapper, *_)) as call, _ if call.name.endswith(("tree_map", "tree.map")):
            function = analysis.value(mapper)
            leaves = analysis.result(Call(function, open=True)) if isinstance(function, Function) else None
            return isinstance(leaves, OneOf) and Const(None) in leaves.values
        case Unknown(parameter=Binding() as parameter), _ if depth == _DEEPEST:
            given = (
                value for value in _arguments_for(analysis, parameter) if analysis.value(value) != Const(None)
            )
            return any(_has_lone_none(analysis, value, Unknown(), depth - 1) for value in given)
    return False


def _arguments_for(analysis: Analysis, parameter: Binding) -> Iterator[Lazy]:
    if isinstance(parameter.statement, FunctionNode):
        for call in callers(analysis, parameter.module, parameter.statement).invocations:
            yield call.frame.arguments.get(parameter.name, Unknown())


def _compare_as_tuples(context: Context, builder: FixBuilder, use: Expr) -> list[str]:
    """A PartitionSpec was a tuple. Now it equals none, and nothing warns of that."""
    doubts = []
    for spec in _specs(context.analysis, use) if context.settings.target >= _SPEC_IS_NO_TUPLE else ():
        match spec.module.parent(spec.node):
            case ast.Compare(left, [ast.Eq() | ast.NotEq()], [right]):
                other = context.analysis.value(spec.at(right if left is spec.node else left))
                if isinstance(other, Items) and other.kind == "tuple":
                    start, end = spec.module.span(spec.node)
                    builder.insert(spec.module, start, "tuple(")
                    builder.insert(spec.module, end, ")")
            case ast.Call(function, [_, kind]) if (last_word(function), last_word(kind)) == (
                "isinstance",
                "tuple",
            ):
                doubts.append(f"{context.where(spec.module, spec.node)} tests whether it is a tuple.")
    return doubts


def _specs(analysis: Analysis, use: Expr) -> list[Expr]:
    """The expressions that this use of the class shows to be specs."""
    module, parent = use.module, use.module.parent(use.node)
    if call := arguments.call_of(use):
        users = arguments.assigned_uses(analysis, use.at(call)) or []
        return [use.at(call), *(user for user in users if analysis.definition(user).node is call)]
    function = module.enclosing(use.node, ast.FunctionDef)
    if isinstance(parent, ast.arg) and function:
        match scope_for(module, function).table[parent.arg]:
            case [only] if not any(map(arguments.is_none, function.args.defaults)):
                return [use.at(node) for node in uses_of(only)]
    return []


def _refuse_under_transforms(context: Context, builder: FixBuilder, use: Expr) -> list[str]:
    if transform := traced_through(context, use.module, use.node):
        raise Declined(
            f"it raises under {transform}; use jax.sharding.use_abstract_mesh(mesh.abstract_mesh) here"
        )
    return []


MENDS = {
    "jax.set_mesh": _refuse_under_transforms,
    "jax.tree_util.tree_map": _skip_nones,
    "jax.sharding.PartitionSpec": _compare_as_tuples,
}
