"""The project's classes: their bases, and what their bodies bind."""

from __future__ import annotations

import ast
from typing import TYPE_CHECKING

from jaxfix.codemods.analysis.module import last_word
from jaxfix.codemods.analysis.reaching import final_bindings
from jaxfix.codemods.analysis.scopes import Binding, scope_for
from jaxfix.codemods.analysis.values import Class, Expr, External, Instance, Unknown, Value

if TYPE_CHECKING:
    from jaxfix.codemods.analysis.core import Analysis


def lineage(analysis: Analysis, cls: Class) -> list[Class]:
    """A class and its bases in the project, nearest first."""
    known: dict[Class, list[Class]] = analysis.memo("lineage")
    if cls in known:
        return known[cls]
    found, is_settled = [cls], True
    for current in found:
        bases = _bases(analysis, current)
        is_settled &= not any(isinstance(base, Unknown) for base in bases)  # a cycle may still be open
        found += [b for b in bases if isinstance(b, Class) and all(b.node is not each.node for each in found)]
    return known.setdefault(cls, found) if is_settled else found


def outside_bases(analysis: Analysis, cls: Class) -> list[str]:
    """The dotted names of the classes from outside the project that it derives from."""
    bases = (base for current in lineage(analysis, cls) for base in _bases(analysis, current))
    return [base.name for base in bases if isinstance(base, External)]


def _bases(analysis: Analysis, cls: Class) -> list[Value]:
    plain = (base.value if isinstance(base, ast.Subscript) else base for base in cls.node.bases)
    return [analysis.value(Expr(cls.module, base, cls.closure)) for base in plain]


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
