"""`with mesh:` becomes `with jax.set_mesh(mesh):`, together with the code that reads the mesh."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from jaxfix.codemods import catalogue
from jaxfix.codemods.analysis.module import Module
from jaxfix.codemods.analysis.values import Expr
from jaxfix.codemods.checking.context import Context
from jaxfix.codemods.checking.finding import Finding
from jaxfix.codemods.editing.builder import FixBuilder
from jaxfix.codemods.editing.fix import Declined
from jaxfix.codemods.upgrades.constructs import MESH_READERS, RESOURCE_ENV, answers
from jaxfix.codemods.upgrades.constructs.answers import Remedy, Retirement
from jaxfix.codemods.upgrades.constructs.filters import WITH_MESH_WARNS, may_enter_a_mesh
from jaxfix.codemods.upgrades.constructs.mesh_entries import entries_in
from jaxfix.codemods.upgrades.constructs.mesh_family import ADVICE, rewrite_alone, verdict_for
from jaxfix.codemods.upgrades.constructs.mesh_readers import readers_in

_SURVIVOR = MESH_READERS[0]
_PROBLEM = "`with mesh:` is deprecated since JAX 0.10.1, so entering it warns."


def check(context: Context, module: Module) -> Iterator[Finding]:
    is_wanted = context.settings.target >= WITH_MESH_WARNS and may_enter_a_mesh(module.code)
    for entry in entries_in(context, module) if is_wanted else ():
        if entry.is_mesh and (verdict := verdict_for(context, module)).is_joint:
            yield verdict.outcome.finding(context, *entry.mesh[:2], _PROBLEM, severity="warning")
        elif entry.is_mesh:
            outcome = answers.attempt(context, partial(rewrite_alone, context, entry), ADVICE)
            yield outcome.finding(context, *entry.mesh[:2], _PROBLEM, severity="warning")
    stale = [name for name in (*MESH_READERS, RESOURCE_ENV) if answers.is_stale(context, name)]
    for use in answers.live_uses(context, module, stale):
        if not answers.alias_made_by(use):
            yield from _check_reader(context, use)
    retirement = Retirement(stale, _move, ADVICE)
    yield from answers.check_leftovers(context, module, retirement)


def _check_reader(context: Context, use: Expr) -> Iterator[Finding]:
    module, name = use.module, context.analysis.name(use)
    is_setter = name == RESOURCE_ENV and "thread_resources" in module.text(module.statement(use.node))
    if name in MESH_READERS[1:] and not _sets_the_mesh(use):
        outcome = answers.attempt(context, partial(_move, context, use=use), ADVICE)
    elif is_setter or use in readers_in(context, module):
        outcome = verdict_for(context, module).outcome
    else:
        outcome = answers.attempt(context, _decline, ADVICE)
    yield outcome.of_use(context, use)


def _sets_the_mesh(use: Expr) -> bool:
    return "ResourceEnv" in use.module.text(use.module.statement(use.node))


def _move(context: Context, builder: FixBuilder, use: Expr) -> Remedy:
    """The same object lives on in another module, so the code runs again before the family is changed."""
    builder.rename(use.module, use.node, _SURVIVOR)
    warns = catalogue.state(_SURVIVOR, context.settings.target) == "warns"
    return Remedy(f"The fix uses {_SURVIVOR}, the same object{', which is deprecated too' if warns else ''}.")


def _decline(builder: FixBuilder) -> Remedy:
    raise Declined("it serves something other than finding the one current mesh", "reads-more-than-mesh")
