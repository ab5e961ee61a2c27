"""The call graph, one edge at a time: which of the project's functions a call runs."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from jaxfix.codemods.analysis.classes import class_bindings
from jaxfix.codemods.analysis.frames import merged, redirected
from jaxfix.codemods.analysis.transforms import DRIVERS, FUNCTION_KEYWORDS, TRACING_METHODS, WRAPPERS
from jaxfix.codemods.analysis.values import (
    Attribute,
    Call,
    Class,
    Expr,
    Frame,
    Function,
    Instance,
    Items,
    Lazy,
    OneOf,
    Unknown,
    Value,
)

if TYPE_CHECKING:
    from jaxfix.codemods.analysis.core import Analysis

_MOST_LAYERS = 24


class Layer(NamedTuple):
    """A transform between a call and the function that it runs."""

    name: str  # "jax.jit", "jax.lax.scan", ".lower"; an unknown decorator has its own name, or ""
    call: Call  # holds the transform's options, also when it was applied as `transform(options)(f)`
    function: Lazy  # the argument that it wraps or runs

    @property
    def is_known(self) -> bool:
        return self.name in WRAPPERS or self.name in DRIVERS or self.name.startswith(".")


class Invocation(NamedTuple):
    frame: Frame
    through: tuple[Layer, ...]  # outermost first
    is_certain: bool  # False when the callee is one of several

    @property
    def function(self) -> Function:
        return self.frame.function


class Target(NamedTuple):
    """The innermost call that a call leads to. Its `func` may be anything, not only a Function."""

    call: Call
    through: tuple[Layer, ...] = ()
    is_certain: bool = True


def layer_of(analysis: Analysis, value: Value) -> Layer | None:
    """The outermost transform of `jit(f)`, `partial(jit, ...)(f)`, `shard_map(...)(f)` or a decorated def."""
    if not isinstance(value, Call):
        return None
    options = value.func if isinstance(value.func, Call) else value
    function = value.argument(0, *FUNCTION_KEYWORDS)
    if function is None or (options is value and analysis.constant(function) is not None):
        return None
    is_decorator = isinstance(function, Value) and value.site is not None and len(value.args) == 1
    if options.name in WRAPPERS or (is_decorator and _is_decorator(value)):
        return Layer(options.name, options, function)
    return None


def _is_decorator(call: Call) -> bool:
    site = call.site
    return site is not None and site.node in getattr(site.module.parent(site.node), "decorator_list", ())


def targets(analysis: Analysis, call: Call) -> Iterator[Target]:
    """Look through transforms, methods and control flow (`scan`, `cond`, `tree.map`) to what is called."""
    pending = [Target(call)]
    while pending:
        call, through, is_certain = pending.pop()
        call = merged(call)
        steps = list(_steps(analysis, call)) if len(through) < _MOST_LAYERS else []
        if not steps:
            yield Target(call, through, is_certain)
        is_certain = is_certain and not isinstance(call.func, OneOf)
        pending += [Target(inner, through + layers, is_certain) for inner, layers in reversed(steps)]


def _steps(analysis: Analysis, call: Call) -> Iterator[tuple[Call, tuple[Layer, ...]]]:
    func = call.func
    if isinstance(func, OneOf):
        yield from ((redirected(call, option), ()) for option in func.values)
    elif isinstance(func, Class | Instance):
        receiver = Instance(func, call) if isinstance(func, Class) else func
        name = "__init__" if isinstance(func, Class) else "__call__"
        if any(binding.kind == "def" for binding in class_bindings(analysis, receiver.cls, name)):
            yield redirected(call, analysis.attribute(receiver, name)), ()
    elif layer := layer_of(analysis, func):
        yield redirected(call, analysis.value(layer.function)), (layer,)
    elif isinstance(func, Attribute) and func.name in TRACING_METHODS and layer_of(analysis, func.base):
        yield redirected(call, func.base), (Layer(f".{func.name}", call, func.base),)
    elif driver := DRIVERS.get(call.name):
        operands = () if driver.operands is None else call.args[driver.operands :]
        for given in filter(None, (call.argument(*place) for place in driver.functions)):
            value = analysis.value(given)
            for function in value.items if isinstance(value, Items) else (given,):
                callee = analysis.value(function)
                passed = operands if driver.operands is not None else _unknown_operands(callee)
                if call.name == "functools.reduce" and len(call.args) > 1:  # perhaps over functions
                    passed = [Unknown(), analysis.element(analysis.value(call.args[1]))]
                yield (
                    Call(callee, passed, site=call.site, open=call.open),
                    (Layer(call.name, call, function),),
                )


def _unknown_operands(callee: Value) -> list[Value]:
    """Stand-ins for what a loop passes. Parameters with defaults beyond them keep those."""
    signature = callee.node.args if isinstance(callee, Function) else None
    required = len(signature.posonlyargs + signature.args) - len(signature.defaults) if signature else 2
    return [Unknown() for _ in range(max(required, 1))]


def invocations(analysis: Analysis, expr: Expr) -> list[Invocation]:
    """The project's functions that a call expression runs, each with its arguments bound."""
    return [
        Invocation(analysis.frame(call.func, call), through, is_certain)
        for call, through, is_certain in targets(analysis, analysis.call(expr))
        if isinstance(call.func, Function)
    ]


def wrapped_functions(analysis: Analysis, value: Value) -> list[Function]:
    """The project's functions that calling a value would run."""
    found = targets(analysis, Call(value, open=True))
    return [target.call.func for target in found if isinstance(target.call.func, Function)]
