"""Whether a recipe applies at a match, and the fix that it then makes."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable
from functools import partial
from itertools import takewhile
from typing import NamedTuple

from jaxfix.codemods import catalogue
from jaxfix.codemods.analysis.facts import Raised
from jaxfix.codemods.analysis.values import Call, Expr
from jaxfix.codemods.analysis.versions import Version
from jaxfix.codemods.catalogue.libraries import JAX, library_of
from jaxfix.codemods.catalogue.releases import known_releases
from jaxfix.codemods.checking.context import Context
from jaxfix.codemods.checking.targets import exists, target_for
from jaxfix.codemods.editing.builder import FixBuilder
from jaxfix.codemods.editing.fix import Declined
from jaxfix.codemods.upgrades.recipes.conditions import Verdict, decide, decide_at, holds
from jaxfix.codemods.upgrades.recipes.loading import passes_filter
from jaxfix.codemods.upgrades.recipes.matching import Match, match_at
from jaxfix.codemods.upgrades.recipes.patterns import Parameters
from jaxfix.codemods.upgrades.recipes.reading import Recipe
from jaxfix.codemods.upgrades.recipes.uses import is_used_as
from jaxfix.codemods.upgrades.recipes.writing import Risk, Writer

OBSERVED = Risk("observed", "A run showed the value, and other inputs may differ.")
_CALLERS_UNKNOWN = Risk(
    "callers-unknown", "The source does not show every way in which this place is reached."
)
_RISKS = {
    Verdict.UNKNOWN: Risk("value-unknown", "The source does not show that the value is of this kind."),
    Verdict.SEEN: OBSERVED,
    Verdict.SOMETIMES: Risk("value-varies", "Not every value that reaches this place is of this kind."),
}


class Choice(NamedTuple):
    recipe: Recipe
    match: Match
    verdict: Verdict
    items: list[ast.expr]  # those that `each` picked

    def write(self, context: Context, builder: FixBuilder, name_text: str = "") -> list[Risk]:
        recipe, is_unknown = self.recipe, self.verdict is Verdict.UNKNOWN
        if not recipe.has_rewrite:
            raise Declined("it needs a change by hand", recipe.reason or "needs-judgement")
        if is_unknown and recipe.if_unknown == "report":
            raise Declined("the source does not show what the value is", "value-unknown")
        for name in recipe.names:
            if exists(name, context.settings) is False:
                raise Declined(
                    f"{target_for(name, context.settings).title} has no {name}", "successor-missing"
                )
        risks = Writer(context, builder, recipe, self.match).write(self.items, name_text)
        is_trusted = recipe.if_unknown == "fix" if is_unknown else recipe.harmless
        if self.verdict in _RISKS and not is_trusted:
            risks.append(_RISKS[self.verdict])
        is_safe = holds(
            recipe.safe_if, partial(is_used_as, context, Expr(self.match.module, self.match.node))
        )
        if is_safe is None:
            risks.append(_CALLERS_UNKNOWN)
        return [Risk(recipe.reason or "behaviour-differs", "")] * (recipe.unsafe or is_safe is False) + risks


def choose(context: Context, recipe: Recipe, match: Match) -> Choice | None:
    module, analysis, verdict, items = match.module, context.analysis, Verdict.YES, []
    has_raised = bool(recipe.error) and _has_raised(context, match, recipe.error)
    if recipe.must_raise and not has_raised:
        return None
    if recipe.each:
        conditions = dict(recipe.when).get(recipe.each, ())
        verdicts = {
            item: decide_at(analysis, Expr(module, item), conditions) for item in match.items(recipe.each)
        }
        best = max(verdicts.values(), default=Verdict.NO)
        least = Verdict.UNKNOWN if best is Verdict.UNKNOWN or recipe.if_unknown == "fix" else Verdict.SEEN
        items = [item for item in verdicts if verdicts[item] >= least and not isinstance(item, ast.Starred)]
        verdict = min(map(verdicts.__getitem__, items), default=Verdict.NO)
    for name, conditions in recipe.when:
        if name != recipe.each and verdict:
            verdict = min(verdict, decide(analysis, match, name, conditions))
    if verdict is Verdict.UNKNOWN and has_raised:
        verdict = Verdict.SEEN
    if not verdict or (
        verdict is Verdict.UNKNOWN and (recipe.if_unknown == "skip" or _is_foreign(context, recipe, match))
    ):
        return None
    is_used_so = holds(recipe.use, partial(is_used_as, context, Expr(module, match.node)))
    return Choice(recipe, match, verdict, items) if is_used_so else None


def _has_raised(context: Context, match: Match, error: str) -> bool:
    """At the match, or at the attribute on the way to it that is missing."""
    above = () if match.root is match.node else match.module.ancestors(match.root)
    nodes = [match.node, *takewhile(lambda node: node is not match.node, above)]
    facts = (fact for node in nodes for fact, _ in context.analysis.facts.through(match.module, node))
    return any(isinstance(fact.data, Raised) and re.search(error, fact.data.text) for fact in facts)


def _is_foreign(context: Context, recipe: Recipe, match: Match) -> bool:
    """Whether an unknown object may have the attribute anyway: from another library, or from the project."""
    word, project = match.pattern.word.encode(), context.project
    if recipe.rule != "removed-attribute" or not (match.pattern.receiver and word):
        return False
    made = context.analysis.value(Expr(match.module, match.root))
    if isinstance(made, Call) and made.name and library_of(made.name) is not JAX:
        return True
    if re.search(rb"(?:has|get)attr\([^\n,]*, *['\"]%b['\"]" % word, match.module.code):
        return True
    is_method = isinstance(next(iter(match.pattern.steps[1:]), None), Parameters)
    spellings = [f"def {match.pattern.word}", *[f"self.{match.pattern.word} ="] * (not is_method)]
    return bool(project.files_naming(*spellings))


def first_choice(context: Context, recipes: Iterable[Recipe], name: Expr) -> Choice | None:
    """Among recipes that start from the name which an expression stands for."""
    for recipe in recipes:
        match = passes_filter(recipe, name.module.code) and match_at(context.analysis, name, recipe.before[0])
        if match and (choice := choose(context, recipe, match)):
            return choice
    return None


def oldest_jax(names: Iterable[str], target: Version, needs: Version | None = None) -> Version | None:
    """The first release that has all of some names, unless every release does."""
    lives = (catalogue.life(name, target) for name in names if library_of(name) is JAX)
    first = max([needs or known_releases()[0], *(life.first for life in lives if life)])
    return first if first > known_releases()[0] else None


def action(recipe: Recipe) -> str:
    """What the fix does, as words that follow "The fix"."""
    if recipe.after == "":
        return "deletes it"
    if recipe.after in recipe.before[0].variables:
        return f"keeps only its argument {recipe.after}"
    if recipe.helper:
        return "uses a helper of the module's own"
    changes = [_passed(name, text) for name, text in recipe.arguments]
    if recipe.to or recipe.after:
        new = recipe.to or "; ".join((recipe.after or "").strip().splitlines())
        return f"uses {new}" + f" with {' and '.join(changes)}" * bool(changes)
    return f"passes {' and '.join(changes)}"


def _passed(name: str, text: str) -> str:
    if not text or re.match(r"\w+=", text):
        return text or f"no {name}"
    return f"{text} in place of {name}" if re.search(rf"\b{name}\b", text) else f"{name}={text}"
