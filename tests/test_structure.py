"""The shape of the codebase, as docs/architecture.md gives it."""

import ast
import functools
import graphlib
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from jaxfix.codemods.engine.registry import RULES

ROOT = Path(__file__).resolve().parent.parent
FOLDERS = "engine rules upgrades checking catalogue editing observe models analysis sources"
LAYERS = ["cli", *(f"codemods/{name}" for name in FOLDERS.split())]
SOURCES = sorted(path.relative_to(ROOT) for top in ("cli", "codemods") for path in (ROOT / top).rglob("*.py"))


def layer(path):
    return max(
        (index for index, folder in enumerate(LAYERS) if f"{path}/".startswith(f"{folder}/")), default=0
    )


@functools.cache
def imported(path, on_load=False):
    return list(_imported(path, on_load))


def _imported(path, on_load):
    tree = ast.parse((ROOT / path).read_text())
    for node in tree.body if on_load else ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            assert not node.level or "probe" in path.parts, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def test_imports_run_only_down_the_layers():
    upward = [
        (str(path), name)
        for path in SOURCES
        for name in imported(path)
        if name.startswith(("jaxfix.cli", "jaxfix.codemods"))
        and layer(name.removeprefix("jaxfix.").replace(".", "/")) < layer(path.as_posix())
    ]
    assert upward == []


@pytest.mark.parametrize("banned", ["jax", "jaxlib", "numpy"])
def test_the_product_never_imports_jax(banned):
    assert [
        path for path in SOURCES if any(name.partition(".")[0] == banned for name in imported(path))
    ] == []


def test_only_the_command_prints():
    printing = re.compile(r"^\s*print\(|sys\.std(out|err)|import click", re.MULTILINE)
    assert [p for p in SOURCES if p.parts[0] != "cli" and printing.search((ROOT / p).read_text())] == []


def test_the_engine_knows_no_rule_by_name():
    engine = [
        path for path in SOURCES if path.parts[0] == "codemods" and path.parts[1] not in ("rules", "upgrades")
    ]
    assert [(p, name) for p in engine for name in RULES if f'"{name}"' in (ROOT / p).read_text()] == []


def test_every_package_is_shipped():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    assert set(listed) == {"jaxfix", "jaxfix.pages"} | {
        ".".join(["jaxfix", *path.parent.parts]) for path in SOURCES
    }


def test_every_rule_has_golden_cases():
    assert {path.parts[-3] for path in ROOT.glob("golden/*/*/case.toml")} == set(RULES)


def test_a_clean_file_loads_neither_libcst_nor_the_analysis(tree):
    tree.write({"a.py": "import jax.numpy as jnp\n\nx = jnp.ones(3)\n"})
    command = [sys.executable, "-X", "importtime", "-m", "jaxfix", "--check", "a.py"]
    loaded = subprocess.run(command, cwd=tree.root, capture_output=True, text=True, check=True).stderr
    assert "jaxfix.codemods.engine.pipeline" in loaded
    assert "libcst" not in loaded and "analysis.core" not in loaded


def test_no_rule_imports_another_or_extends_the_analysis():
    families = [path for path in SOURCES if path.parts[1] in ("rules", "upgrades")]
    crossing = [
        (str(path), name)
        for path in families
        for name in imported(path)
        if name.startswith("jaxfix.codemods.rules.") and name.split(".")[3] != path.parts[2]
    ]
    assert crossing == []
    assert [p for p in SOURCES if re.search(r"class \w+\(.*\bAnalysis\b", (ROOT / p).read_text())] == []


def test_no_files_import_each_other_in_a_circle():
    def module(path):
        return ".".join(["jaxfix", *path.with_suffix("").parts]).removesuffix(".__init__")

    modules = {module(path): path for path in SOURCES}
    graph = {
        name: {used if used in modules else used.rpartition(".")[0] for used in imported(path, on_load=True)}
        for name, path in modules.items()
    }
    graphlib.TopologicalSorter(graph).prepare()  # raises CycleError, which names the files
    assert "jaxfix.codemods.analysis.values" in graph["jaxfix.codemods.analysis.core"]
