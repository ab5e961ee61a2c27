"""Which values must stay Python's own, and so cannot cross the boundary of a traced function."""

from __future__ import annotations

import ast
import re

from jaxfix.codemods.analysis.calls import layer_of
from jaxfix.codemods.analysis.core import Analysis
from jaxfix.codemods.analysis.flow import evaluated, returns_of
from jaxfix.codemods.analysis.module import Module, last_word
from jaxfix.codemods.analysis.reaching import uses_of
from jaxfix.codemods.analysis.recursion import recursive
from jaxfix.codemods.analysis.references import callers
from jaxfix.codemods.analysis.scopes import parameters_of, scope_for
from jaxfix.codemods.analysis.values import (
    Attribute,
    Call,
    Class,
    Const,
    Expr,
    External,
    Function,
    Instance,
    Item,
    Lazy,
    OneOf,
    Operation,
    Partial,
    Value,
    contents,
)
from jaxfix.codemods.checking.context import Context

_METADATA = ("shape", "ndim", "dtype", "size", "sharding")
_STATIC_KEYWORDS = ("axis", "axes", "axis_name", "shape", "dtype", "keepdims", "length", "k", "precision")
_SIZED = ("reshape", "zeros", "ones", "full", "arange", "eye", "transpose", "astype", "broadcast_to", "tile")
_CONVERSIONS = ("bool", "float", "int", "range", "isinstance", "str")
_STATIC_ANNOTATION = re.compile(r"\b(int|bool|str|Callable|Literal|DTypeLike|dtype|Mesh|\w*Config)\b")
_ARRAY_FUNCTION = re.compile(
    r"jax\.(numpy|lax)\.(?!issubdtype|isscalar|[fi]info|ndim|shape|size|axis_size|psum)"
)


@recursive(otherwise=False)
def is_static(analysis: Analysis, lazy: Lazy) -> bool:
    """Whether a value may evidently be, or hold, something other than an array."""
    match value := analysis.value(lazy):
        case Const(constant):
            return not isinstance(constant, float | None)
        case Function() | Class() | Partial() | External():
            return True
        case Instance(cls):
            return not (cls.node.bases or cls.node.decorator_list)  # those may make it a pytree
        case Attribute(_, name):
            return name in _METADATA
        case Call(External(name)):
            return name.removeprefix("builtins.") in (*_CONVERSIONS, "len")
        case Item(base):
            return is_static(analysis, base)
        case Operation(_, parts):
            return all(is_static(analysis, part) for part in parts)
        case OneOf(options):
            return any(is_static(analysis, option) for option in options)
    return any(is_static(analysis, part) for part in contents(value))


def needs_a_python_value(analysis: Analysis, use: Expr) -> bool:
    """Whether an expression is tested, called, converted or used as a size, none of which a tracer allows."""
    node: ast.AST = use.node
    for parent in use.module.ancestors(node):
        match parent:
            case ast.If(test) | ast.While(test) | ast.IfExp(test) | ast.Assert(test) if test is node:
                return True
            case ast.BoolOp() | ast.UnaryOp(ast.Not()) | ast.Slice():
                return True
            case ast.Attribute(_, name) if name in (*_METADATA, "item", "tolist"):
                return name not in _METADATA
            case ast.keyword(name):
                return name in _STATIC_KEYWORDS
            case ast.Compare(_, [ast.Is() | ast.IsNot()]):
                return False
            case ast.Call(func) if func is not node:
                if (verdict := _is_python_argument(analysis, use.at(parent), parent, node)) is not None:
                    return verdict
            case ast.Call() if node is use.node:
                return True
            case ast.stmt() | ast.Lambda():
                return False
        node = parent
    return False


def _is_python_argument(analysis: Analysis, site: Expr, call: ast.Call, argument: ast.AST) -> bool | None:
    """None for a function of JAX, whose result is as traced as its argument."""
    name, word = analysis.name(site.at(call.func)), last_word(call.func)
    if name.startswith(("numpy.", "math.")) or name.removeprefix("builtins.") in _CONVERSIONS:
        return True
    takes_array_first = bool(name) and word in ("reshape", "transpose", "broadcast_to", "tile", "astype")
    is_data = (
        call.args[:1] == [argument] if takes_array_first else word == "full" and call.args[1:2] == [argument]
    )
    if word in _SIZED and not is_data:
        return True
    return None if name.startswith("jax.") and word not in _METADATA else False


def concretized(analysis: Analysis, module: Module, body: list[ast.stmt]) -> ast.expr | None:
    """A JAX result that some statements compute and look at. That works eagerly, but not when traced."""
    nodes = list(evaluated(*body))
    calls = {node for node in nodes if isinstance(node, ast.Call)}
    for node in nodes:
        if isinstance(node, ast.Call) or (isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)):
            value = analysis.value(Expr(module, node))
            site = value.site if isinstance(value, Call) and _ARRAY_FUNCTION.match(value.name) else None
            if site and site.node in calls and needs_a_python_value(analysis, Expr(module, node)):
                return site.node
    return None


def is_plain_jit(analysis: Analysis, value: Value) -> bool:
    layer = layer_of(analysis, value)
    return (
        layer is not None and layer.name == "jax.jit" and not any("static" in k for k in layer.call.keywords)
    )


def takes_only_arrays(
    context: Context, module: Module, function: ast.FunctionDef | ast.Lambda, decorator: ast.AST
) -> bool:
    """Whether nothing speaks against tracing all of a function's arguments and results."""
    analysis = context.analysis
    others = [module.text(node) for node in getattr(function, "decorator_list", ()) if node is not decorator]
    if any("static_" in text or "argnames" in text or "nondiff" in text for text in others):
        return False
    if any(re.fullmatch(r"(jax\.)?jit", text) for text in others):
        return True
    if isinstance(module.parent(function), ast.ClassDef) and "staticmethod" not in others:
        return False
    table = scope_for(module, function).table
    for parameter in parameters_of(function):
        if parameter.annotation and _STATIC_ANNOTATION.search(module.text(parameter.annotation)):
            return False
        uses = (use for binding in table[parameter.arg] for use in uses_of(binding))
        if any(needs_a_python_value(analysis, Expr(module, use)) for use in uses):
            return False
    given = [
        a for call in callers(analysis, module, function).invocations for a in call.frame.arguments.values()
    ]
    defaults = [*function.args.defaults, *filter(None, function.args.kw_defaults)]
    crossing = [*given, *(Expr(module, node) for node in [*defaults, *(returns_of(function) or ())])]
    is_eager = isinstance(function, ast.FunctionDef) and concretized(analysis, module, function.body)
    return not is_eager and not any(is_static(analysis, value) for value in crossing)
