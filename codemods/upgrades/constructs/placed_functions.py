"""Turning a `with compute_on(...)` block, or a function's body, into a function that the new form can trace.

The new function takes no arguments. What it reads reaches it by closure or as a default, and so stays static.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator

import libcst as cst

from jaxfix.codemods.analysis.flow import evaluated, statements_of
from jaxfix.codemods.analysis.module import Module, first_line
from jaxfix.codemods.analysis.reaching import dominates, reaching, uses_of
from jaxfix.codemods.analysis.scopes import Binding, Loop, scope_of
from jaxfix.codemods.analysis.values import Expr
from jaxfix.codemods.checking.context import Context
from jaxfix.codemods.editing import slices
from jaxfix.codemods.editing.builder import FixBuilder, fresh_name
from jaxfix.codemods.editing.fix import Declined
from jaxfix.codemods.editing.transformers import FillTemplate, SliceTransformer, Unwrap, function_template
from jaxfix.codemods.upgrades.constructs import static_values

_UNMOVABLE = (ast.Yield, ast.YieldFrom, ast.Await, ast.Global, ast.Nonlocal, ast.Delete)
_HARMLESS_CALLS = ("jax.debug.", "builtins.print", "chex.assert")


def extract_block(
    context: Context, builder: FixBuilder, module: Module, block: ast.With, item: ast.withitem, placement: str
) -> None:
    body, scope = block.body, scope_of(module, block)
    is_bound = any(one.optional_vars for one in block.items)
    if is_bound or isinstance(scope.node, ast.ClassDef):
        raise Declined("the block binds a name with `as`, or is in a class body", "block-cannot-move")
    _require_movable(context, module, body)
    returns = any(isinstance(node, ast.Return) for node in evaluated(*body))
    if returns and not isinstance(body[-1], ast.Return):
        raise Declined("the block returns on some paths only", "block-cannot-move")
    written = _written(module, body)
    results = [] if returns else _results(context, module, block, written)
    if not returns and not results:
        raise Declined("nothing that the block computes is used", "result-unused")
    name = _name_for(module, block)
    call = f"return {name}()" if returns else f"{', '.join(results)} = {name}()"
    if others := [module.text(other.context_expr) for other in block.items if other is not item]:
        call = f"with {', '.join(others)}:\n    {call}"
    parameters = _defaults(_carried_in(module, body, written, results))
    template = f"{function_template(name, parameters, results, [placement])}\n{call}"
    builder.transform(module, [block], Unwrap(), FillTemplate(template))


class _SplitRound(SliceTransformer):
    """Close a `with` block before one of its statements, and reopen it after."""

    def __init__(self, index: int) -> None:
        self.index = index

    def transform(self, tree: cst.Module) -> cst.Module:
        block = cst.ensure_type(tree.body[0], cst.With)
        inside, bare = slices.module_of(block.body).body, block.with_changes(leading_lines=())
        before, after = (
            [bare.with_changes(body=slices.indented(slices.without_blank_start(part)))] if part else []
            for part in (inside[: self.index], inside[self.index + 1 :])
        )
        parts = [*before, inside[self.index], *after]
        first = slices.with_lines_above(parts[0], slices.lines_above(block))
        return tree.with_changes(body=[first, *parts[1:]])


def split_round(
    context: Context, builder: FixBuilder, module: Module, outer: ast.With, inner: ast.With
) -> bool:
    """Close a block before one nested in it and reopen it after, if only arrays would cross."""
    analysis, index = context.analysis, outer.body.index(inner)
    _require_movable(context, module, outer.body)
    is_plain = all(isinstance(s, ast.Assign | ast.AugAssign) for s in outer.body[:index])
    values = (analysis.bound_value(binding) for binding in _written(module, outer.body))
    if not is_plain or len(outer.items) > 1 or any(static_values.is_static(analysis, v) for v in values):
        return False
    builder.transform(module, [outer], _SplitRound(index))
    return True


def close_over_parameters(
    context: Context,
    builder: FixBuilder,
    module: Module,
    function: ast.FunctionDef,
    decorator: ast.expr,
    placement: str,
) -> None:
    body = statements_of(function)
    if not body:
        raise Declined("the function has no body", "block-cannot-move")
    _require_movable(context, module, body)
    if any(isinstance(node, ast.Name) and node.id == "super" for node in evaluated(*body)):
        raise Declined("super() does not work in an inner function", "block-cannot-move")
    kept, name = _carried_in(module, body, _written(module, body), []), fresh_name(module, "placed")
    inner = function_template(name, _defaults(kept), decorators=[placement])
    builder.transform(module, body, FillTemplate(f"{inner}\nreturn {name}()"))
    builder.remove_decorator(module, decorator)


def _name_for(module: Module, block: ast.With) -> str:
    """The blocks of one scope are rewritten in the same pass, and must not all choose the same name."""
    scope, names = scope_of(module, block), list[str]()
    for other in module.statements_with("with", ast.With):
        is_earlier = other.lineno <= block.lineno and scope_of(module, other) is scope
        if other is block or (is_earlier and "compute_on" in module.text(other.items[0].context_expr)):
            names.append(fresh_name(module, "placed" if scope.parent else "_placed", names))
    return names[-1]


def _defaults(names: list[str]) -> list[str]:
    return [f"{name}={name}" for name in names]


def _is_within(body: list[ast.stmt], node: ast.AST) -> bool:
    return first_line(body[0]) <= getattr(node, "lineno", 0) <= (body[-1].end_lineno or 0)


def _require_movable(context: Context, module: Module, body: list[ast.stmt]) -> None:
    analysis = context.analysis
    for node in evaluated(*body):
        where = f"line {getattr(node, 'lineno', 0)}"
        loop = (
            module.enclosing(node, ast.For, ast.While) if isinstance(node, ast.Break | ast.Continue) else None
        )
        if isinstance(node, _UNMOVABLE) or (loop and not _is_within(body, loop)):
            raise Declined(f"{where} cannot move into a function of its own", "block-cannot-move")
        if (
            isinstance(node, ast.Return)
            and node.value
            and static_values.is_static(analysis, Expr(module, node.value))
        ):
            raise Declined(f"{where} returns something other than arrays", "may-not-be-array")
        if (changed := _changed_object(context, module, node)) and not _is_made_within(module, body, changed):
            raise Declined(
                f"{where} has a side effect, through which a traced value would leak", "side-effect"
            )
    if call := static_values.concretized(analysis, module, body):
        raise Declined(
            f"the result of line {call.lineno} is used as a Python value, which tracing rules out",
            "needs-python-value",
        )


def _changed_object(context: Context, module: Module, node: ast.AST) -> ast.expr | None:
    match node:
        case ast.Attribute(owner, ctx=ast.Store()) | ast.Subscript(owner, ctx=ast.Store()):
            return owner
        case ast.Expr(ast.Call(func)) if not context.analysis.name(Expr(module, func)).startswith(
            _HARMLESS_CALLS
        ):
            return func.value if isinstance(func, ast.Attribute) else func
    return None


def _is_made_within(module: Module, body: list[ast.stmt], node: ast.expr) -> bool:
    found = reaching(module, node.id, node) if isinstance(node, ast.Name) else []
    is_new = (isinstance(b.value, ast.List | ast.Dict | ast.ListComp | ast.DictComp) for b in found)
    return bool(found) and all(is_new) and all(_is_within(body, binding.node) for binding in found)


def _written(module: Module, body: list[ast.stmt]) -> list[Binding]:
    scope = scope_of(module, body[0])
    stored = (n for n in evaluated(*body) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store))
    if any(scope_of(module, node) is scope and node.id not in scope.table for node in stored):
        raise Declined("it assigns a global or nonlocal variable", "side-effect")
    found = (binding for bindings in scope.table.values() for binding in bindings)
    return sorted((b for b in found if _is_within(body, b.node)), key=lambda b: module.start(b.node))


def _results(context: Context, module: Module, block: ast.With, written: list[Binding]) -> list[str]:
    """The variables that the block sets and that are read afterwards, or in the next turn of a loop."""
    analysis, names = context.analysis, []
    repeats = any(isinstance(node, Loop) for node in module.ancestors(block))
    for binding in written:
        later = [use for use in uses_of(binding) if not _is_within(block.body, use)]
        is_carried = repeats and any(_reads_from_outside(module, block.body, binding.name))
        if not (later or is_carried or binding.scope.parent is None):
            continue
        is_static = static_values.is_static(analysis, analysis.bound_value(binding))
        is_eager_too = binding.scope.parent is None
        is_tested = not is_eager_too and any(_is_a_size(context, Expr(module, use), binding) for use in later)
        if is_static or is_tested or binding.kind in ("def", "class", "import", "loop"):
            raise Declined(f"{binding.name} leaves the block, and may not be an array", "may-not-be-array")
        names.append(binding.name)
    return list(dict.fromkeys(names))


def _is_a_size(context: Context, use: Expr, binding: Binding) -> bool:
    """A result is an array. Plain arithmetic may have given a Python number that later code relies on."""
    is_arithmetic = not binding.value or not any(isinstance(n, ast.Call) for n in ast.walk(binding.value))
    return is_arithmetic and static_values.needs_a_python_value(context.analysis, use)


def _reads_from_outside(module: Module, body: list[ast.stmt], name: str) -> Iterator[ast.Name]:
    for node in module.occurrences(name):
        if isinstance(node, ast.Name) and _is_within(body, node):
            is_read = isinstance(node.ctx, ast.Load) or isinstance(module.parent(node), ast.AugAssign)
            if is_read and any(
                not _is_within(body, b.node) and b.scope is scope_of(module, body[0])
                for b in reaching(module, name, node)
            ):
                yield node


def _carried_in(
    module: Module, body: list[ast.stmt], written: list[Binding], results: list[str]
) -> list[str]:
    """The variables that the new function sets, but whose earlier value it may also need."""
    kept = []
    for name in dict.fromkeys(binding.name for binding in written):
        is_certain = any(b.name == name and (b.statement in body or dominates(b, body[-1])) for b in written)
        earlier = [b for b in reaching(module, name, body[0]) if not _is_within(body, b.node)]
        is_bound = any(dominates(binding, body[0]) for binding in earlier)
        is_read = any(_reads_from_outside(module, body, name))
        if is_read or (name in results and not is_certain and is_bound):
            kept.append(name)
    return kept
