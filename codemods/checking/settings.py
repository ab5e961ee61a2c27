"""What the user has said about one part of a project."""

from __future__ import annotations

from typing import Literal, NamedTuple

from jaxfix.codemods.analysis.versions import Version


class Settings(NamedTuple):
    target: Version  # the release that the code must run on
    minimum: Version  # the oldest release that must keep working; never above `target`
    rules: frozenset[str]
    unsafe_fixes: bool = False
    tpu: str | None = None
    dtype: str | None = None
    compute_on: Literal["hoist", "inline"] | None = None
