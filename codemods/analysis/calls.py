"""The call graph, one edge at a time: which of the project's functions a call runs."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from jaxfix.codemods.analysis.classes import class_bindings
from jaxfix.codemods.analysis.frames import merged, redirected
from jaxfix.codemods.analysis.model import Trait, Transform
from jaxfix.codemods.analysis.values import (
    Attribute,
    Call,
    Carried,
    Class,
    Expr,
    Frame,
    Function,
    Instance,
    Item,
    Items,
    Lazy,
    OneOf,
    Unknown,
    Value,
)

if TYPE_CHECKING:
    from jaxfix.codemods.analysis.core import Analysis

FUNCTION_KEYWORDS = ("f", "fun", "fn", "func", "target")
_TRACING_METHODS = ("lower", "trace", "eval_shape")  # of a jitted function
# Of arrays, containers and strings: whose they are is not worth a search through the callers.
COMMON_METHODS = frozenset(
    """add all any append argmax argmin astype block_until_ready clip conj copy cumsum dot endswith extend
    flatten format get item items join keys max mean min multiply pop prod ravel repeat reshape round set
    split squeeze startswith std sum swapaxes take tolist transpose values var view""".split()  # noqa: SIM905
)


class Layer(NamedTuple):
    """A transform, or another part of a library, between a call and the function that it runs."""

    name: str  # "jax.jit", "jax.lax.scan", ".lower"; an unknown decorator has its own name, or ""
    call: Call  # holds the transform's options, also when it was applied as `transform(options)(f)`
    function: Lazy  # the argument that it wraps or runs
    traits: Trait = Trait.PLAIN
    is_known: bool = True  # a model describes it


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
    row = analysis.models.transforms.get(options.name)
    function = value.argument(0, *FUNCTION_KEYWORDS)
    if function is None:
        return None
    if row and not row.functions:
        is_decorator_still = options is value and analysis.constant(function) is not None
        is_result = (
            options is not value and not _is_decorator(value) and layer_of(analysis, options) is not None
        )
        return None if is_decorator_still or is_result else Layer(options.name, options, function, row.traits)
    is_decorator = isinstance(function, Value) and len(value.args) == 1 and _is_decorator(value)
    return Layer(options.name, options, function, is_known=False) if is_decorator else None


def _is_decorator(call: Call) -> bool:
    site = call.site
    return site is not None and site.node in getattr(site.module.parent(site.node), "decorator_list", ())


def targets(analysis: Analysis, call: Call, guesses: bool = True) -> Iterator[Target]:
    """Look through transforms, methods, control flow and the models' libraries to what is called.

    With `guesses`, an object whose value is not known is asked for its kind: see `receivers`.
    """
    pending = [(Target(call), frozenset[Call]())]
    while pending:
        (call, through, is_certain), path = pending.pop()
        call = merged(call)
        may_go_on = call not in path and (not call.site or analysis.fuel.spend(*call.site[:2]))
        found = list(steps(analysis, call)) if may_go_on else []
        if guesses and may_go_on and not found and _is_worth_a_guess(call.func):
            func = analysis.stand_in(call.func)
            found = [(redirected(call, func), ())] if func != call.func else []
        if not found:
            yield Target(call, through, is_certain)
        is_certain = is_certain and not isinstance(call.func, OneOf)
        pending += [
            (Target(inner, through + layers, is_certain), path | {call}) for inner, layers in reversed(found)
        ]


def _is_worth_a_guess(func: Value) -> bool:
    return isinstance(func, Unknown | Item | Call) or (
        isinstance(func, Attribute) and func.name not in COMMON_METHODS
    )


def steps(analysis: Analysis, call: Call) -> Iterator[tuple[Call, tuple[Layer, ...]]]:
    """One step of `targets`: the calls that a call makes, each with the layer that it passes."""
    func = call.func
    if isinstance(func, OneOf):
        yield from ((redirected(call, option), ()) for option in func.values)
    elif isinstance(func, Class | Instance):
        receiver = Instance(func, call) if isinstance(func, Class) else func
        for name in ("__init__", "__post_init__") if isinstance(func, Class) else ("__call__",):
            if any(
                binding.kind in ("def", "assign") for binding in class_bindings(analysis, receiver.cls, name)
            ):
                given = Call(func, site=call.site) if name == "__post_init__" else call
                yield redirected(given, analysis.attribute(receiver, name)), ()
    elif layer := layer_of(analysis, func):
        yield redirected(call, analysis.value(layer.function)), (layer,)
    elif isinstance(func, Attribute) and func.name in _TRACING_METHODS and layer_of(analysis, func.base):
        yield redirected(call, func.base), (Layer(f".{func.name}", call, func.base, Trait.ONLY_TRACES),)
    elif (row := analysis.models.transforms.get(call.name)) and row.functions:
        yield from _run_at_once(analysis, call, row)
    elif runs := analysis.models.ask(lambda model: model.runs(analysis, call)):
        yield from ((inner, (Layer(runs.name, call, inner.func, runs.traits),)) for inner in runs.calls)


def _run_at_once(analysis: Analysis, call: Call, row: Transform) -> Iterator[tuple[Call, tuple[Layer, ...]]]:
    for given in filter(None, (call.argument(*place) for place in row.functions)):
        value = analysis.value(given)
        for function in value.items if isinstance(value, Items) else (given,):
            callee = analysis.value(function)
            if isinstance(row.operands, int):
                operands = list(call.args[row.operands :])
            elif row.operands:
                # A carry changes from pass to pass and a row is not its array, but each keeps its kind.
                operands = [Carried(call.argument(*place) if place else None) for place in row.operands]
            else:
                operands = [*_unknown_operands(callee)]
            inner = Call(callee, operands, site=call.site, open=call.open)
            yield inner, (Layer(call.name, call, function, row.traits),)


def _unknown_operands(callee: Value) -> list[Value]:
    """Stand-ins for what a loop passes. Parameters with defaults beyond them keep those."""
    signature = callee.node.args if isinstance(callee, Function) else None
    required = len(signature.posonlyargs + signature.args) - len(signature.defaults) if signature else 2
    return [Unknown() for _ in range(max(required, 1))]


def invocations(analysis: Analysis, expr: Expr, guesses: bool = True) -> list[Invocation]:
    """The project's functions that a call expression runs, each with its arguments bound."""
    return [
        Invocation(analysis.frame(call.func, call), through, is_certain)
        for call, through, is_certain in targets(analysis, analysis.call(expr), guesses)
        if isinstance(call.func, Function)
    ]


def is_mapped(analysis: Analysis, frame: Frame | None) -> bool:
    """Under `vmap` or `shard_map` a function sees other shapes than those that were passed."""
    known: dict[Frame, bool] = analysis.memo("mapped frames")
    if frame and frame.site and frame not in known and isinstance(frame.site.node, ast.Call):
        calls = (call for call in invocations(analysis, frame.site) if call.frame is frame)
        known[frame] = any(Trait.MAPS in layer.traits for call in calls for layer in call.through)
    return frame is not None and known.get(frame, False)


def wrapped_functions(analysis: Analysis, value: Value) -> list[Function]:
    """The project's functions that calling a value would run."""
    found = targets(analysis, Call(value, open=True), guesses=False)
    return [target.call.func for target in found if isinstance(target.call.func, Function)]
