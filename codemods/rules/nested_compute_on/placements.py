"""What a `compute_on` call means in the target release, and which pairs of regions JAX rejects."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from typing import NamedTuple

from jaxfix.codemods.analysis.calls import Layer, layer_of, wrapped_functions
from jaxfix.codemods.analysis.core import Analysis
from jaxfix.codemods.analysis.facts import Fact, Facts, Raised
from jaxfix.codemods.analysis.flow import statements_of
from jaxfix.codemods.analysis.module import Module
from jaxfix.codemods.analysis.scopes import FunctionNode
from jaxfix.codemods.analysis.values import Call, Expr, Frame, Function, Lazy, Value, possibilities
from jaxfix.codemods.checking.context import Context
from jaxfix.codemods.rules.nested_compute_on import ERROR

REAL_NAME = "jax.experimental.compute_on.compute_on"
INVENTED_NAMES = ("jax.compute_on", "jax.experimental.compute_on")
NAMES = (REAL_NAME, f"{REAL_NAME}2", "jax._src.compute_on.compute_on", *INVENTED_NAMES)
INVENTED_TYPES = {"cpu": "device_host", "host": "device_host", "gpu": "device", "tpu": "device"}
NEW_FORM_ADDED = (0, 10, 1)  # from here on the old form nests freely
OLD_FORM_REMOVED = (0, 11, 1)


class Placement(NamedTuple):
    is_new: bool  # it traces a function, where the old form only tags operations
    kind: str | None  # the compute type, if the source shows it
    call: Call
    is_invented: bool = False
    is_optional: bool = False  # on another path its block is entered with no placement

    @property
    def spaces(self) -> Lazy | None:
        return self.call.keywords.get("out_memory_spaces")

    @property
    def options(self) -> Lazy | None:
        return self.call.keywords.get("compiler_options")


class Placed(NamedTuple):
    placement: Placement
    function: Lazy


class Decoration(NamedTuple):
    decorator: ast.expr
    beneath: Value
    placement: Placement | None
    is_identity: bool  # it returns the function as it is


def placement_of(context: Context, call: Value, *, is_block: bool = False) -> Placement | None:
    """None for anything else, and for a form that the target lacks or lets nest."""
    if not isinstance(call, Call) or call.name not in NAMES:
        return None
    target = context.settings.target
    kind = context.analysis.constant(call.keywords.get("compute_type") or call.argument(0))
    kind = kind if isinstance(kind, str) else None
    if call.name in INVENTED_NAMES or kind in INVENTED_TYPES:
        return Placement(target >= NEW_FORM_ADDED and not is_block, kind, call, is_invented=True)
    if (
        call.name.endswith("2")
        or "out_memory_spaces" in call.keywords
        or (call.open and target >= OLD_FORM_REMOVED)
    ):
        return Placement(True, kind, call) if target >= NEW_FORM_ADDED and not is_block else None
    return Placement(False, kind, call) if target < NEW_FORM_ADDED else None


def real_name(context: Context, placement: Placement) -> str:
    return REAL_NAME + "2" * (placement.is_new and context.settings.target < OLD_FORM_REMOVED)


def layer_placement(context: Context, layer: Layer) -> Placement | None:
    return placement_of(context, layer.call) or _managed(context, layer.call)


def block_placement(context: Context, manager: Expr) -> Placement | None:
    """The placement that a context manager enters."""
    options = possibilities(context.analysis.value(manager))
    match [option for option in options if getattr(option, "name", "") != "contextlib.nullcontext"]:
        case [value] if found := placement_of(context, value, is_block=True) or _managed(context, value):
            return found._replace(is_optional=len(options) > 1)
    return None


def _managed(context: Context, value: Value) -> Placement | None:
    """The placement of a project's own context manager that does nothing but enter one."""
    if not isinstance(value, Call) or not isinstance(value.func, Call):
        return None
    if value.func.name != "contextlib.contextmanager":
        return None
    for function in wrapped_functions(context.analysis, value.func):
        match statements_of(function.node):
            case [ast.With([item], [ast.Expr(ast.Yield(None))])]:
                frame = context.analysis.frame(function, value)
                entered = context.analysis.value(Expr(function.module, item.context_expr, frame))
                return placement_of(context, entered, is_block=True)
    return None


def placed(context: Context, value: Value, function: Value) -> Placement | None:
    """The placement, if a value is nothing more than a function put in a region."""
    peeled = [_peel(context, option) for option in possibilities(value) if option != function]
    found = peeled[0] if len(peeled) == 1 else None
    return found.placement if found and context.analysis.value(found.function) == function else None


