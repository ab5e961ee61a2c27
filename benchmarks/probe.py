"""What the probe of `--run` costs in CPU time: on part of optax's own test suite, and in long loops.

Run it with a Python that has jaxfix's test dependencies: python benchmarks/probe.py
"""

import argparse
import importlib.util
import os
import resource
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from jaxfix.codemods.observe.runner import Program, runner_of

PYTHON = shlex.quote(sys.executable)
SUITES = "optax/schedules optax/losses/_regression_test.py optax/transforms/_clipping_test.py"

JITTED = """
import jax

mesh = jax.make_mesh((1,), ("i",))
mapped = jax.shard_map(lambda x: jax.lax.pmean(x + 1, "i"), mesh=mesh, in_specs=jax.P(), out_specs=jax.P())
step = jax.jit(mapped)
x = jax.device_put(0.0, jax.NamedSharding(mesh, jax.P()))
for _ in range(STEPS):
    x = step(x)
"""
# The worst case: every step is an event for the probe, and does next to nothing else.
WARNING = """
import warnings
import jax

step = jax.jit(lambda x: x + 1)
x = jax.numpy.zeros(())
for number in range(STEPS):
    warnings.warn(f"step {number % 100}", DeprecationWarning, stacklevel=2)
    x = step(x)
"""
JOBS = {
    "tests": f"{PYTHON} -m pytest -q -p no:cacheprovider {SUITES}",
    "jitted": f"{PYTHON} jitted.py",
    "warning": f"{PYTHON} warning.py",
}


def timed(job):
    def spent():
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    before, result = spent(), job()
    return spent() - before, result


def measure(name, command, runs):
    plain, probed = [], []
    for _ in range(runs):
        seconds, done = timed(lambda: subprocess.run(command, shell=True, capture_output=True))
        plain.append(seconds)
        with runner_of(Program(command, roots=[os.getcwd()])) as runner:
            seconds, run = timed(lambda: runner.run(""))
        probed.append(seconds)
        assert run.status == done.returncode and not run.unknown
    tests = f", {run.tests.passes} tests" if run.tests else ""
    cost = f"{min(probed) / min(plain) - 1:+.1%}"
    print(
        f"{name}{tests}: {min(plain):.1f} s, probed {min(probed):.1f} s ({cost}), {len(run.facts)} facts",
        flush=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", choices=JOBS)
    parser.add_argument("--steps", type=int, default=1_000_000)
    parser.add_argument("--runs", type=int, default=2)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(importlib.util.find_spec("optax").submodule_search_locations[0], f"{folder}/optax")
        os.chdir(folder)
        Path("jitted.py").write_text(f"STEPS = {options.steps}{JITTED}")
        Path("warning.py").write_text(f"STEPS = {options.steps}{WARNING}")
        # The probe keeps no bytecode of the project's files, so the plain runs must not either.
        os.environ["PYTHONDONTWRITEBYTECODE"] = "1"
        for name in options.only or JOBS:
            measure(name, JOBS[name], options.runs)
