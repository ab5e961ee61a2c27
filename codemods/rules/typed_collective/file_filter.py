"""The byte filter. It is imported for many files, so it stays light."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from jaxfix.codemods.analysis.skim import Skim
    from jaxfix.codemods.checking.settings import Settings

KINDS_SINCE = (0, 11, 1)
_LOW_LEVEL = re.compile(r"pvary|reduced|_invariant")
_STEMS = ("unreduced", "preduced", "gather_reduced", "reduced_vary", "pvary", "_invariant")
_BARE_CALL = re.compile(
    rb"(?<![\w.])(?<!def )(?:lax\.)?"
    rb"(?:pvary|preduced|unreduced_p\w+|(?:vary_un)?reduced_\w*cast|(?:all_gather|psum)_(?:reduced|invariant))"
    rb"(?:_p\.bind|\.bind)?\("
)
_ABOUT_KINDS = re.compile(r"\.pm(ax|in)\b|\.UnreducedKind\.m")


def wanted(skim: Skim, settings: Settings) -> bool:
    """`all_gather` is common, and matters only where it may gather a total `to="reduced"`."""
    names = " ".join(skim.names)
    if _LOW_LEVEL.search(names.replace("UnreducedKind", "")):
        return True
    if any(map(skim.contains, _STEMS)) and any(map(_BARE_CALL.search, _lines_with_stems(skim.code))):
        return True
    if settings.target >= KINDS_SINCE and (_ABOUT_KINDS.search(names) or _spells_a_kind(skim)):
        return True
    return skim.contains("psum(") and (skim.contains('"reduced"') or skim.contains("'reduced'"))


def _lines_with_stems(code: bytes) -> list[bytes]:
    return [
        line for line in code.splitlines() if b"reduced" in line or b"pvary" in line or b"_invariant" in line
    ]


def _spells_a_kind(skim: Skim) -> bool:
    is_finished = skim.contains("pmax(") or skim.contains("pmin(")
    return skim.contains("unreduced_kind") or (is_finished and skim.contains("unreduced"))
