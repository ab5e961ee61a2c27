"""The text of an unplaced twin: a function's split-off body, or a copy that belongs to the region."""

from __future__ import annotations

import ast

from jaxfix.codemods.analysis.calls import layer_of
from jaxfix.codemods.analysis.core import Analysis
from jaxfix.codemods.analysis.flow import body_of, calls_in, evaluated, returns_of
from jaxfix.codemods.analysis.module import Module, last_word
from jaxfix.codemods.analysis.reaching import uses_of
from jaxfix.codemods.analysis.scopes import Binding
from jaxfix.codemods.analysis.values import Call, Expr, External, Function, Partial, Value
from jaxfix.codemods.editing.fix import Declined
from jaxfix.codemods.rules.nested_compute_on.arrays import defaulted
from jaxfix.codemods.rules.nested_compute_on.dead_code import is_effect
from jaxfix.codemods.rules.nested_compute_on.drafts import (
    Draft,
    attached_start,
    call_line,
    contains,
    decorator_lines,
    ended,
    gap,
    leading_start,
    missing_gap,
    name_span,
    shifted,
    trimmed,
)
from jaxfix.codemods.rules.nested_compute_on.placements import (
    Decoration,
    decorations,
    forwarded_arguments,
    statements_of,
)

_MOST_CALLS = 60
_BUILDERS = (
    *("jax.", "functools.partial", "functools.wraps", "builtins.staticmethod", "builtins.classmethod"),
    "builtins.property",
    *("equinox.filter_", "flax.", "chex.", "jaxtyping.", "typeguard.", "beartype.", "typing."),
)


def _handing_on(module: Module, function: ast.FunctionDef) -> tuple[str, list[str]]:
    """What comes before the name of a sibling that a function calls, and the arguments for it."""
    arguments = forwarded_arguments(function)
    is_method = isinstance(module.parent(function), ast.ClassDef) and arguments
    return (f"{arguments[0]}.", arguments[1:]) if is_method else ("", arguments)


def forwarded_to(module: Module, function: ast.FunctionDef) -> str | None:
    """The sibling that is a function's whole body, as an earlier split leaves it."""
    receiver, arguments = _handing_on(module, function)
    match statements_of(function):
        case [ast.Return(ast.Call() as call)]:
            siblings = (
                s
                for s in module.block_of(function)
                if isinstance(s, ast.FunctionDef) and s.name == last_word(call.func) and s is not function
            )
            for sibling in siblings:
                is_called = ast.unparse(call) == f"{receiver}{sibling.name}({', '.join(arguments)})"
                if is_called and ast.dump(sibling.args) == ast.dump(function.args):
                    return sibling.name
    return None


def can_split(analysis: Analysis, module: Module, node: ast.FunctionDef, layers: list[Decoration]) -> bool:
    """Whether the placed name can hand its arguments on, and the region can do without what is above it."""
    index, placement = next((i, layer.placement) for i, layer in enumerate(layers) if layer.placement)
    statements = statements_of(node)
    above = [analysis.name(Expr(module, layer.decorator)) for layer in layers[index + 1 :]]
    beneath = [layer_of(analysis, layer.beneath) for layer in layers[1 : index + 1]]
    return (
        above in ([], ["jax.jit"] * placement.is_new)
        and all(layer and layer.name.startswith("jax.") and "custom" not in layer.name for layer in beneath)
        and not (beneath and (defaulted(node) or node.args.kwonlyargs))
        and bool(statements)
        and module.owns_its_lines(statements[0])
        and returns_of(node) is not None
    )


def _prune_decorators(draft: Draft, module: Module, function: ast.FunctionDef) -> None:
    """A copy must not take its original's place in a registry."""
    analysis = draft.context.analysis
    for layer in decorations(draft.context, module, function, None):
        marker = Expr(module, layer.decorator)
        if layer.is_identity:
            draft.replace(module, decorator_lines(module, layer.decorator), "")
        elif not layer.placement and not (
            _only_builds(analysis, analysis.value(marker)) and is_repeatable(analysis, marker)
        ):
            raise Declined(f"a copy of {function.name} would run the decorator {marker.text} again")


def is_repeatable(analysis: Analysis, value: Expr) -> bool:
    """Whether evaluating an expression a second time only builds functions again."""
    return all(_only_builds(analysis, analysis.call(value.at(call)).func) for call in calls_in(value.node))


def _only_builds(analysis: Analysis, callee: Value) -> bool:
    pending = [callee]
    for func in pending:
        if isinstance(func, Partial | Call):
            pending.append(func.call.func if isinstance(func, Partial) else func.func)
        elif isinstance(func, Function) and len(pending) < _MOST_CALLS:
            nodes = list(evaluated(*body_of(func.node)))
            if any(is_effect(analysis, func.module, node) for node in nodes):
                return False
            pending += [analysis.call(Expr(func.module, n)).func for n in nodes if isinstance(n, ast.Call)]
        elif not (isinstance(func, External) and func.name.startswith(_BUILDERS)):
            return False
    return True


