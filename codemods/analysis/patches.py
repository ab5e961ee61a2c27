"""Tests that patch one of a module's imports, as in `patch("app.train.shard_map")`."""

from __future__ import annotations

import os
import re
import string
from collections.abc import Iterator
from pathlib import PurePath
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
    own, word = PurePath(binding.module.path), binding.name.encode()
    stem = os.fsencode(own.parent.name if own.stem == "__init__" else own.stem)
    for path in () if binding.scope.parent else _files_quoting(project, binding.name):
        code, is_own = project.code(path), path == binding.module.path
        if stem not in code and not is_own:
            continue
        # The module goes by its own name, by an alias, or by a field of an f-string.
        names = [stem, *re.findall(rb"%b as (\w+)" % re.escape(stem), code)]
        owners = rb"\}|\b(?:%b)" % b"|".join(map(re.escape, names)) + rb"|__name__\W+?" * is_own
        for match in re.finditer(rb"(?:%b)(?:\.|,\s*['\"])%b((?:\.\w+)*)(?=['\"])" % (owners, word), code):
            start = len(code[: match.start()].rstrip(b"._" + _ALPHANUMERIC))
            yield Patch(path, (start, match.end()), match[1].decode())
