"""Attributes of the project's own classes and their instances."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import TYPE_CHECKING

from jaxfix.codemods.analysis.flow import body_of, calls_in
from jaxfix.codemods.analysis.module import Module, last_word
from jaxfix.codemods.analysis.reaching import final_bindings
from jaxfix.codemods.analysis.scopes import Binding, function_of, parameters_of, scope_for
from jaxfix.codemods.analysis.values import (
    Attribute,
    Call,
    Class,
    Const,
    Expr,
    Frame,
    Function,
    Instance,
    Partial,
    Unknown,
    Value,
    one_of,
)

if TYPE_CHECKING:
    from jaxfix.codemods.analysis.core import Analysis

_PROPERTIES = ("builtins.property", "functools.cached_property")


def lineage(analysis: Analysis, cls: Class) -> list[Class]:
    """A class and its bases in the project, nearest first."""
    found = [cls]
    for current in found:
        bases = (analysis.value(Expr(current.module, base, current.closure)) for base in current.node.bases)
        found += [base for base in bases if isinstance(base, Class) and base not in found]
    return found


def class_bindings(analysis: Analysis, cls: Class, name: str, skip: int = 0) -> list[Binding]:
    for current in lineage(analysis, cls)[skip:]:
        if found := final_bindings(scope_for(current.module, current.node), name):
            return found
    return []


def receiver_of(parameter: Binding) -> Value | None:
    """What the first parameter of a method holds when its caller is not known."""
    module, method = parameter.module, parameter.statement
    owner = module.parent(method)
    if not isinstance(owner, ast.ClassDef) or not isinstance(method, ast.FunctionDef | ast.AsyncFunctionDef):
        return None
    decorators = {last_word(decorator) for decorator in method.decorator_list}
    if parameter.node is not next(iter(method.args.posonlyargs + method.args.args), None):
        return None
    if "staticmethod" in decorators:
        return None
    return Class(module, owner) if "classmethod" in decorators else Instance(Class(module, owner))


def member(analysis: Analysis, owner: Class | Instance, name: str, skip: int = 0) -> Value:
    """`owner.name`. `skip` passes over the nearest classes, as `super()` does."""
    cls = owner.cls if isinstance(owner, Instance) else owner
    bindings = class_bindings(analysis, cls, name, skip)
    declared = [_bind(analysis, owner, binding) for binding in bindings]
    if isinstance(owner, Class):
        return one_of(declared) if declared else Attribute(owner, name)
    if bindings and isinstance(bindings[0].statement, ast.AnnAssign) and _takes_fields(analysis, cls):
        declared = [_field(analysis, owner, name, one_of(declared))]
    stored = [_stored_value(analysis, owner, target) for target in stores_to(analysis, cls, name)]
    if stored and all(binding.kind == "other" for binding in bindings) and not _takes_fields(analysis, cls):
        declared = []  # a bare annotation binds nothing
    return one_of(declared + stored) if declared or stored else Attribute(owner, name)


def stores_to(analysis: Analysis, cls: Class, name: str) -> list[Expr]:
    """Each `self.name` that the methods of a class and of its bases assign to."""
    return [
        Expr(current.module, node)
        for current in lineage(analysis, cls)
        for node in current.module.occurrences_in(current.node, name)
        if isinstance(node, ast.Attribute) and _is_store_on_self(current.module, node, current.node)
    ]


def _is_store_on_self(module: Module, node: ast.Attribute, cls: ast.ClassDef) -> bool:
    if isinstance(node.ctx, ast.Load) or not isinstance(node.value, ast.Name):
        return False
    method = next((above for above in module.ancestors(node) if module.parent(above) is cls), None)
    return isinstance(method, ast.FunctionDef) and [p.arg for p in parameters_of(method)[:1]] == [
        node.value.id
    ]


def _stored_value(analysis: Analysis, owner: Instance, target: Expr) -> Value:
    module, statement = target.module, target.module.parent(target.node)
    method, path = function_of(module, target.node), []
    if isinstance(statement, ast.Tuple) and not any(isinstance(item, ast.Starred) for item in statement.elts):
        path, statement = [statement.elts.index(target.node)], module.parent(statement)
    if not isinstance(statement, ast.Assign | ast.AnnAssign) or not statement.value or method is None:
        return Unknown(target)
    function = Function(module, method)
    frame = None
    if owner.call:
        made = next(
            (frame for frame in _constructions(analysis, owner) if frame.function.node is method), None
        )
        frame = made or analysis.frame(function, Call(function, (owner,), open=True))
    value = analysis.value(Expr(module, statement.value, frame))
    return analysis.item(value, Const(path[0])) if path else value


def _constructions(analysis: Analysis, owner: Instance) -> Iterator[Frame]:
    """The call of its `__init__`, and those that lead on from there by `super().__init__(...)`."""
    found, made = class_bindings(analysis, owner.cls, "__init__"), owner.call
    if not made or len(found) != 1 or not isinstance(found[0].node, ast.FunctionDef):
        return
    call = Call(
        Function(found[0].module, found[0].node), (owner, *made.args), made.keywords, made.site, made.open
    )
    for _ in lineage(analysis, owner.cls):
        if not isinstance(function := call.func, Function):
            return
        yield (frame := analysis.frame(function, call))
        onward = [node for node in calls_in(*body_of(function.node)) if last_word(node.func) == "__init__"]
        if len(onward) != 1:
            return
        call = analysis.call(Expr(function.module, onward[0], frame))


def _bind(analysis: Analysis, owner: Class | Instance, binding: Binding) -> Value:
    cls = owner.cls if isinstance(owner, Instance) else owner
    value = analysis.bound_value(binding, cls.closure)
    if isinstance(value, Call) and value.args:
        if value.name == "builtins.staticmethod":
            return analysis.value(value.args[0])
        if value.name == "builtins.classmethod":
            return Partial(Call(analysis.value(value.args[0]), (cls,)))
        if value.name in _PROPERTIES and isinstance(owner, Instance):
            return analysis.result(Call(analysis.value(value.args[0]), (owner,)))
    is_method = binding.kind == "def" or isinstance(value, Function)
    return Partial(Call(value, (owner,))) if is_method and isinstance(owner, Instance) else value


def _takes_fields(analysis: Analysis, cls: Class) -> bool:
    """Dataclasses, named tuples and Flax modules: annotated attributes are the constructor's parameters."""
    is_generated = any(c.node.decorator_list or c.node.bases for c in lineage(analysis, cls))
    return is_generated and not class_bindings(analysis, cls, "__init__")


def _field(analysis: Analysis, owner: Instance, name: str, default: Value) -> Value:
    if (
        isinstance(default, Call)
        and default.name.endswith(".field")
        and "default_factory" in default.keywords
    ):
        made = analysis.result(Call(analysis.value(default.keywords["default_factory"]), site=default.site))
        default = made if isinstance(made, Instance) else default  # a list or a dict is there to be filled
    if owner.call is None or owner.call.open:
        return one_of([default, Attribute(owner, name)])
    fields = [
        statement.target.id
        for current in reversed(lineage(analysis, owner.cls))
        for statement in current.node.body
        if isinstance(statement, ast.AnnAssign) and isinstance(statement.target, ast.Name)
    ]
    given = owner.call.argument(list(dict.fromkeys(fields)).index(name) if name in fields else None, name)
    return default if given is None else analysis.value(given)
