"""List a tree's uses of names that the installed JAX lacks, without any of jaxfix's code or data.

    python tools/count_missing_names.py FOLDER [FINDINGS.json]

A use is an import, or a dotted name that starts from one. Given jaxfix's JSON report, made inside the
folder, each use is marked with whether its line, or that of its import, has a finding.
"""

import ast
import functools
import importlib
import json
import os
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType


@functools.cache
def is_missing(name: str) -> bool:
    """Only the members of modules are judged."""
    path, *rest = name.split(".")
    found = importlib.import_module(path)
    for word in rest:
        if not isinstance(found, ModuleType):
            return False
        path += f".{word}"
        try:
            found = getattr(found, word) if hasattr(found, word) else importlib.import_module(path)
        except ImportError as error:  # that of another package, such as TensorFlow, tells nothing
            return error.name == path
    return False


def imported(node: ast.AST) -> Iterator[tuple[str, str, str, int]]:
    """The name that each import loads, the local name, what that stands for, and the line."""
    for alias in node.names if isinstance(node, ast.Import) else ():
        top = alias.name.partition(".")[0]
        yield alias.name, alias.asname or top, alias.name if alias.asname else top, alias.lineno
    if isinstance(node, ast.ImportFrom) and not node.level:
        for alias in node.names:
            name = f"{node.module}.{alias.name}".removesuffix(".*")
            yield name, alias.asname or alias.name, name, alias.lineno


def uses(tree: ast.AST) -> Iterator[tuple[str, int, int]]:
    """Each name of JAX, with its line and that of its import. Scopes are ignored."""
    imports: dict[str, tuple[str, int]] = {}
    for node in ast.walk(tree):
        for name, local, value, line in imported(node):
            if name.partition(".")[0] in ("jax", "jaxlib"):
                if local not in imports or is_missing(imports[local][0]):  # of alternatives, one that works
                    imports[local] = value, line
                yield name, line, line
    inner = {node.value for node in ast.walk(tree) if isinstance(node, ast.Attribute)}
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute | ast.Name) and node not in inner:
            root, dot, rest = ast.unparse(node).partition(".")
            if root in imports and all(map(str.isidentifier, rest.split(".") if dot else ())):
                yield imports[root][0] + dot + rest, node.lineno, imports[root][1]


def main(folder: str, report: str = "") -> None:
    findings = json.loads(Path(report).read_text())["findings"] if report else []
    reported = {(finding["path"], finding["line"]) for finding in findings}
    count = 0
    for path in sorted(Path(folder).rglob("*.py")):
        shown = path.relative_to(folder).as_posix()
        for name, *lines in uses(ast.parse(path.read_bytes())):
            if is_missing(name):
                count += 1
                mark = "reported" if any((shown, line) in reported for line in lines) else "NOT REPORTED"
                print(f"{shown}:{lines[0]}", name, mark if report else "")
    print(count, "uses of missing names")


if __name__ == "__main__":
    os.environ.update(JAX_PLATFORMS="cpu", TPU_SKIP_MDS_QUERY="1")
    warnings.simplefilter("ignore")
    main(*sys.argv[1:])
