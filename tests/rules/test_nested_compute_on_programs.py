"""Programs in many styles: each is rewritten, and run before and after under real JAX."""

import os
import re
from pathlib import Path

import pytest
from nested_compute_on_bench import Program, failures, module

SINE = {"hoist": "host", "inline": "device", "mixed": "host|device"}


def _programs():
    text = Path(__file__).with_name("nested_compute_on_programs.txt").read_text()
    for section in text.split("\n=== ")[1:]:
        heading, _, source = section.partition("\n")
        form, outcome, name, *options = heading.split()
        first, *rest = re.split(r"(?m)^--- (\S+)\n", source)
        files = {"app.py": first} | dict(zip(rest[::2], rest[1::2], strict=True))
        files = {path: module(form, code) for path, code in files.items()}
        places = {"sine": SINE.get(outcome, ""), "cosine": "device"}
        yield (
            f"{form}-{name}",
            (outcome, Program(form, files, places, "nograd" not in options, outcome != "keep")),
        )


PROGRAMS = dict(_programs())


@pytest.mark.parametrize("name", PROGRAMS)
def test_outcome(name, tmp_path):
    outcome, program = PROGRAMS[name]
    findings = program.rewrite(tmp_path)
    ways = {"hoist" if "fix hoists" in f["message"] else "inline" if f["fix"] else "report" for f in findings}
    assert ways == {"keep": set(), "mixed": {"hoist", "inline"}}.get(outcome, {outcome}), findings


@pytest.mark.jax
def test_values_gradients_and_placements_under_jax(tmp_path):
    stride = 1 if os.environ.get("HYPOTHESIS_PROFILE") == "long" else 16  # compiling them all takes a minute
    for name in list(PROGRAMS)[::stride]:
        PROGRAMS[name][1].rewrite(tmp_path / name)
    assert failures(tmp_path) == {}
