"""Whether a value is an array, and of what shape and dtype."""

from __future__ import annotations

from functools import lru_cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from jaxfix.codemods.analysis.arrays.facts import ArrayFacts
    from jaxfix.codemods.analysis.arrays.inference import Arrays
    from jaxfix.codemods.analysis.core import Analysis
    from jaxfix.codemods.analysis.values import Expr


def array(analysis: Analysis, expr: Expr) -> ArrayFacts:
    from jaxfix.codemods.analysis.routes import Source

    return arrays_of(analysis).array(Source(expr))


@lru_cache(maxsize=1)  # the rules take their turns on one analysis
def arrays_of(analysis: Analysis) -> Arrays:
    from jaxfix.codemods.analysis.arrays.inference import Arrays
    from jaxfix.codemods.analysis.origins import Origins

    return Arrays(Origins(analysis))
