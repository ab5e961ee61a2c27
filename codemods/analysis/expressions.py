"""Python's expressions and bindings, one step at a time."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from typing import TYPE_CHECKING

from jaxfix.codemods.analysis import folding, imports, loops, names, objects
from jaxfix.codemods.analysis.changes import part_after_changes
from jaxfix.codemods.analysis.classes import receiver_of
from jaxfix.codemods.analysis.frames import frame_for, outside_passes
from jaxfix.codemods.analysis.scopes import Binding, Comprehension, bound_at
from jaxfix.codemods.analysis.stores import value_at
from jaxfix.codemods.analysis.values import (
    Call,
    Class,
    Const,
    Entries,
    Expr,
    External,
    Frame,
    Function,
    Instance,
    Items,
    OneOf,
    Pass,
    Unknown,
    Value,
    one_of,
)

if TYPE_CHECKING:
    from jaxfix.codemods.analysis.core import Analysis


def evaluate(analysis: Analysis, expr: Expr) -> Value:
    def part(node: ast.expr) -> Value:
        return analysis.value(expr.at(node))

    match expr.node:
        case ast.Name(name):
            if found := analysis.bindings(expr):
                return _either(analysis, (_variable(analysis, binding, expr) for binding in found))
            dotted = names.unbound_name(analysis.project, expr.module, name)
            return External(dotted) if dotted else Unknown(expr)
        case ast.Attribute(base, name):
            owner = part(base)
            if isinstance(owner, Instance) and objects.stores_itself(analysis, owner, expr):
                value = objects.member(analysis, owner.unchanged, name, read=expr)
                return one_of([value, part_after_changes(analysis, owner, name, value)])
            return analysis.attribute(owner, name)
        case ast.Constant(constant):
            return Const(constant)
        case ast.Call():
            return analysis.result(analysis.call(expr))
        case ast.Lambda() as node:
            return Function(expr.module, node, expr.frame)
        case ast.Tuple(items) | ast.List(items) | ast.Set(items):
            return loops.spread(analysis, expr, items, type(expr.node).__name__.lower())
        case ast.Dict(keys, values):
            return folding.united([_entry(analysis, expr, *pair) for pair in zip(keys, values, strict=True)])
        case ast.Subscript(base, ast.Slice(lower, upper, step)):
            bounds = [analysis.constant(expr.at(end), "?") if end else None for end in (lower, upper, step)]
            is_known = all(isinstance(bound, int | None) for bound in bounds)
            return folding.sliced(part(base), slice(*bounds)) if is_known else Unknown(expr)
        case ast.Subscript(base, key):
            return analysis.item(part(base), part(key))
        case ast.BinOp(left, operator, right) | ast.Compare(left, [operator], [right]):
            return folding.operate(type(operator), [part(left), part(right)], analysis.value)
        case ast.UnaryOp(unary, operand):
            return folding.operate(type(unary), [part(operand)], analysis.value)
        case ast.IfExp(test, body, orelse):
            holds = folding.truth(part(test))
            return one_of([part(body), part(orelse)]) if holds is None else part(body if holds else orelse)
        case ast.BoolOp(boolean, operands):
            return _either(analysis, folding.short_circuit(isinstance(boolean, ast.Or), map(part, operands)))
        case ast.NamedExpr(_, value):
            return part(value)
        case ast.JoinedStr(pieces):
            texts = [analysis.constant(expr.at(_formatted(piece))) for piece in pieces]
            return folding.joined(texts) or Unknown(expr)
        case node if isinstance(node, Comprehension):
            return loops.comprehension(analysis, expr, node)
    return Unknown(expr)


def _either(analysis: Analysis, options: Iterable[Value]) -> Value:
    value = one_of(options)
    if isinstance(value, OneOf):
        return analysis.models.ask(lambda model: model.behind_shim(value.values)) or value
    return value


def _variable(analysis: Analysis, binding: Binding, read: Expr) -> Value:
    frame = frame_for(binding, read.frame)
    if (
        isinstance(frame, Pass)
        and binding.module is read.module
        and bound_at(binding) > read.module.start(read.node)
    ):
        frame = outside_passes(frame)  # an earlier pass made it
    if binding.kind == "parameter" and receiver_of(binding):
        return analysis.bound_value(binding, frame)  # `objects` knows what its methods store
    value = value_at(analysis, binding, frame, read if binding.module is read.module else None)
    return imports.with_settings(analysis, binding, value)


def _entry(analysis: Analysis, expr: Expr, key: ast.expr | None, item: ast.expr) -> Entries:
    value = analysis.value(expr.at(key or item))
    if key is None:
        return value if isinstance(value, Entries) else Entries({}, open=True)
    filed = folding.key_of(value, analysis.value)
    return Entries({filed: expr.at(item)}, open=not folding.is_known_key(filed))


def _formatted(piece: ast.expr) -> ast.expr:
    is_plain = isinstance(piece, ast.FormattedValue) and piece.conversion == -1 and not piece.format_spec
    return piece.value if is_plain and isinstance(piece, ast.FormattedValue) else piece


def bound_value(analysis: Analysis, binding: Binding, frame: Frame | None) -> Value:
    module, node, statement = binding.module, binding.node, binding.statement
    if binding.kind == "import":
        return imports.imported_value(analysis, binding)
    if name := _modelled_name(analysis, binding):
        return External(name)
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
        value: Value = Function(module, node, frame)
        for decorator in reversed(node.decorator_list):
            site = Expr(module, decorator, frame)
            value = analysis.result(Call(analysis.value(site), (value,), site=site))
        return value
    if isinstance(node, ast.ClassDef):
        return Class(module, node, frame)
    if binding.kind == "parameter":
        if frame and frame.function.node is statement and binding.name in frame.arguments:
            return analysis.value(frame.arguments[binding.name])
        return receiver_of(binding) or Unknown(parameter=binding)
    if not isinstance(node, ast.Name) or binding.kind == "other" or binding.value is None:
        return Unknown(Expr(module, node, frame) if isinstance(node, ast.Name) else None)
    value = _assigned(analysis, binding, Expr(module, binding.value, frame)) or Unknown(
        Expr(module, node, frame)
    )
    for index in binding.path:
        unpacked = loops.as_items(analysis, value)
        value = analysis.item(value if unpacked.open else unpacked, Const(index))
    return value


def _modelled_name(analysis: Analysis, binding: Binding) -> str:
    """In a library's own source, its plumbing is better known from the model than from reading it."""
    path = binding.module.path
    for name in () if binding.scope.parent else analysis.models.plumbing.get(binding.name, ()):
        package = analysis.project.locate(name.rpartition(".")[0], path)
        if package and path.startswith(package.removesuffix("__init__.py")):
            return name
    return ""


def _assigned(analysis: Analysis, binding: Binding, source: Expr) -> Value | None:
    if binding.kind == "loop":
        frame = source.frame
        while isinstance(frame, Pass):
            if frame.iterable is source.node:
                return analysis.value(frame.element)
            frame = frame.outer
        return analysis.element(analysis.value(source))
    if binding.kind == "with":
        return _entered(analysis, analysis.value(source))
    if isinstance(statement := binding.statement, ast.AugAssign):
        if any(isinstance(node, ast.For | ast.While) for node in binding.module.ancestors(statement)):
            return None
        operands = [analysis.value(source.at(statement.target)), analysis.value(source)]
        folded = folding.operate(type(statement.op), operands, analysis.value)
        return folded if isinstance(folded, Const | Items | Entries) else None
    return analysis.value(source)


def _entered(analysis: Analysis, manager: Value) -> Value | None:
    """What `with manager as target` binds."""
    match manager:
        case Call(Call(External("contextlib.contextmanager"), (generator,))):
            made = Call(analysis.value(generator), manager.args, manager.keywords, manager.site, manager.open)
            return analysis.element(analysis.result(made))
    entering = Call(analysis.attribute(manager, "__enter__"))
    value = analysis.result(entering)
    return None if value == entering else value
