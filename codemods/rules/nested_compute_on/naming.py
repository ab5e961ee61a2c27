"""Which definition a reference means, and making it mean that definition's twin instead."""

from __future__ import annotations

import ast

from jaxfix.codemods.analysis import objects
from jaxfix.codemods.analysis.core import split_import
from jaxfix.codemods.analysis.references import binding_of
from jaxfix.codemods.analysis.scopes import Binding, scope_for, scope_of
from jaxfix.codemods.analysis.values import (
    Call,
    Class,
    Expr,
    Function,
    Instance,
    ProjectModule,
    Value,
    possibilities,
)
from jaxfix.codemods.checking.context import Context
from jaxfix.codemods.editing.fix import Declined
from jaxfix.codemods.rules.nested_compute_on.callees import heirs, instance_of
from jaxfix.codemods.rules.nested_compute_on.drafts import Draft

_LONGEST_RE_EXPORT = 8


def definitions(context: Context, use: Expr, function: object) -> list[Binding]:
    """What a name, an attribute or a callable object stands for, past any imports."""
    analysis, node = context.analysis, use.node
    if value := instance_of(analysis.value(use)):
        return objects.class_bindings(analysis, value.cls, "__call__")
    found = analysis.bindings(use)
    for _ in range(_LONGEST_RE_EXPORT):
        found = [
            b for old in found for b in (analysis.imported_bindings(old) if old.kind == "import" else [old])
        ]
    if not isinstance(node, ast.Attribute):
        return found
    if owner := instance_of(analysis.value(use.at(node.value))):
        found += map(_stored, objects.stores_to(analysis, owner.cls, node.attr))
    elif not found and isinstance(function, Function) and function.name == node.attr:  # by way of `super()`
        found += filter(None, [binding_of(function.module, function.node)])
    return found


def _stored(target: Expr) -> Binding:
    """`self.name = value`, as a binding."""
    module, node = target.module, target.node
    statement = module.statement(node)
    if (
        not isinstance(node, ast.Attribute)
        or not isinstance(statement, ast.Assign)
        or statement.targets != [node]
    ):
        raise Declined("the function is stored on an object in a way that cannot be followed")
    return Binding(node.attr, "assign", node, statement, scope_of(module, node), statement.value)


def is_member(binding: Binding) -> bool:
    return isinstance(binding.node, ast.Attribute) or isinstance(binding.scope.node, ast.ClassDef)


def check_member(context: Context, use: Expr, binding: Binding) -> None:
    """A twin is wrong if a subclass overrides the method, or if the class polices its members."""
    module, analysis = binding.module, context.analysis
    owner = module.enclosing(binding.node, ast.ClassDef)
    if owner is None:
        return
    is_framed = bool(owner.decorator_list) or len(objects.lineage(analysis, Class(module, owner))) <= len(
        owner.bases
    )
    if binding.kind != "def" and is_framed:
        raise Declined(f"the function is a field of {owner.name}, which has no room for an unplaced one")
    if any("compact" in ast.unparse(decorator) for decorator in getattr(binding.node, "decorator_list", ())):
        raise Declined("a Flax module may have only one compact method")
    if any(analysis.name(Expr(module, base)).startswith("haiku.") for base in owner.bases):
        raise Declined("Haiku names parameters after the method that makes them")
    if reason := overriding_class(context, use):
        raise Declined(reason)


def _receiver(context: Context, use: Expr) -> tuple[Value, str]:
    """The object that a reference takes a member of, and the member's name."""
    value = context.analysis.value(use)
    if isinstance(use.node, ast.Attribute) and not instance_of(value):
        return context.analysis.value(use.at(use.node.value)), use.node.attr
    return value, "__call__"


def overriding_class(context: Context, use: Expr) -> str:
    """Says so if a reference may mean the method of a subclass."""
    receiver, name = _receiver(context, use)
    for option in possibilities(receiver):
        for heir in heirs(context.analysis, option.cls) if isinstance(option, Instance) else ():
            if name in scope_for(heir.module, heir.node).table:
                return f"the subclass {heir.node.name} overrides {name}"
    return ""


def check_receivers(context: Context, uses: list[Expr], binding: Binding) -> None:
    """A twin is a member of one class only, so every object that a reference is made on must have that."""
    owner = binding.module.enclosing(binding.node, ast.ClassDef)
    for use in uses:
        for option in possibilities(_receiver(context, use)[0]):
            cls = option.cls if isinstance(option, Instance) else option
            family = objects.lineage(context.analysis, cls) if isinstance(cls, Class) else []
            is_super = isinstance(option, Call) and option.name == "builtins.super"
            if not is_super and not any(relative.node is owner for relative in family):
                raise Declined(f"{use.text} may also belong to an object of another class")


def twin_name(draft: Draft, use: Expr, binding: Binding, suffix: str) -> str:
    """Private, unless another module has to import it."""
    is_public = use.module is not binding.module and not binding.name.startswith("_")
    return draft.name(binding.module, f"{'' if is_public else '_'}{binding.name.strip('_')}_{suffix}")


def redirect(draft: Draft, use: Expr, binding: Binding, twin: str) -> None:
    """Make a reference to a binding name its twin, which is defined beside it."""
    module, node, analysis = use.module, use.node, draft.context.analysis
    start, end = module.span(node)
    if instance_of(analysis.value(use)):
        draft.change(module, (start, end), lambda text: f"{text}.{twin}")
    elif isinstance(node, ast.Attribute) and (
        is_member(binding) or analysis.value(use.at(node.value)) == ProjectModule(binding.module.path)
    ):
        draft.replace(module, (end - len(node.attr.encode()), end), twin)
    elif binding.module is module and isinstance(node, ast.Name):
        if scope_of(module, node).owner(twin) not in (None, binding.scope):
            raise Declined(f"{twin} means something else at the call")
        draft.replace(module, (start, end), twin)
    else:
        draft.replace(module, (start, end), _imported(draft, use, binding, twin))


def _imported(draft: Draft, use: Expr, binding: Binding, twin: str) -> str:
    module, project = use.module, draft.context.project
    root = next(node for node in ast.walk(use.node) if isinstance(node, ast.Name))
    old = next((b for b in draft.context.analysis.bindings(use.at(root)) if b.kind == "import"), None)
    source: str | None = split_import(old.imported)[0] if old else ""
    if not source or project.locate(source, module.path) != binding.module.path:
        source = project.module_name(binding.module.path, module.path)
    if source is None:
        raise Declined(f"the module that defines {binding.name} cannot be imported by name here")
    if old is None or old.scope.parent is None or not isinstance(old.statement, ast.stmt):
        return draft.spell(use, f"{source}:{twin}")
    if not module.owns_its_lines(old.statement):
        raise Declined("an import shares its line with another statement")
    line = f"{module.indentation(old.statement)}from {source} import {twin}\n"  # as late as the old one
    draft.change(module, module.lines_span(old.statement), lambda text: text if line in text else text + line)
    return twin