def _peel(context: Context, value: Value) -> Placed | None:
    if isinstance(value, Function):
        return _forwarded(context, value)
    layer = layer_of(context.analysis, value)
    if layer and layer.name == "jax.jit" and layer.call is value and not layer.call.keywords:
        return _peel(context, context.analysis.value(layer.function))
    placement = layer_placement(context, layer) if layer else None
    if layer is None or placement is None:
        return None
    is_bare = layer.call is value and not placement.call.keywords  # `compute_on(kind)` places nothing yet
    is_function = isinstance(context.analysis.value(layer.function), Function)
    return Placed(placement, layer.function) if is_function or not is_bare else None


def _forwarded(context: Context, wrapper: Function) -> Placed | None:
    """A hand-written decorator's wrapper: `with compute_on(...): return f(*args, **kwargs)`."""
    match statements_of(wrapper.node):
        case [ast.With([item], [ast.Return(ast.Call() as call)])] if forwards_arguments(wrapper.node, call):
            frame = Frame(wrapper, {})
            placement = block_placement(context, Expr(wrapper.module, item.context_expr, frame))
            return Placed(placement, Expr(wrapper.module, call.func, frame)) if placement else None
    return None


def forwards_arguments(function: FunctionNode, call: ast.Call) -> bool:
    given = [*map(ast.unparse, call.args), *map(ast.unparse, call.keywords)]
    return given == forwarded_arguments(function)


def forwarded_arguments(function: FunctionNode) -> list[str]:
    """The arguments that hand all of a function's parameters on to one with the same signature."""
    signature = function.args
    return [
        *(parameter.arg for parameter in signature.posonlyargs + signature.args),
        *([f"*{signature.vararg.arg}"] if signature.vararg else []),
        *(f"{parameter.arg}={parameter.arg}" for parameter in signature.kwonlyargs),
        *([f"**{signature.kwarg.arg}"] if signature.kwarg else []),
    ]


def application(context: Context, expr: Expr) -> tuple[Placement, ast.expr] | None:
    """For a call such as `compute_on(f, ...)` or `on_host(f)`: the placement, and the argument `f`."""
    node, analysis = expr.node, context.analysis
    if not isinstance(node, ast.Call):
        return None
    value = analysis.value(expr)
    for argument in (*node.args, *(keyword.value for keyword in node.keywords)):
        if placement := placed(context, value, analysis.value(expr.at(argument))):
            return placement, argument
    return None


def decorations(
    context: Context, module: Module, node: ast.FunctionDef, frame: Frame | None
) -> Iterator[Decoration]:
    """A definition's decorators, innermost first."""
    analysis = context.analysis
    value: Value = Function(module, node, frame)
    for decorator in reversed(node.decorator_list):
        site = Expr(module, decorator, frame)
        beneath, value = value, analysis.result(Call(analysis.value(site), (value,), site=site))
        yield Decoration(decorator, beneath, placed(context, value, beneath), value == beneath)


def conflicts(context: Context, outer: Placement, inner: Placement) -> bool:
    """Where JAX has refused a nest, types that the source does not show may be the ones that differed."""
    may_differ = (
        None in (outer.kind, inner.kind) and outer.call != inner.call and outer.is_new == inner.is_new
    )
    return is_certain(outer, inner) or (may_differ and bool(refusals(context.analysis.facts)))


def is_certain(outer: Placement, inner: Placement) -> bool:
    if (outer.is_new and inner.is_new) or {outer.call.name, inner.call.name} <= {*INVENTED_NAMES}:
        return True
    is_one_form = outer.is_new == inner.is_new or outer.is_invented or inner.is_invented
    return is_one_form and None not in (outer.kind, inner.kind) and outer.kind != inner.kind


def refusals(facts: Facts) -> list[Fact]:
    return [fact for fact, error in facts.of(Raised) if re.search(ERROR, error.message)]


def is_same_place(context: Context, outer: Placement, inner: Placement) -> bool:
    """Whether running the inner body under the outer placement loses nothing."""
    analysis = context.analysis
    kinds = [analysis.value(kind) for p in (outer, inner) if (kind := p.call.keywords.get("compute_type"))]
    same_kind = outer.kind == inner.kind if outer.kind else len(kinds) == 2 and kinds[0] == kinds[1]
    return same_kind and _options_text(analysis, outer) == _options_text(analysis, inner)


def _options_text(analysis: Analysis, placement: Placement) -> object:
    options = placement.options
    return ast.dump(analysis.definition(options).node) if isinstance(options, Expr) else options
