"""An array as the default of a dataclass's field, which Python refuses from 3.11."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from jaxfix.codemods.analysis.arrays import array
from jaxfix.codemods.analysis.classes import outside_bases
from jaxfix.codemods.analysis.module import Module
from jaxfix.codemods.analysis.values import Class, Expr
from jaxfix.codemods.checking.context import Context
from jaxfix.codemods.checking.finding import Finding
from jaxfix.codemods.upgrades.stack.filters import FIRST_ON_PYTHON_3_11

_DECORATORS = ("dataclasses.dataclass", "flax.struct.dataclass", "chex.dataclass")
_BASES = ("flax.linen.Module", "flax.struct.PyTreeNode", "equinox.Module")
_FIELDS = ("dataclasses.field", "flax.struct.field", "equinox.field")
_MESSAGE = (
    "An array cannot be a field's default on Python 3.11 or later, which this JAX requires. "
    "The fix gives it through default_factory, still made once."
)


def check(context: Context, module: Module) -> Iterator[Finding]:
    if context.settings.target < FIRST_ON_PYTHON_3_11:
        return
    for cls in module.statements_with("class", ast.ClassDef):
        for default, keyword in _defaults(context, module, cls):
            is_shared = _is_array(context, Expr(module, default)) and _is_dataclass(context, module, cls)
            if is_shared and not context.is_guarded(module, default, "jax"):
                builder = context.builder()
                if keyword:
                    builder.rename_keyword(module, keyword, "default_factory")
                    builder.wrap(module, default, "lambda value=", ": value")
                else:
                    field = builder.spell(module, default, "dataclasses.field")
                    builder.wrap(module, default, f"{field}(default_factory=lambda value=", ": value)")
                yield context.finding(module, default, _MESSAGE, builder.build())


def _defaults(
    context: Context, module: Module, cls: ast.ClassDef
) -> Iterator[tuple[ast.expr, ast.keyword | None]]:
    """Each with the `default=` that gives it, if one does."""
    for statement in cls.body:
        match statement:
            case ast.AnnAssign(_, annotation) if "ClassVar" in module.text(annotation):
                continue
            case ast.AnnAssign(value=ast.Call(function, _, keywords)) if (
                context.analysis.name(Expr(module, function)) in _FIELDS
            ):
                yield from ((keyword.value, keyword) for keyword in keywords if keyword.arg == "default")
            case ast.AnnAssign(value=ast.expr() as value) if not isinstance(value, ast.Constant):
                yield value, None


def _is_array(context: Context, value: Expr) -> bool:
    """A NumPy scalar can be hashed, and is allowed."""
    facts = array(context.analysis, value)
    return facts.kind == "jax" or (facts.kind == "numpy" and bool(facts.shape))


def _is_dataclass(context: Context, module: Module, cls: ast.ClassDef) -> bool:
    decorators = (node.func if isinstance(node, ast.Call) else node for node in cls.decorator_list)
    is_decorated = any(context.analysis.name(Expr(module, node)) in _DECORATORS for node in decorators)
    return is_decorated or any(base in _BASES for base in outside_bases(context.analysis, Class(module, cls)))