def split_function(
    draft: Draft, module: Module, function: ast.FunctionDef, placing: ast.expr, name: str
) -> None:
    """Move the body and the decorators beneath `placing` to a new function above, and call that."""
    statements, indent = statements_of(function), module.indentation(function)
    start, end = attached_start(module, function), module.lines_span(function)[1]
    beneath, signature = decorator_lines(module, placing)[1], module.line_starts[function.lineno - 1]
    first, rest = leading_start(module, function.body[0]), leading_start(module, statements[0])
    name_start, name_end = name_span(module, function)

    def part(first: int, last: int) -> str:
        return module.code[first:last].decode()

    body = part(beneath, name_start) + name + part(name_end, first) + ended(trimmed(part(rest, end)))
    receiver, arguments = _handing_on(module, function)
    call = call_line(module.indentation(statements[0]), f"return {receiver}{name}", arguments)
    draft.replace(
        module, (start, end), body + gap(indent) + part(start, beneath) + part(signature, rest) + call
    )


def split_assignment(
    draft: Draft, module: Module, statement: ast.stmt, function: ast.expr, name: str
) -> None:
    """Give the function in `g = compute_on(function, ...)` a name of its own."""
    indent = module.indentation(statement)
    if isinstance(function, ast.Lambda) and name.isidentifier():
        header = f"{indent}def {name}({ast.unparse(function.args)}):\n"
        value = module.text(function.body)
        value = f"({value})" if "\n" in value and not isinstance(function.body, ast.Call) else value
        body = f"{header}{indent}{module.indent_unit}return {value}\n{gap(indent)}"
        body = missing_gap(module, statement) + body
    else:
        body = f"{indent}{name} = {module.text(function)}\n"
    draft.replace(module, module.span(function), name)
    draft.change(module, (attached_start(module, statement), _own_lines(module, statement)[1]), body.__add__)


def copy_binding(draft: Draft, binding: Binding, statements: list[ast.stmt], name: str) -> None:
    """Copy a definition, and the statements that register its derivative rules, under a new name."""
    module, node = binding.module, binding.node
    end = name_span(module, node)[1] if isinstance(node, ast.FunctionDef) else module.span(node)[1]
    draft.replace(module, (end - len(binding.name.encode()), end), name)
    if isinstance(node, ast.FunctionDef):
        _prune_decorators(draft, module, node)
    for rule in statements[1:]:
        for read in uses_of(binding):
            if contains(module, rule, read) and isinstance(module.parent(read), ast.Attribute):
                draft.replace(module, module.span(read), name)
        if isinstance(rule, ast.FunctionDef):
            draft.replace(module, name_span(module, rule), draft.name(module, f"{name}_rule"))
    for statement in statements:
        _add_copy(draft, module, statement, before=binding.kind == "assign")


def _add_copy(draft: Draft, module: Module, statement: ast.stmt, *, before: bool) -> None:
    """Leave a statement as it was, and put what the draft makes of it beside it."""
    span = _own_lines(module, statement)
    original = module.code[span[0] : span[1]].decode()
    between = gap(module.indentation(statement)) if isinstance(statement, ast.FunctionDef) else ""
    draft.change(
        module, span, lambda copy: ended(copy) + original if before else ended(original) + between + copy
    )


def unwrap_block(draft: Draft, module: Module, block: ast.With, manager: ast.expr) -> None:
    """Take one item out of a `with`, and the statement itself if that was all it had."""
    index = [item.context_expr for item in block.items].index(manager)
    if block.items[index].optional_vars:
        raise Declined("the inner block is bound to a name")
    if len(block.items) > 1:
        spans = [
            (module.start(i.context_expr), module.span(i.optional_vars or i.context_expr)[1])
            for i in block.items
        ]
        draft.replace(
            module, (spans[index - 1][1], spans[index][1]) if index else (spans[0][0], spans[1][0]), ""
        )
    elif not module.owns_its_lines(block.body[0]):
        draft.replace(module, (module.start(block), module.start(block.body[0])), "")
    else:
        outer, inner = module.indentation(block), module.indentation(block.body[0])
        start, first = module.lines_span(block)[0], leading_start(module, block.body[0])
        _, mark, comment = module.code[module.span(manager)[1] : first].decode().partition("#")
        draft.replace(module, (start, first), inner + mark + comment if mark else "")
        draft.change(module, module.lines_span(block), lambda text: shifted(text, inner, outer))


def _own_lines(module: Module, statement: ast.stmt) -> tuple[int, int]:
    if not module.owns_its_lines(statement):
        raise Declined("a statement shares its line with another")
    return module.lines_span(statement)
