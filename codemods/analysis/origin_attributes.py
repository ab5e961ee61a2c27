"""The one expression that gives an object's attribute its value."""

from __future__ import annotations

import ast

from jaxfix.codemods.analysis import objects
from jaxfix.codemods.analysis.core import Analysis
from jaxfix.codemods.analysis.module import Module, last_word
from jaxfix.codemods.analysis.origin_records import field_names, remade
from jaxfix.codemods.analysis.scopes import function_of
from jaxfix.codemods.analysis.values import Call, Class, Expr, Frame, Function, Instance, Value

CONSTRUCTORS = ("__init__", "__post_init__", "setup")

Written = tuple[Expr, tuple[int, ...]]  # with the indices that unpacking takes from it


def owner_of(analysis: Analysis, base: Expr) -> Value:
    """What stands before the dot. `type(self)` is a class too."""
    match base.node:
        case ast.Call(ast.Name("type"), [inner]) | ast.Attribute(inner, "__class__"):
            if isinstance(instance := analysis.value(base.at(inner)), Instance):
                return instance.cls
    return remade(analysis, analysis.value(base))


def source_of(analysis: Analysis, owner: Class | Instance, name: str) -> Written | None:
    cls = owner.cls if isinstance(owner, Instance) else owner
    if stores := objects.stores_to(analysis, cls, name):
        return _stored(analysis, owner, stores[0]) if len(stores) == 1 else None
    declared = objects.class_bindings(analysis, cls, name)
    if len(declared) != 1:
        return None
    field, made = declared[0], owner.call if isinstance(owner, Instance) else None
    if made and isinstance(field.statement, ast.AnnAssign):
        if made.open:
            return None
        is_generated = not objects.class_bindings(analysis, cls, "__init__")
        if passed := made.argument(field_names(analysis, cls).index(name) if is_generated else None, name):
            return (passed, ()) if isinstance(passed, Expr) else None
    default = field.value
    if isinstance(default, ast.Call) and last_word(default.func) == "field":
        options = {each.arg: each.value for each in default.keywords}
        if isinstance(factory := options.get("default_factory"), ast.Lambda):
            function = Function(field.module, factory, cls.closure)
            return Expr(field.module, factory.body, analysis.frame(function, Call(function))), ()
        default = options.get("default")
    return (Expr(field.module, default, cls.closure), field.path) if default else None


def getter_of(analysis: Analysis, owner: Class | Instance, name: str) -> Function | None:
    """The function behind a property."""
    declared = objects.class_bindings(analysis, owner.cls, name) if isinstance(owner, Instance) else []
    value = analysis.bound_value(declared[0]) if len(declared) == 1 and declared[0].kind == "def" else None
    if not isinstance(value, Call) or not value.name.endswith("property") or not value.args:
        return None
    function = analysis.value(value.args[0])
    return function if isinstance(function, Function) else None


def is_set_elsewhere(module: Module, attribute: str) -> bool:
    """By `config.size = ...`, `config.sizes[0] = ...` or `setattr`, which may have replaced its value."""
    for node in module.occurrences(attribute):
        parent = module.parent(node)
        if isinstance(parent, ast.Call) and last_word(parent.func) in ("setattr", "__setattr__"):
            return True
        match parent:
            case ast.Subscript(ast.Attribute() as table, _, ast.Store()) | ast.Attribute(
                ast.Attribute() as table, "update"
            ) if table is node:
                return True
        match node:
            case ast.Attribute(holder, _, ast.Store()) if last_word(holder) != "self":
                return True
    return False


def _stored(analysis: Analysis, owner: Class | Instance, target: Expr) -> Written | None:
    """The value of `self.name = value` in a constructor."""
    statement, method = target.module.parent(target.node), function_of(target.module, target.node)
    path: tuple[int, ...] = ()
    if isinstance(statement, ast.Tuple) and not any(isinstance(e, ast.Starred) for e in statement.elts):
        path, statement = (statement.elts.index(target.node),), target.module.parent(statement)
    if not isinstance(statement, ast.Assign | ast.AnnAssign) or not statement.value:
        return None
    name = getattr(method, "name", "")
    if not isinstance(owner, Instance) or method is None or name not in CONSTRUCTORS:
        return None
    function = Function(target.module, method)
    frame = _constructor_frame(analysis, owner, method) if name == "__init__" else None
    frame = frame or analysis.frame(function, Call(function, (owner,), open=True))
    return Expr(target.module, statement.value, frame), path


def _constructor_frame(analysis: Analysis, owner: Instance, method: ast.AST) -> Frame | None:
    """The call of an `__init__` that made an object, by way of `super().__init__`."""
    made = owner.call
    for cls in objects.lineage(analysis, owner.cls):
        own = next((each for each in cls.node.body if getattr(each, "name", "") == "__init__"), None)
        if made is None or not isinstance(own, ast.FunctionDef):
            continue
        function = Function(cls.module, own)
        frame = analysis.frame(function, Call(function, (owner, *made.args), made.keywords, open=made.open))
        if own is method:
            return frame
        calls = (node for node in ast.walk(own) if isinstance(node, ast.Call))
        onward = [call for call in calls if ast.unparse(call.func) == "super().__init__"]
        made = analysis.call(Expr(cls.module, onward[0], frame)) if len(onward) == 1 else None
        made = made and Call(made.func, made.args[1:], made.keywords, open=made.open)  # without `self`
    return None
