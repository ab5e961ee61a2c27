"""Which definition a reference means, and whether a class can take an unplaced variant of its member."""

from __future__ import annotations

import ast

from jaxfix.codemods.analysis import objects
from jaxfix.codemods.analysis.classes import class_bindings, lineage
from jaxfix.codemods.analysis.core import Analysis
from jaxfix.codemods.analysis.receivers import subclasses
from jaxfix.codemods.analysis.references import binding_of
from jaxfix.codemods.analysis.scopes import Binding, scope_for
from jaxfix.codemods.analysis.values import (
    Call,
    Class,
    Expr,
    External,
    Function,
    Instance,
    Value,
    possibilities,
)
from jaxfix.codemods.checking.context import Context
from jaxfix.codemods.editing.fix import Declined

_OPERATORS = {ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.MatMult: "matmul"}


def definitions(context: Context, use: Expr, function: object) -> list[Binding]:
    """What a name, an attribute or a callable object stands for, past any imports."""
    analysis, node = context.analysis, use.node
    if value := instance_of(analysis, use):
        return class_bindings(analysis, value.cls, "__call__")
    found = analysis.bindings(use)
    while any(b.kind == "import" for b in found) and analysis.fuel.spend(use.module, node, 100):
        found = [
            b for old in found for b in (analysis.imported_bindings(old) if old.kind == "import" else [old])
        ]
    if not isinstance(node, ast.Attribute):
        return found
    if owner := instance_of(analysis, use.at(node.value)):
        found = found or class_bindings(analysis, owner.cls, node.attr)
        if objects.stores_to(analysis, owner.cls, node.attr):
            raise Declined("the function is stored on an object", reason="no-call-site")
    elif not found and isinstance(function, Function) and function.name == node.attr and "super" in use.text:
        found += filter(None, [binding_of(function.module, function.node)])
    return found


def is_member(binding: Binding) -> bool:
    return isinstance(binding.scope.node, ast.ClassDef)


def check_member(context: Context, uses: list[Expr], binding: Binding) -> None:
    """A variant is a member of one class only, which must allow it and be every receiver's class."""
    module, analysis = binding.module, context.analysis
    owner = module.enclosing(binding.node, ast.ClassDef)
    assert owner
    if any("compact" in ast.unparse(decorator) for decorator in getattr(binding.node, "decorator_list", ())):
        raise Declined("a Flax module may have only one compact method", reason="cannot-copy")
    if any(analysis.name(Expr(module, base)).startswith("haiku.") for base in owner.bases):
        raise Declined("Haiku names parameters after the method that makes them", reason="cannot-copy")
    if overriding := overriding_class(context, uses[0]):
        raise Declined(overriding, reason="overridden")
    for option in (option for use in uses for option in possibilities(_receiver(context, use)[0])):
        cls = option.cls if isinstance(option, Instance) else option
        family = lineage(analysis, cls) if isinstance(cls, Class) else []
        is_super = isinstance(option, Call) and option.name == "builtins.super"
        if not is_super and not any(relative.node is owner for relative in family):
            raise Declined(
                f"{uses[0].text} may also belong to an object of another class", reason="overridden"
            )


def _receiver(context: Context, use: Expr) -> tuple[Value, str]:
    """The object that a reference takes a member of, and the member's name."""
    if isinstance(use.node, ast.Attribute) and not instance_of(context.analysis, use):
        return kind_of(context.analysis, use.at(use.node.value)), use.node.attr
    return kind_of(context.analysis, use), "__call__"


def overriding_class(context: Context, use: Expr) -> str:
    """Says so if a reference may mean the method of a subclass."""
    receiver, name = _receiver(context, use)
    for option in possibilities(receiver):
        for heir in subclasses(context.analysis, option.cls) if isinstance(option, Instance) else ():
            if name in scope_for(heir.module, heir.node).table:
                return f"the subclass {heir.node.name} overrides {name}"
    return ""


def kind_of(analysis: Analysis, expr: Expr) -> Value:
    """The value, or something with the same methods."""
    return analysis.stand_in(analysis.value(expr))


def instance_of(analysis: Analysis, expr: Expr) -> Instance | None:
    """One of a value's possibilities, if they are all objects of one class."""
    first, *others = possibilities(kind_of(analysis, expr))
    if not isinstance(first, Instance):
        return None
    return first if all(isinstance(other, Instance) and other.cls == first.cls for other in others) else None


def operator_call(analysis: Analysis, expr: Expr) -> Call | None:
    """The call of the special method, if an operand is an object of one of the project's classes."""
    match expr.node:
        case ast.Subscript(owner, key, ast.Load()):
            ways = [("__getitem__", owner, key)]
        case ast.BinOp(left, operator, right) if word := _OPERATORS.get(type(operator)):
            ways = [(f"__{word}__", left, right), (f"__r{word}__", right, left)]
        case _:
            return None
    for name, receiver, other in ways:
        found = analysis.project.files_naming(f"def {name}") and instance_of(analysis, expr.at(receiver))
        if found and class_bindings(analysis, found.cls, name):
            return Call(analysis.attribute(found, name), (expr.at(other),), site=expr)
    return None


def property_call(analysis: Analysis, read: Expr) -> Call | None:
    """The call of the getter, if `owner.name` reads a property of one of the project's classes."""
    if not isinstance(read.node, ast.Attribute) or not isinstance(read.node.ctx, ast.Load):
        return None
    if owner := instance_of(analysis, read.at(read.node.value)):
        for binding in class_bindings(analysis, owner.cls, read.node.attr):
            match analysis.bound_value(binding, owner.cls.closure):
                case Call(External(name), (getter, *_)) if name in objects.PROPERTIES:
                    return Call(analysis.value(getter), (owner,), site=read)
    return None
