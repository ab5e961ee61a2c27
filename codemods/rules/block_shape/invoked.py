"""A kernel's call of a function from outside the project."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from jaxfix.codemods.analysis.arrays.inference import Arrays
from jaxfix.codemods.analysis.routes import Source
from jaxfix.codemods.editing.fix import Declined
from jaxfix.codemods.rules.block_shape.tensors import Thing, unresolved


class Invoked(NamedTuple):
    name: str
    args: Sequence[Thing]
    keywords: Mapping[str, Thing]

    def get(self, position: int, *names: str) -> Thing | None:
        if position < len(self.args):
            return self.args[position]
        return next((self.keywords[name] for name in names if name in self.keywords), None)

    def need(self, position: int, *names: str) -> Thing:
        found = self.get(position, *names)
        if found is None:
            raise self.unknown()
        return found

    def unknown(self) -> Declined:
        return unresolved(f"it is not known what `{self.name}` does with the positions in a block")

    def constant(self, arrays: Arrays, thing: Thing | None, default: object = None) -> Any:
        if thing is None:
            return default
        value = arrays.analysis.constant(thing.expr, ...) if isinstance(thing, Source) else ...
        if value is ...:
            raise self.unknown()
        return value
