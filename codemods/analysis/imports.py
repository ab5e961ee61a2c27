"""What an import binds, and what a module of the project holds."""

from __future__ import annotations

import ast
from typing import TYPE_CHECKING

from jaxfix.codemods.analysis import names, objects
from jaxfix.codemods.analysis.lexical import assigned_attributes
from jaxfix.codemods.analysis.module import Module
from jaxfix.codemods.analysis.project import Project
from jaxfix.codemods.analysis.scopes import Binding
from jaxfix.codemods.analysis.stores import value_at
from jaxfix.codemods.analysis.values import (
    Const,
    Expr,
    External,
    Items,
    ProjectModule,
    Unknown,
    Value,
    one_of,
)

if TYPE_CHECKING:
    from jaxfix.codemods.analysis.core import Analysis


def split_import(dotted: str) -> tuple[str, str]:
    """`"..a.b"` is `b` from `"..a"`, and `"..b"` is `b` from `".."`."""
    head, dot, name = dotted.rpartition(".")
    return (head if head.strip(".") else head + dot), name


def module_at(project: Project, location: str | None) -> Module | None:
    return project.module(location) if location and location.endswith(".py") else None


def imported_value(analysis: Analysis, binding: Binding) -> Value:
    project, dotted, path = analysis.project, binding.imported, binding.module.path
    source, name = split_import(dotted)
    if isinstance(binding.statement, ast.ImportFrom) and (location := project.locate(source, path)):
        found = module_member(analysis, location, name, binding)
        if found or location.endswith(".py"):
            return found or Unknown()
    if location := project.locate(dotted, path):
        return ProjectModule(location)
    return Unknown() if dotted.startswith(".") else External(dotted)


def module_member(
    analysis: Analysis, location: str, name: str, asking: Binding | None = None
) -> Value | None:
    project = analysis.project
    submodule = project.submodule(location, name)
    # A package that never spells the name cannot shadow its submodule, so it need not be parsed.
    if submodule and name.encode() not in project.code(location):
        return ProjectModule(submodule)
    module = module_at(project, location)
    found = [b for b in names.members(project, module, name) if b != asking] if module else []
    if found:
        return one_of(with_settings(analysis, each, value_at(analysis, each, None, None)) for each in found)
    return ProjectModule(submodule) if submodule else None


def with_settings(analysis: Analysis, binding: Binding, value: Value) -> Value:
    """A module's constant, or else what another module sets it to."""
    if binding.scope.parent or binding.kind != "assign" or not isinstance(value, Const | Items):
        return value
    given = analysis.once(("set", binding), lambda: Items(settings_of(analysis, binding)), Items(()))
    assert isinstance(given, Items)
    return one_of([value, *map(analysis.value, given.items)])


def settings_of(analysis: Analysis, binding: Binding) -> list[Expr]:
    """The value of each `module.NAME = value` in the project."""
    project, path = analysis.project, binding.module.path
    readers = project.importers(path, f".{binding.name}")
    modules = (
        project.module(each) for each in readers if binding.name in assigned_attributes(project.code(each))
    )
    return [
        owner.at(value)
        for module in modules
        if module
        for owner, value in objects.assignments_to(module, binding.name)
        if analysis.value(owner) == ProjectModule(path)
    ]
