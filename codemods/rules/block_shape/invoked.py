"""A kernel's call of a function from outside the project."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from jaxfix.codemods.editing.fix import Declined
from jaxfix.codemods.rules.block_shape.shapes import Shapes
from jaxfix.codemods.rules.block_shape.tensors import Thing
from jaxfix.codemods.rules.block_shape.traced import Traced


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
        return Declined(f"it is not known what `{self.name}` does with the positions in a block")

    def constant(self, shapes: Shapes, thing: Thing | None, default: object = None) -> Any:
        if thing is None:
            return default
        value = shapes.analysis.constant(thing.expr, ...) if isinstance(thing, Traced) else ...
        if value is ...:
            raise self.unknown()
        return value
