"""The expression that gives an object's attribute its value."""

from __future__ import annotations

import ast

from jaxfix.codemods.analysis import objects, records
from jaxfix.codemods.analysis.classes import class_bindings
from jaxfix.codemods.analysis.core import Analysis
from jaxfix.codemods.analysis.module import last_word
from jaxfix.codemods.analysis.routes import Read, Source
from jaxfix.codemods.analysis.scopes import function_of
from jaxfix.codemods.analysis.values import Call, Class, Const, Expr, Function, Instance, Lazy, Value


def field_source(analysis: Analysis, owner: Value, name: str, route: tuple[Read, ...]) -> Source | None:
    """The last store to it, else a constructor's, else the argument or the default of its field."""
    stores = [change for change in owner.changes if change.path in ((name,), (Const(name),))]
    found: Lazy | None = None
    if stores:
        found = stores[-1].value if stores[-1].action == "=" else None
    elif isinstance(owner, Call):
        found = records.field_of(analysis, owner, name)
    elif isinstance(owner, Instance):
        found = _stored(analysis, owner, name) or records.given_field(analysis, owner, name)
    if found or stores or not isinstance(owner, Class | Instance):
        return Source(found, route) if isinstance(found, Expr) else None
    cls = owner.cls if isinstance(owner, Instance) else owner
    declared = class_bindings(analysis, cls, name)
    default = declared[0].value if len(declared) == 1 else None
    if isinstance(default, ast.Call) and last_word(default.func).lower() == "field":
        options = {each.arg: each.value for each in default.keywords}
        factory = options.get("default_factory")
        default = factory.body if isinstance(factory, ast.Lambda) else options.get("default")
    return (
        Source(Expr(declared[0].module, default, cls.closure), route, declared[0].path) if default else None
    )


def getter_of(analysis: Analysis, owner: Value, name: str) -> Function | None:
    """The function behind a property."""
    declared = class_bindings(analysis, owner.cls, name) if isinstance(owner, Instance) else []
    value = analysis.bound_value(declared[0]) if len(declared) == 1 and declared[0].kind == "def" else None
    is_property = isinstance(value, Call) and value.name in objects.PROPERTIES and value.args
    function = analysis.value(value.args[0]) if isinstance(value, Call) and is_property else None
    return function if isinstance(function, Function) else None


def _stored(analysis: Analysis, owner: Instance, name: str) -> Expr | None:
    """The value of the last `self.name = value` that a constructor runs."""
    frames = {
        c.method: c.frame
        for each in objects.CONSTRUCTORS
        for c in objects.constructors(analysis, owner, each)
    }
    for module, target, _ in reversed(objects.stores_to(analysis, owner.cls, name)):
        method, statement = function_of(module, target), module.statement(target)
        value = getattr(statement, "value", None)
        if (
            isinstance(method, ast.FunctionDef)
            and method in frames
            and analysis.is_taken(module, target, frames[method])
        ):
            if isinstance(whole := module.parent(target), ast.Tuple):
                value = dict(zip(whole.elts, getattr(value, "elts", ()), strict=False)).get(target)
            return (
                Expr(module, value, frames[method])
                if value and not isinstance(statement, ast.AugAssign)
                else None
            )
    return None
