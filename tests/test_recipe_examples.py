"""Each shipped recipe's example: fixed and run today, it gives the value recorded on its old release."""

from functools import cache
from unittest import mock

import pytest
import real_jax
from example_runs import INSTALLED, is_close, outcomes_of
from harness import NEWEST, scratch_tree

from jaxfix.codemods.analysis.versions import format_version
from jaxfix.codemods.checking.settings import Settings
from jaxfix.codemods.engine.registry import RULES
from jaxfix.codemods.upgrades.names.rejection import is_rejected
from jaxfix.codemods.upgrades.names.successors import successor
from jaxfix.codemods.upgrades.recipes.choosing import Choice
from tools.record_examples import key, program, recipe_files, recorded

FILES = dict(recipe_files())
RECIPES = [(path, number, recipe) for path in FILES for number, recipe in enumerate(FILES[path], 1)]
EVERY_RECIPE = pytest.mark.parametrize(
    "entry", RECIPES, ids=lambda entry: f"{entry[0].as_posix()}-{entry[1]}"
)


@cache
def fixed(recipe, release, *targets):
    """The example after every fix, and whether this very recipe was chosen."""
    pins = recipe.ran_on or "jax==0.2.0" * recipe.silent
    files = {"example.py": program(recipe), "requirements.txt": "\n".join(pins.split())}
    with (
        scratch_tree(files) as tree,
        mock.patch.object(Choice, "write", autospec=True, side_effect=Choice.write) as write,
    ):
        run = tree.run(
            "--unsafe-fixes", "--no-cache", "--ignore", "dependency-pin", *targets, "example.py", jax=release
        )
        assert run.status != 2, run.stderr
        chosen = (
            call.args[0].recipe._replace(
                before=recipe.before, if_unknown=recipe.if_unknown, filter_value=recipe.filter_value
            )
            for call in write.call_args_list
        )
        return tree.read("example.py"), recipe in chosen


@pytest.fixture(scope="module")
def outcomes():
    rewritten = {recipe: fixed(recipe, real_jax.VERSION, *INSTALLED) for _, _, recipe in RECIPES}
    results = zip(rewritten.items(), outcomes_of([text for text, _ in rewritten.values()]), strict=True)
    return {recipe: (*pair, outcome) for (recipe, pair), outcome in results}


@pytest.mark.jax
def test_every_example_gives_its_old_value_or_is_reported(outcomes):
    problems = []
    for path, number, recipe in RECIPES:
        text, was_chosen, outcome = outcomes[recipe]
        old = recorded(path)[key(recipe)] if recipe.ran_on else True
        is_same = "value" in outcome and is_close(outcome["value"], old) and not outcome["warnings"]
        is_left = (
            was_chosen
            and (not recipe.has_rewrite or recipe.if_unknown == "report")
            and text == program(recipe)
        )
        if is_same == is_left:
            problems.append(f"{path}, entry {number}:\n{text}gives {outcome}, and gave {old}")
    assert not problems, "\n\n".join(problems)


@EVERY_RECIPE
def test_its_example_shows_it(entry):
    path, _, recipe = entry
    assert RULES[recipe.rule].has_recipes
    assert recipe.example and (not recipe.ran_on or key(recipe) in recorded(path)), (
        "run tools.record_examples"
    )
    assert (recipe.since or recipe.warns) or path.parent.name in ("successors", "parameters")
    start = recipe.since or recipe.warns
    own = [format_version(start)] if start and path.parts[0] == "jax" else []
    assert fixed(recipe, real_jax.VERSION, *INSTALLED)[1] or any(fixed(recipe, r)[1] for r in [*own, NEWEST])


def test_a_name_that_the_catalogue_reports_has_its_recipes_among_the_successors():
    """A recipe with a release of its own would give the place a second finding."""
    settings = Settings(real_jax.RELEASE, real_jax.RELEASE, frozenset())
    dated = (recipe for _, _, recipe in RECIPES if recipe.since or recipe.warns)
    names = {pattern.name for recipe in dated for pattern in recipe.before}
    assert [name for name in names if is_rejected(name, settings) and not successor(name, settings)] == []
