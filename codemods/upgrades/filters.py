"""The rules whose data may apply to a file, told without parsing it."""

from __future__ import annotations

import re
from functools import lru_cache

from jaxfix.codemods.analysis.skim import Skim
from jaxfix.codemods.catalogue.libraries import JAX, LIBRARIES
from jaxfix.codemods.checking.settings import Settings
from jaxfix.codemods.upgrades.names import filters
from jaxfix.codemods.upgrades.names.rejection import rule_for
from jaxfix.codemods.upgrades.recipes import loading


@lru_cache(maxsize=1)  # the rules ask in turn
def rules(skim: Skim, settings: Settings) -> set[str]:
    lost = filters.rejected_names(skim, settings) | filters.lost_modules(skim, settings)
    found = {rule_for(name, "moved-name") for name in lost | filters.lost_options(skim, settings)}
    if "moved-name" in found:
        found |= {"removed-name", *(recipe.rule for recipe in loading.shipped(JAX, "successors"))}
    found |= {rule_for(name, "changed-parameter") for name in filters.suspect_functions(skim, settings)}
    dated = loading.candidates(skim, settings)
    return found | {recipe.rule if library else loading.PROJECT_RULE for library, recipe, _ in dated}


@lru_cache(maxsize=1)
def answering(error: str) -> set[str]:
    """The rules with a recipe for an error."""
    recipes = (recipe for library in LIBRARIES.values() for recipe in loading.shipped(library))
    return {recipe.rule for recipe in recipes if recipe.error and re.search(recipe.error, error)}
