"""Whether a value is an array, and of what shape and dtype. Ask `array`; `facts.ArrayFacts` is the answer."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from jaxfix.codemods.analysis.arrays.facts import ArrayFacts
    from jaxfix.codemods.analysis.arrays.inference import Arrays
    from jaxfix.codemods.analysis.core import Analysis
    from jaxfix.codemods.analysis.values import Expr


def array(analysis: Analysis, expr: Expr) -> ArrayFacts:
    """What the source shows of a value, or else what a run showed."""
    from jaxfix.codemods.analysis.routes import Source

    found = arrays_of(analysis).array(Source(expr))
    return found.filled(analysis.facts.seen(expr.module, expr.node)) if analysis.facts else found


def arrays_of(analysis: Analysis) -> Arrays:
    return analysis.shared(_new_arrays)


def _new_arrays(analysis: Analysis) -> Arrays:
    from jaxfix.codemods.analysis.arrays.inference import Arrays
    from jaxfix.codemods.analysis.origins import Origins

    return Arrays(Origins(analysis))
