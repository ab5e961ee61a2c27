"""Tests on a file's bytes, for the changes that need code."""

from __future__ import annotations

import re

from jaxfix.codemods.analysis.skim import Skim
from jaxfix.codemods.checking.settings import Settings

FIRST_ON_PYTHON_3_11 = (0, 7, 0)
# An annotated name whose line goes on to a call of a NumPy-like function.
_ARRAY_DEFAULT = re.compile(rb"\n[ \t]+\w+ ?: [^=\n]+= [^\n]*\b(?:[jo]?np|numpy|random)\.\w+\(")
_FLAX = re.compile(rb"(?:GRU|LSTM)Cell|nnx")


def flax(skim: Skim, settings: Settings) -> bool:
    """A module may subclass one of NNX, or update an optimizer, without importing Flax itself."""
    if "flax" in skim.packages:
        return bool(_FLAX.search(skim.code))
    return skim.contains("rngs") and bool(skim.packages)


def defaults(skim: Skim, settings: Settings) -> bool:
    is_due = settings.target >= FIRST_ON_PYTHON_3_11 and bool(skim.packages)
    return is_due and skim.contains("class") and bool(_ARRAY_DEFAULT.search(skim.code))
