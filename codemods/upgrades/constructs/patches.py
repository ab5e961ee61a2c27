"""Tests that patch one of a module's imports, as in `patch("app.train.shard_map")`."""

from __future__ import annotations

import os
import re
import string
from collections.abc import Iterator
from typing import NamedTuple

from jaxfix.codemods.analysis.lexical import has_match
from jaxfix.codemods.analysis.project import Project
from jaxfix.codemods.analysis.scopes import Binding

_ALPHANUMERIC = (string.ascii_letters + string.digits).encode()


class Patch(NamedTuple):
    path: str
    span: tuple[int, int]
    member: str  # what follows the import's name: `.get_backend`


def _files_quoting(project: Project, word: str) -> list[str]:
    """Those that patch something, and in which a string may end in the word or a member of it."""
    quoted = rf"""{word}(?<=[.'"]{word})(?:\.\w+)*['"]"""
    return project.files_where(has_match, quoted, among=("patch", "setattr", "spy("))


def patches_of(project: Project, binding: Binding) -> Iterator[Patch]:
    stem, word = os.path.basename(binding.module.path).partition(".")[0].encode(), binding.name.encode()
    for path in () if binding.scope.parent else _files_quoting(project, binding.name):
        code = project.code(path)
        if stem not in code:
            continue
        # The module goes by its own name, by an alias, or by a field of an f-string.
        owners = b"|".join(map(re.escape, [stem, b"}", *re.findall(rb"%b as (\w+)" % re.escape(stem), code)]))
        for match in re.finditer(rb"(?:%b)(?:\.|,\s*['\"])%b((?:\.\w+)*)(?=['\"])" % (owners, word), code):
            start = len(code[: match.start()].rstrip(b"._" + _ALPHANUMERIC))
            yield Patch(path, (start, match.end()), match[1].decode())
