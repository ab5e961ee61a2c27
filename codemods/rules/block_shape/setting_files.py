"""Naming the key in a JSON, YAML or TOML file that gave a size. Such files are never edited."""

from __future__ import annotations

import ast
import os
import re
from collections.abc import Iterator

from jaxfix.codemods.analysis.module import last_word
from jaxfix.codemods.analysis.origins import Origins
from jaxfix.codemods.analysis.project import Project
from jaxfix.codemods.rules.block_shape.faults import Fault
from jaxfix.codemods.sources.discovery import display_name

_SUFFIXES = (".json", ".yaml", ".yml", ".toml", ".gin")
_LARGEST = 1 << 20  # bytes; a larger file holds data, not settings


def where_it_is_set(project: Project, origins: Origins, fault: Fault) -> str:
    """A sentence on the size that was seen, with the key that has that value if it is read by that name."""
    site = fault.block.dimension.site
    if fault.block.dimension.size.value is not None:
        return ""
    nodes = (node for point in origins.trail(site) for node in ast.walk(point.node))
    words = {node.value if isinstance(node, ast.Constant) else last_word(node) for node in nodes}
    keys = "|".join(sorted(re.escape(word) for word in words if isinstance(word, str) and word))
    entry = re.compile(rf"""(?<![\w-])({keys})["']?\s*[:=]\s*(?:\[[\d\s,]*)?\b{fault.size}\b(?!\.)""")
    seen = f" `{site.expr.text}` was {fault.size} in the run"
    for path, text in _setting_files(project) if keys else ():
        if found := entry.search(text):
            line = text.count("\n", 0, found.start()) + 1
            return f"{seen}: see the key `{found[1]}` in {display_name(path)}:{line}."
    return f"{seen}."


def _setting_files(project: Project) -> Iterator[tuple[str, str]]:
    for folder, inner, names in (each for root in project.roots for each in os.walk(root)):
        is_environment = "pyvenv.cfg" in names
        inner[:] = sorted(
            n for n in inner if not (is_environment or n.startswith(".") or n == "node_modules")
        )
        for path in (os.path.join(folder, name) for name in sorted(names) if name.endswith(_SUFFIXES)):
            try:
                if os.path.isfile(path) and os.path.getsize(path) <= _LARGEST:
                    with open(path, encoding="utf-8", errors="replace") as file:
                        yield path, file.read()
            except OSError:
                continue
