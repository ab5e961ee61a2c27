"""The one expression that gives an object's attribute its value."""

from __future__ import annotations

import ast

from jaxfix.codemods.analysis import objects
from jaxfix.codemods.analysis.evaluator import Evaluator
from jaxfix.codemods.analysis.module import Module, last_word
from jaxfix.codemods.analysis.scopes import function_of
from jaxfix.codemods.analysis.values import Call, Class, Expr, Function, Instance

CONSTRUCTORS = ("__init__", "__post_init__", "setup")

Source = tuple[Expr, tuple[int, ...]]  # with the indices that unpacking takes from it


def source_of(evaluator: Evaluator, owner: Class | Instance, name: str) -> Source | None:
    cls = owner.cls if isinstance(owner, Instance) else owner
    if stores := objects.stores_to(evaluator, cls, name):
        return _stored(evaluator, owner, stores[0]) if len(stores) == 1 else None
    declared = objects.class_bindings(evaluator, cls, name)
    if len(declared) != 1:
        return None
    field, made = declared[0], owner.call if isinstance(owner, Instance) else None
    if made and isinstance(field.statement, ast.AnnAssign):
        if made.open:
            return None
        is_generated = not objects.class_bindings(evaluator, cls, "__init__")
        if passed := made.argument(field_names(evaluator, cls).index(name) if is_generated else None, name):
            return (passed, ()) if isinstance(passed, Expr) else None
    return (Expr(field.module, field.value, cls.closure), field.path) if field.value else None


def getter_of(evaluator: Evaluator, owner: Class | Instance, name: str) -> Function | None:
    """The function behind a property."""
    declared = objects.class_bindings(evaluator, owner.cls, name) if isinstance(owner, Instance) else []
    value = evaluator.bound_value(declared[0]) if len(declared) == 1 and declared[0].kind == "def" else None
    if not isinstance(value, Call) or not value.name.endswith("property") or not value.args:
        return None
    function = evaluator.value(value.args[0])
    return function if isinstance(function, Function) else None


def field_names(evaluator: Evaluator, cls: Class) -> list[str]:
    bodies = (current.node.body for current in reversed(objects.lineage(evaluator, cls)))
    targets = [member.target for body in bodies for member in body if isinstance(member, ast.AnnAssign)]
    return list(dict.fromkeys(map(ast.unparse, targets)))


def is_set_elsewhere(module: Module, attribute: str) -> bool:
    """By `config.size = ...` or `setattr`, which may have replaced what the class gave it."""
    for node in module.occurrences(attribute):
        parent = module.parent(node)
        if isinstance(parent, ast.Call) and last_word(parent.func) in ("setattr", "__setattr__"):
            return True
        match node:
            case ast.Attribute(holder, _, ast.Store()) if last_word(holder) != "self":
                return True
    return False


def _stored(evaluator: Evaluator, owner: Class | Instance, target: Expr) -> Source | None:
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
    made = (name == "__init__" and owner.call) or Call(function, open=True)
    frame = evaluator.frame(function, Call(function, (owner, *made.args), made.keywords, open=made.open))
    return Expr(target.module, statement.value, frame), path
