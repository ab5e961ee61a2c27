"""The container of layers that every library of networks has."""

from __future__ import annotations

from typing import TYPE_CHECKING

from jaxfix.codemods.analysis.loops import as_items
from jaxfix.codemods.analysis.model import Runs, Trait
from jaxfix.codemods.analysis.values import Call, Lazy, SomeItems, Unknown

if TYPE_CHECKING:
    from jaxfix.codemods.analysis.core import Analysis


def in_sequence(analysis: Analysis, name: str, layers: Lazy | None, call: Call) -> Runs:
    """The first layer takes the call's arguments, and each other one what the last gave."""
    found = as_items(analysis, layers or Unknown())
    callees = [
        *map(analysis.value, found.items),
        *[Unknown()] * (found.open and not isinstance(found, SomeItems)),
    ]
    calls = [
        Call(callee, (Unknown(),) if index or found.open else call.args, site=call.site)
        for index, callee in enumerate(callees)
    ]
    return Runs(name, calls, Trait.REPEATS if found.open else Trait.PLAIN)
