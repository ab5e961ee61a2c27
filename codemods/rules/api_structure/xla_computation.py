"""`jax.xla_computation(f)(*args)` becomes `jax.jit(f).lower(*args).compiler_ir("hlo")`."""

from __future__ import annotations

from collections.abc import Iterator

from jaxfix.codemods.analysis.module import Module
from jaxfix.codemods.analysis.values import Expr
from jaxfix.codemods.editing.builder import FixBuilder
from jaxfix.codemods.editing.fix import Declined
from jaxfix.codemods.editing.syntax import opening_of
from jaxfix.codemods.rules.api_structure import arguments
from jaxfix.codemods.rules.api_structure.answers import Remedy, Retirement, check_retirement
from jaxfix.codemods.rules.context import Context
from jaxfix.codemods.rules.finding import Finding

_SHARED_WITH_JIT = ("fun", "static_argnums", "donate_argnums")
_ADVICE = (
    'Use jax.jit(f).lower(*args).compiler_ir("hlo"); axis_env becomes a shard_map, '
    "and return_shape a call of jax.eval_shape."
)


def check(context: Context, module: Module) -> Iterator[Finding]:
    return check_retirement(context, module, Retirement(["jax.xla_computation"], _rewrite, _ADVICE))


def _rewrite(context: Context, builder: FixBuilder, use: Expr) -> Remedy:
    call = arguments.direct_call(use)
    if other := next((k for k in call.keywords if k.arg not in _SHARED_WITH_JIT), None):
        raise Declined(f"jax.jit has nothing for {use.module.text(other)}")
    stage = arguments.Stage(use.module, call, call.args, 0)
    arguments.name_positionals(builder, stage, _SHARED_WITH_JIT[:2])
    removed = arguments.unname_function(builder, stage, "fun")
    builder.rename(use.module, use.node, "jax.jit")
    builder.edit_arguments(use.module, call, remove=removed, append=["keep_unused=True"])
    maker = use.at(call)
    for user in arguments.assigned_uses(context.evaluator, maker) or [maker]:
        if context.evaluator.definition(user) != maker:
            raise Declined(f"it is one of several functions at {context.where(user.module, user.node)}")
        run, module = arguments.direct_call(user), user.module
        builder.insert(module, opening_of(module, run) - 1, ".lower")
        builder.insert(module, module.span(run)[1], f".compiler_ir({builder.string(module, run, 'hlo')})")
    return Remedy("The fix lowers a jitted function; the module's name and the layout of its text differ.")
