"""`jax.xla_computation(f)(*args)` becomes `jax.jit(f).lower(*args).compiler_ir("hlo")`."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from jaxfix.codemods.analysis.module import Module
from jaxfix.codemods.analysis.values import Expr
from jaxfix.codemods.checking.context import Context
from jaxfix.codemods.checking.finding import Finding
from jaxfix.codemods.editing.builder import FixBuilder
from jaxfix.codemods.editing.fix import Declined
from jaxfix.codemods.editing.syntax import opening_of
from jaxfix.codemods.upgrades.constructs import arguments
from jaxfix.codemods.upgrades.constructs.answers import Remedy, Retirement, check_retirement
from jaxfix.codemods.upgrades.constructs.drop_ins import add_drop_in

_SHARED_WITH_JIT = ("fun", "static_argnums", "donate_argnums")
_TRACE_TAKES_PLATFORMS = (0, 4, 35)
_ADVICE = 'Use jax.jit(f).lower(*args).compiler_ir("hlo"); axis_env becomes a shard_map.'
_DIFFERENCE = "The module's name and the layout of its text differ."
_DROP_IN = '''\
def _xla_computation(fun, static_argnums=(), *, donate_argnums=(), backend=None, return_shape=False):
    """A function that gives the HLO of `fun` for some arguments."""
    jitted = jax.jit(fun, static_argnums=static_argnums, donate_argnums=donate_argnums, keep_unused=True)

    def lower(*args, **kwargs):
        traced = jitted.trace(*args, **kwargs)
        computation = traced.lower(lowering_platforms=backend and (backend,)).compiler_ir("hlo")
        return (computation, jitted.eval_shape(*args, **kwargs)) if return_shape else computation

    return lower
'''


def check(context: Context, module: Module) -> Iterator[Finding]:
    return check_retirement(context, module, Retirement(["jax.xla_computation"], _rewrite, _ADVICE))


def _rewrite(context: Context, builder: FixBuilder, use: Expr) -> Remedy:
    stages = list(arguments.stages(context.analysis, use))
    keywords = [keyword for stage in stages for keyword in stage.call.keywords]
    if other := next((k for k in keywords if not _carries_over(context, use.at(k.value), k.arg)), None):
        raise Declined(f"jax.jit has nothing for {use.module.text(other)}", "option-has-no-successor")
    call = arguments.call_of(use)
    if call and all(keyword.arg in _SHARED_WITH_JIT for keyword in keywords):
        return _lower_in_place(context, builder, use, call)
    is_decorator = use.node in getattr(use.module.parent(use.node), "decorator_list", ())
    if not (stages or is_decorator) or any(stage.offset + len(stage.positional) > 2 for stage in stages):
        raise Declined("the options that it is given are out of sight", "arguments-out-of-sight")
    name = add_drop_in(builder, use.module, use.node, _DROP_IN)
    builder.replace(use.module, use.node, name)
    return Remedy(
        f"The fix adds {name}, which lowers a jitted function. {_DIFFERENCE}", _TRACE_TAKES_PLATFORMS
    )


def _carries_over(context: Context, value: Expr, keyword: str | None) -> bool:
    if keyword == "backend":  # a GPU must be named by its maker now
        return context.analysis.constant(value, "") in (None, "cpu", "tpu")
    return keyword in (*_SHARED_WITH_JIT, "return_shape")


def _lower_in_place(context: Context, builder: FixBuilder, use: Expr, call: ast.Call) -> Remedy:
    stage = arguments.Stage(use.module, call, call.args, 0)
    arguments.name_positionals(builder, stage, _SHARED_WITH_JIT[:2])
    removed = arguments.unname_function(builder, stage, "fun")
    builder.rename(use.module, use.node, "jax.jit")
    builder.edit_arguments(use.module, call, remove=removed, append=["keep_unused=True"])
    maker = use.at(call)
    for user in arguments.assigned_uses(context.analysis, maker) or [maker]:
        if context.analysis.definition(user) != maker:
            raise Declined(
                f"it is one of several functions at {context.where(user.module, user.node)}", "used-otherwise"
            )
        run, module = arguments.direct_call(user), user.module
        builder.insert(module, opening_of(module, run) - 1, ".lower")
        builder.insert(module, module.span(run)[1], f".compiler_ir({builder.string(module, run, 'hlo')})")
    return Remedy(f"The fix lowers a jitted function. {_DIFFERENCE}")
