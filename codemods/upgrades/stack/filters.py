"""Tests on a file's bytes, for the changes that need code."""

from __future__ import annotations

import re

from jaxfix.codemods.analysis.skim import Skim
from jaxfix.codemods.checking.settings import Settings

_FLAX = re.compile(rb"(?:GRU|LSTM)Cell|nnx")


def flax(skim: Skim, settings: Settings) -> bool:
    """A module may subclass one of NNX, or update an optimizer, without importing Flax itself."""
    if "flax" in skim.packages:
        return bool(_FLAX.search(skim.code))
    return skim.contains("rngs") and bool(skim.packages)
