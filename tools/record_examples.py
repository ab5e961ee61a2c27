"""python -m tools.record_examples: run new or changed recipe examples on their old releases, with uv.

The values go to tests/recipe_values/, where the tests compare today's results with them.
"""

import hashlib
import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from jaxfix.codemods.analysis.versions import parse_version
from jaxfix.codemods.upgrades.recipes.loading import DATA
from jaxfix.codemods.upgrades.recipes.reading import Recipe, parse

TESTS = Path(__file__).resolve().parent.parent / "tests"
PRELUDE = "import jax\nimport jax.numpy as jnp\nimport numpy as np\n"


def recipe_files() -> Iterator[tuple[Path, list[Recipe]]]:
    """Each with its path below the data folder."""
    for path in sorted(Path(DATA).rglob("*.toml")):
        if path.parent.name != "tables":
            yield path.relative_to(DATA), parse(path.read_text(), str(path))


def program(recipe: Recipe) -> str:
    return f"{PRELUDE}{recipe.example.strip()}\n"


def key(recipe: Recipe) -> str:
    return hashlib.sha256(f"{recipe.ran_on}\n{recipe.example}".encode()).hexdigest()[:12]


def values_file(path: Path) -> Path:
    return TESTS / "recipe_values" / f"{'-'.join(path.with_suffix('').parts)}.json"


def recorded(path: Path) -> dict[str, Any]:
    return json.loads(values_file(path).read_text())["values"] if values_file(path).exists() else {}


def interpreter(requirements: str) -> list[str]:
    """Old releases of JAX have no upper bounds, so their contemporaries are named here."""
    pinned = re.search(r"\bjax==(\S+)", requirements)
    release = pinned[1] if pinned else sys.exit(f"ran_on = {requirements!r} does not pin jax")
    is_old = parse_version(release) < (0, 4, 26)
    pins = [*requirements.split(), f"jaxlib<={release}", *(["numpy<2", "scipy<1.12"] if is_old else [])]
    python = "3.10" if is_old else "3.12"
    return [
        "uv",
        "run",
        "-q",
        "--no-project",
        "--isolated",
        "-p",
        python,
        *(f"--with={p}" for p in pins),
        "python",
    ]


def outcomes(requirements: str, programs: list[str]) -> list[dict[str, Any]]:
    with tempfile.TemporaryDirectory() as folder:
        exchange = Path(folder, "programs.json")
        exchange.write_text(json.dumps(programs))
        command = [*interpreter(requirements), str(TESTS / "example_values.py"), str(exchange)]
        devices = {"JAX_PLATFORMS": "cpu", "XLA_FLAGS": "--xla_force_host_platform_device_count=8"}
        subprocess.run(command, check=True, cwd=folder, env=os.environ | devices)
        return list(json.loads(exchange.read_text()))


def run(requirements: str, recipes: list[Recipe]) -> Iterator[tuple[str, Any]]:
    for recipe, outcome in zip(recipes, outcomes(requirements, list(map(program, recipes))), strict=True):
        if "value" in outcome:
            yield key(recipe), outcome["value"]
        else:
            print(f"fails on {requirements}: {outcome['error']}\n{recipe.example.strip()}\n", file=sys.stderr)


def main() -> None:
    files = {path: [recipe for recipe in recipes if recipe.ran_on] for path, recipes in recipe_files()}
    values = {name: value for path in files for name, value in recorded(path).items()}
    pending = [recipe for recipes in files.values() for recipe in recipes if key(recipe) not in values]
    for requirements in sorted({recipe.ran_on for recipe in pending}):
        values.update(run(requirements, [recipe for recipe in pending if recipe.ran_on == requirements]))
    for path, recipes in files.items():
        names = [name for name in dict.fromkeys(map(key, recipes)) if name in values]
        rows = ",\n".join(f'"{name}": {json.dumps(values[name])}' for name in names)
        if rows:
            values_file(path).write_text(f'{{"format": 1, "values": {{\n{rows}\n}}}}\n')
    sys.exit(any(key(recipe) not in values for recipe in pending))


if __name__ == "__main__":
    main()
