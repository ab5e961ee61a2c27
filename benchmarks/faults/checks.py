"""Ask real JAX whether a tree fails, and whether it gives the values of the repaired code."""

import json
import math
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple, TypedDict

from trees import CACHE, HERE, Fault, build, digest, sources

JAX = "0.12.1"
ENVIRONMENT = os.environ | {
    "JAX_DISABLE_MOST_OPTIMIZATIONS": "1",  # compiling takes longer than running
    "JAX_PLATFORMS": "cpu",
    "JAX_NUM_CPU_DEVICES": "4",
    "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    "PYTHONDONTWRITEBYTECODE": "",
    "TPU_SKIP_MDS_QUERY": "1",
}


class Value(TypedDict):
    type: str
    numbers: list[float]


class Outcome(NamedTuple):
    errors: list[str]
    values: list[Value] | None
    placed: list[str]

    def fails_with(self, error: str) -> bool:
        return bool(self.errors) and error in self.errors[0]


def outcome(fault: Fault, tree: Path) -> Outcome:
    """What the tree does. It is cached by content, so that JAX runs once for each distinct rewrite."""
    script = HERE / "under_jax.py"
    pins = (HERE / "requirements.txt").read_text()
    stored = CACHE / "outcomes" / digest(sources(tree), fault.driver, fault.values, script.read_text(), pins)
    if not stored.exists():
        stored.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=stored.parent) as scratch:
            output = Path(scratch, "outcome.json")
            command = [sys.executable, str(script), fault.driver, fault.values, str(output)]
            ran = subprocess.run(command, cwd=tree, env=ENVIRONMENT, capture_output=True, text=True)
            if ran.returncode < 0:  # the machine's doing, perhaps: neither a verdict nor one to keep
                raise RuntimeError(f"{fault.name}: signal {-ran.returncode} ended the check\n{ran.stderr}")
            if not output.exists():
                return Outcome([f"the check ended early: {ran.stderr[-300:]}"], None, [])
            output.replace(stored)
    return Outcome(**json.loads(stored.read_text()))


def reference(fault: Fault) -> Outcome:
    with tempfile.TemporaryDirectory() as scratch:
        return outcome(fault, build(fault, Path(scratch), repaired=True))


def difference(found: list[Value] | None, wanted: list[Value] | None) -> str | None:
    if found is None or wanted is None or len(found) != len(wanted):
        return "values are missing"
    for index, (value, right) in enumerate(zip(found, wanted, strict=True)):
        if value["type"] != right["type"]:
            return f"value {index} is {value['type']!r}, not {right['type']!r}"
        for number, expected in zip(value["numbers"], right["numbers"], strict=True):
            if not math.isclose(number, expected, rel_tol=1e-4, abs_tol=1e-4):  # NaN is close to nothing
                return f"value {index} holds {number}, not {expected}"
    return None


def defect(fault: Fault, rewritten: Outcome) -> str | None:
    """Why a rewritten tree is not a repair."""
    if rewritten.errors:
        return rewritten.errors[0]
    if lost := sorted(set(fault.placed or ()) - set(rewritten.placed)):
        return f"no longer runs {', '.join(lost)}"
    return difference(rewritten.values, reference(fault).values)


def confirm(fault: Fault) -> str | None:
    """Why a fault is not a fair one: the repaired code must pass, and the faulty code fail as it says."""
    repaired = reference(fault)
    if problem := repaired.errors[0] if repaired.errors else difference(repaired.values, repaired.values):
        return f"the repaired code: {problem}"
    with tempfile.TemporaryDirectory() as scratch:
        faulty = outcome(fault, build(fault, Path(scratch)))
    if not faulty.fails_with(fault.error):
        return f"the faulty code: {faulty.errors[0] if faulty.errors else 'it passes'}"
    if absent := sorted(set(fault.placed or ()) - {*faulty.placed, *repaired.placed}):
        return f"nothing runs {', '.join(absent)}"
    if fault.rule == "block-shape" and (problem := difference(faulty.values, repaired.values)):
        return f"the faulty kernel, interpreted: {problem}"
    return None
