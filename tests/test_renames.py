"""The tables of renames, old against new. `python -m tools.record_renames` keeps the old side."""

import json
import re
from pathlib import Path

import pytest
import real_jax
from example_runs import INSTALLED, is_close, outcomes_of

from jaxfix.codemods.catalogue.libraries import LIBRARIES
from jaxfix.codemods.checking.settings import Settings
from jaxfix.codemods.upgrades.names.rejection import is_rejected
from jaxfix.codemods.upgrades.names.successors import successor
from jaxfix.codemods.upgrades.recipes import loading
from tools.record_renames import RECORD, USES, program

OLD = json.loads(RECORD.read_text())
# What needs a GPU or tensorstore cannot be used here, and a kernel's own helpers have no callers outside it.
UNUSABLE = re.compile(r"mosaic[._]gpu|triton|pallas\.gpu|array_serialization|pallas\.ops\.|fuser")


def safe_renames():
    settings = Settings(real_jax.RELEASE, real_jax.RELEASE, frozenset())
    for name in OLD["names"]:
        found = is_rejected(name, settings) and not UNUSABLE.search(name) and successor(name, settings)
        if found and found.to and not found.unsafe:
            yield name, found.to


def allows_the_same_uses(old, new):
    """Whether it is the same definition, and takes at least the calls that it took."""
    calls, new_calls = old[2], new[2] or old[2]
    return old[:2] == new[:2] and (not calls or (new_calls[0] <= calls[0] and calls[1] <= new_calls[1]))


@pytest.mark.jax
def test_a_successor_that_differs_has_a_use_that_is_run():
    renames = dict(safe_renames())
    describing = Path(__file__).with_name("rename_audit.py").read_text()
    (described,) = outcomes_of([f"{describing}\n[describe(name) for name in {list(renames.values())}]"])
    recipes = [one for library in LIBRARIES.values() for one in loading.shipped(library, "successors")]
    exercised = set(re.findall(r"\w+", " ".join([*OLD["uses"], *(recipe.example for recipe in recipes)])))
    unexercised = [
        (name, OLD["names"][name], new)
        for name, new in zip(renames, described["value"], strict=True)
        if not (new and (allows_the_same_uses(OLD["names"][name], new) or name.split(".")[-1] in exercised))
    ]
    assert len(renames) > 100 and not unexercised, "\n".join(map(str, unexercised))


@pytest.mark.jax
def test_after_the_safe_fixes_each_use_gives_its_old_value_or_is_still_reported(tree):
    uses = {}
    for group, (requirements, listed) in enumerate(USES.items()):
        tree.write({f"{group}/requirements.txt": "\n".join(requirements.split())})
        uses |= {f"{group}/use_{number}.py": use for number, use in enumerate(listed)}
    tree.write({path: program(use) for path, use in uses.items()})
    run = tree.run("--format=json", "--jobs=1", "--ignore=dependency-pin", *INSTALLED, jax=real_jax.VERSION)
    reported = {finding["path"] for finding in run.findings if finding["rule"] != "changed-meaning"}
    paths = [path for path in uses if path not in reported]
    wrong = [
        f"{tree.read(path)}gives {outcome}, and gave {OLD['uses'][uses[path]]}"
        for path, outcome in zip(paths, outcomes_of(list(map(tree.read, paths))), strict=True)
        if not ("value" in outcome and is_close(outcome["value"], OLD["uses"][uses[path]]))
    ]
    assert not wrong, "\n\n".join(wrong)
    assert len(paths) > 0.75 * len(uses), sorted(uses[path] for path in reported)
