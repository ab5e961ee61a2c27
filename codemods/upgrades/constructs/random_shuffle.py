"""`jax.random.shuffle` mixed each slice on its own, which `permutation` does only when asked."""

from __future__ import annotations

from collections.abc import Iterator

from jaxfix.codemods.analysis.module import Module
from jaxfix.codemods.analysis.values import Expr
from jaxfix.codemods.checking.context import Context
from jaxfix.codemods.checking.finding import Finding
from jaxfix.codemods.editing.builder import FixBuilder
from jaxfix.codemods.upgrades.constructs import arguments
from jaxfix.codemods.upgrades.constructs.answers import Remedy, Retirement, check_retirement

_NEW, _KEYWORD = "jax.random.permutation", "independent=True"
_ADVICE = f"Use {_NEW} with {_KEYWORD}; without that, whole rows move."


def check(context: Context, module: Module) -> Iterator[Finding]:
    return check_retirement(context, module, Retirement(["jax.random.shuffle"], _rewrite, _ADVICE))


def _rewrite(context: Context, builder: FixBuilder, use: Expr) -> Remedy:
    module, function = use.module, builder.spell(use.module, use.node, _NEW)
    if stage := next(arguments.stages(context.analysis, use), None):
        builder.edit_arguments(module, stage.call, append=[_KEYWORD])
    else:
        function = f"{builder.spell(module, use.node, 'functools.partial')}({function}, {_KEYWORD})"
    builder.replace(module, use.node, function)
    return Remedy(f"The fix calls {_NEW} with {_KEYWORD}, which mixes in the same way.", (0, 2, 26))
