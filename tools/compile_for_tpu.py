"""Compile every rewritten golden kernel with the real TPU compiler. No TPU is needed, only `jax[tpu]`.

Each `before/` is rewritten afresh for the installed JAX. Its `check.py` then runs as usual, except that
whatever it lowers for a TPU is also compiled. Name rule or case folders to compile only those.
"""

import os
import runpy
import shutil
import subprocess
import sys
import tempfile
import tomllib
from importlib.metadata import version
from pathlib import Path

GOLDEN = Path(__file__).resolve().parents[1] / "golden"
RULES = ("rank1-block-shape", "block-shape")
TOPOLOGIES = {
    "v4": "v4:2x2x1",
    "v5e": "v5e:2x2",
    "v5p": "v5p:2x2x1",
    "v6e": "v6e:2x2",
    "7x": "tpu7x:2x2x1",
}
ENVIRONMENT = {
    "TPU_SKIP_MDS_QUERY": "1",  # without it, libtpu asks a cloud metadata server
    "JAX_PLATFORMS": "cpu",
    "TPU_ACCELERATOR_TYPE": "v5litepod-4",
    "TPU_WORKER_HOSTNAMES": "localhost",
}


def compile_on(chip, function, arguments):
    import jax
    import numpy as np
    import tpu
    from jax.experimental import topologies

    device = topologies.get_topology_desc(TOPOLOGIES[chip], "tpu").devices[0]
    mesh = jax.sharding.Mesh(np.array([device]), ("chip",))
    sharding = jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec())
    shapes = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=sharding), arguments)
    with tpu.target(chip):
        jax.jit(function).lower(*shapes).compile()


def run_check(case, tree):
    """Run a case's check on a tree, and return the chip of each program that it compiled."""
    import tpu

    lower, compiled = tpu.lower, []

    def lower_and_compile(function, *arguments, chip="v5e", **options):
        calls = lower(function, *arguments, chip=chip, **options)
        # libtpu has no topology for the other chips. A size that suits one of them suits v5e too.
        compiled.append(chip if chip in TOPOLOGIES else "v5e")
        compile_on(compiled[-1], function, arguments)
        return calls

    tpu.lower = lower_and_compile
    sys.path.insert(0, str(tree))
    try:
        runpy.run_path(str(case / "check.py"))
    finally:
        tpu.lower = lower
        sys.path.remove(str(tree))
        for name in {path.relative_to(tree).parts[0].removesuffix(".py") for path in tree.rglob("*.py")}:
            for loaded in [module for module in sys.modules if module.partition(".")[0] == name]:
                del sys.modules[loaded]
    return compiled


def rewritten_cases(folders):
    """The cases that have a fix and that run under the installed JAX, each with its arguments."""
    from packaging.specifiers import SpecifierSet

    for manifest in sorted(path for folder in folders for path in folder.rglob("case.toml")):
        case = tomllib.loads(manifest.read_text())
        runs = SpecifierSet(case.get("runs", "==" + case.get("jax", "0.12.1")))
        if case["expect"] == "fix" and version("jax") in runs:
            yield manifest.parent, case.get("args", [])


def main():
    os.environ.update(ENVIRONMENT)
    sys.path.insert(0, str(GOLDEN / "support"))
    sys.dont_write_bytecode = True
    cases = list(
        rewritten_cases([Path(name).resolve() for name in sys.argv[1:]] or [GOLDEN / r for r in RULES])
    )
    chips, failures = [], 0
    for case, arguments in cases:
        with tempfile.TemporaryDirectory() as scratch:
            tree = Path(shutil.copytree(case / "before", Path(scratch) / "tree"))
            command = [sys.executable, "-m", "jaxfix", "--target-jax", version("jax"), *arguments, "."]
            subprocess.run(command, cwd=tree, capture_output=True, check=False)
            try:
                chips += run_check(case, tree)
            except Exception as error:
                failures += 1
                print(f"{case.parent.name}/{case.name}: {type(error).__name__}: {str(error)[:300]}")
    print(
        f"{len(cases) - failures}/{len(cases)} cases, {len(chips)} programs compiled "
        f"for {', '.join(sorted(set(chips)))} (JAX {version('jax')})"
    )
    return int(failures > 0 or not chips)


if __name__ == "__main__":
    sys.exit(main())
