"""`pjit` becomes `jax.jit`: alone if its shardings carry their mesh, or else along with `with mesh:`."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from jaxfix.codemods.analysis.module import Module
from jaxfix.codemods.analysis.values import Expr
from jaxfix.codemods.checking.context import Context
from jaxfix.codemods.checking.finding import Finding
from jaxfix.codemods.editing.builder import FixBuilder
from jaxfix.codemods.upgrades.constructs import PJIT, answers, arguments, pjit_calls
from jaxfix.codemods.upgrades.constructs.answers import Remedy, Retirement, answer
from jaxfix.codemods.upgrades.constructs.arguments import Stage
from jaxfix.codemods.upgrades.constructs.mesh_family import ADVICE, verdict_for

_KEYWORDS_RENAMED, _KEYWORDS_REMOVED = (0, 4, 4), (0, 4, 14)
_JIT_TAKES_SHARDINGS = (0, 4, 6)
_KEYWORD_PROBLEM = (
    "pjit lost in_axis_resources= and out_axis_resources= in JAX 0.4.14, so this raises TypeError."
)


def check(context: Context, module: Module) -> Iterator[Finding]:
    is_stale = answers.is_stale(context, PJIT)
    for use in answers.live_uses(context, module, [PJIT]):
        if is_stale and not answers.alias_made_by(use):
            yield _check_use(context, use)
        for stage in (
            arguments.stages(context.analysis, use) if context.settings.target >= _KEYWORDS_REMOVED else ()
        ):
            written = [keyword for keyword in stage.call.keywords if keyword.arg in pjit_calls.OLD_KEYWORDS]
            spread = [found[0].node for found in pjit_calls.spread_old_keywords(context, stage)]
            for old in [*written, *spread][:1]:
                rename = partial(_rename_keywords, context, stage)
                advice = "Use in_shardings= and out_shardings=."
                yield answer(context, stage.module, old, _KEYWORD_PROBLEM, rename, advice)
    if is_stale:
        yield from answers.check_leftovers(context, module, Retirement([PJIT], _rewrite, ADVICE))


def _check_use(context: Context, use: Expr) -> Finding:
    kinds = pjit_calls.sharding_kinds(context, use)
    if kinds == {"named"} or ("spec" not in kinds and not verdict_for(context, use.module).has_entries):
        return answers.use_finding(context, use, Retirement([PJIT], _rewrite, ADVICE))
    return verdict_for(context, use.module).outcome.of_use(context, use)


def _rewrite(context: Context, builder: FixBuilder, use: Expr) -> Remedy:
    pjit_calls.rewrite_pjit(context, builder, use, is_under_a_mesh=False)
    return Remedy("It needs no mesh context, so the fix calls jax.jit.", _JIT_TAKES_SHARDINGS)


def _rename_keywords(context: Context, stage: Stage, builder: FixBuilder) -> Remedy:
    pjit_calls.rename_old_keywords(builder, stage)
    for spread, old, value in pjit_calls.spread_old_keywords(context, stage):
        pjit_calls.rename_spread_keyword(context, builder, spread, old, value)
    return Remedy("The fix renames them to in_shardings= and out_shardings=.", _KEYWORDS_RENAMED)
