"""`jax.jit(device=, backend=)` moved the arguments and the work, so its replacement must do both."""

from __future__ import annotations

import ast
import math
import re
from collections.abc import Iterator
from functools import partial

from jaxfix.codemods.analysis.module import Module
from jaxfix.codemods.analysis.onward import assigned_uses
from jaxfix.codemods.analysis.references import binding_of, callers, references
from jaxfix.codemods.analysis.scanning import calls_of
from jaxfix.codemods.analysis.scopes import FunctionNode
from jaxfix.codemods.analysis.values import Call, Const, Expr, Function, Unknown, Value, possibilities
from jaxfix.codemods.checking.context import Context
from jaxfix.codemods.checking.finding import Finding
from jaxfix.codemods.editing.builder import FixBuilder
from jaxfix.codemods.editing.fix import Declined
from jaxfix.codemods.upgrades.constructs import arguments
from jaxfix.codemods.upgrades.constructs.answers import Remedy, answer, live_uses
from jaxfix.codemods.upgrades.constructs.arguments import Stage
from jaxfix.codemods.upgrades.constructs.drop_ins import add_drop_in
from jaxfix.codemods.upgrades.constructs.tracing import traced_through

_DEPRECATED = (0, 4, 2)
_PROBLEM = "The backend= and device= arguments of jax.jit are deprecated, so passing one warns."
_ADVICE = "Move the inputs with jax.device_put; just deleting the keyword moves the work to another device."
_DROP_IN = '''\
def _jit_on_device(fun, *, device=None, backend=None, **options):
    """`jax.jit` on one device, to which array arguments are moved first."""
    jitted = jax.jit(fun, **options)
    if device is None and backend is None:
        return jitted

    @functools.wraps(fun)
    def call(*args, **kwargs):
        target = device or jax.local_devices(backend=backend)[0]
        args, kwargs = jax.tree_util.tree_map(
            lambda x: jax.device_put(x, target) if isinstance(x, jax.Array) else x, (args, kwargs)
        )
        with jax.default_device(target):
            return jax.device_put(jitted(*args, **kwargs), target)

    return call
'''


def check(context: Context, module: Module) -> Iterator[Finding]:
    for use in live_uses(context, module, ["jax.jit"]) if context.settings.target >= _DEPRECATED else ():
        stages = list(arguments.stages(context.analysis, use))
        for stage in stages:
            placing = [k for k in stage.call.keywords if k.arg in ("device", "backend")]
            if given := [k for k in placing if _is_given(context, Expr(stage.module, k.value))]:
                rewrite = partial(_rewrite, context, use, stages)
                yield answer(context, stage.module, given[0], _PROBLEM, rewrite, _ADVICE, severity="warning")


def _is_given(context: Context, device: Expr) -> bool:
    """None does not warn, and neither does an optional parameter that no caller fills."""
    options = possibilities(context.analysis.value(device))
    return any(value != Const(None) and not _is_unfilled(context, value) for value in options)


def _is_unfilled(context: Context, value: Value) -> bool:
    analysis, parameter = context.analysis, value.parameter if isinstance(value, Unknown) else None
    if parameter is None or not isinstance(function := parameter.statement, FunctionNode):
        return False
    owner = Function(parameter.module, function)
    default = analysis.frame(owner, Call(owner)).arguments.get(parameter.name)
    annotation = getattr(parameter.node, "annotation", None)
    if default is None and annotation and re.search("None|Optional", parameter.module.text(annotation)):
        default = Const(None)
    if default is None or analysis.value(default) != Const(None):
        return False
    calls = callers(
        analysis, parameter.module, function, partial(_may_fill, function, parameter.name)
    ).invocations
    given = (analysis.value(call.frame.arguments.get(parameter.name, default)) for call in calls)
    return all(one == Const(None) or isinstance(one, Unknown) for one in given)


def _may_fill(function: FunctionNode, name: str, code: bytes) -> bool:
    positional = [parameter.arg for parameter in (*function.args.posonlyargs, *function.args.args)]
    fewest = positional.index(name) if name in positional else math.inf  # `self` is not written
    calls = calls_of(code, getattr(function, "name", ""))
    return any(len(call.positional) >= fewest or name in call.keywords for call in calls)


def _rewrite(context: Context, use: Expr, stages: list[Stage], builder: FixBuilder) -> Remedy:
    if any(len(stage.positional) + stage.offset > 1 for stage in stages):
        raise Declined("it passes options by position", "arguments-out-of-sight")
    for stage in stages:
        for user in _users(context, Expr(stage.module, stage.call)):
            where = context.where(user.module, user.node)
            if isinstance(user.module.parent(user.node), ast.Attribute):
                raise Declined(f"{where} uses the jitted function's own methods", "jit-methods-used")
            if arguments.call_of(user) and traced_through(context, user.module, user.node):
                raise Declined(
                    f"{where} calls it under a transform, where the keyword places the caller too",
                    "under-transform",
                )
    name = add_drop_in(builder, use.module, use.node, _DROP_IN)
    call = arguments.call_of(use)
    if call and not call.args and not arguments.keyword_of(call, "fun"):  # `@jax.jit(device=...)`
        builder.replace(use.module, use.node, builder.spell(use.module, use.node, "functools.partial"))
        builder.insert(use.module, use.module.start(call.keywords[0]), f"{name}, ")
    else:
        builder.replace(use.module, use.node, name)
    return Remedy(
        f"The fix adds {name}, which moves the arguments to that device and runs there. "
        "Its result is a plain function, without .lower, and each call costs a pass over the arguments."
    )


def _users(context: Context, jitted: Expr) -> list[Expr]:
    """The expressions that stand for the jitted function."""
    module, parent = jitted.module, jitted.module.parent(jitted.node)
    if jitted.node in getattr(parent, "decorator_list", ()) and parent:
        binding = binding_of(module, parent)
        return references(context.analysis, binding) if binding else []
    if isinstance(parent, ast.Assign) and isinstance(target := parent.targets[0], ast.Attribute):
        found = (node for node in module.occurrences(target.attr) if isinstance(node, ast.Attribute))
        return [jitted.at(node) for node in found]
    return assigned_uses(context.analysis, jitted) or [jitted]
