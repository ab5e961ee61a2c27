"""Finding a module's `pallas_call`s, each in as many calling contexts as it takes to judge it."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from functools import lru_cache

from jaxfix.codemods.analysis.evaluator import Evaluator
from jaxfix.codemods.analysis.module import Module
from jaxfix.codemods.analysis.references import uses_of_names
from jaxfix.codemods.analysis.values import Expr
from jaxfix.codemods.rules.block_shape.contexts import DEEPEST_CALLER, Contexts, applications
from jaxfix.codemods.rules.block_shape.hardware import trailing_demand
from jaxfix.codemods.rules.block_shape.launches import PALLAS_CALL, Arguments, Launch, read_launches
from jaxfix.codemods.rules.block_shape.shapes import Shapes
from jaxfix.codemods.rules.block_shape.specs import Dimension
from jaxfix.codemods.rules.block_shape.tracing import Traced, Tracer

_DEEPEST_FORMULA = 4


class Survey:
    def __init__(self, evaluator: Evaluator) -> None:
        self.evaluator, self.tracer, self._contexts = evaluator, Tracer(evaluator), Contexts(evaluator)
        self.shapes = Shapes(self.tracer)
        self._launches: dict[Expr, list[Launch]] = {}

    def sites(self, module: Module) -> list[Expr]:
        uses = uses_of_names(self.evaluator, module, [PALLAS_CALL])
        return list(dict.fromkeys(call.expr for use in uses for call in applications(self.evaluator, use)))

    def launches(self, site: Expr) -> list[Launch]:
        """A call in every context that the project gives it."""
        if site not in self._launches:
            self._launches[site] = [
                launch
                for frame, is_vmapped in self._contexts.of(site.module, site.node, DEEPEST_CALLER)
                for launch in read_launches(self.shapes, site._replace(frame=frame), is_vmapped)
            ]
        return self._launches[site]

    def is_suspect(self, site: Expr) -> bool:
        """Whether a call may have a bad block. Looking for callers is slow, so it is done only as needed."""
        for depth in range(DEEPEST_CALLER + 1):
            is_open = False
            for frame, _ in self._contexts.of(site.module, site.node, depth):
                for dimension, from_end, rank in self._trailing(site._replace(frame=frame)):
                    size = dimension.size.value
                    if rank == 1 and (size is not None or dimension.motion.axes):
                        return True
                    if size is not None and not trailing_demand(from_end, None).allows(size):
                        if dimension.motion.axes or size > 1:
                            return True
                    elif size is None and dimension.motion.axes:
                        is_open = is_open or self._awaits_caller(dimension.site, _DEEPEST_FORMULA)
            if not is_open:
                break
        return False

    def _trailing(self, site: Expr) -> Iterator[tuple[Dimension, int, int]]:
        arguments = Arguments(self.shapes, site)
        for spec in (spec for side in ("in_specs", "out_specs") for spec in arguments.specs(side, 1) or ()):
            dimensions = (spec and spec.dimensions) or ()
            for from_end in range(-min(len(dimensions), 2), 0):
                yield dimensions[from_end], from_end, len(dimensions)

    def _awaits_caller(self, traced: Traced, depth: int) -> bool:
        """Whether a size is made of parameters and their attributes, with no array's shape in it."""
        origin = self.tracer.origin(traced)
        match origin.node:
            case ast.Name():
                return any(binding.kind == "parameter" for binding in self.evaluator.bindings(origin.expr))
            case ast.Attribute(base, name):
                return name not in ("shape", "size") and self._awaits_caller(origin.at(base), depth)
            case (
                ast.BinOp(left, _, right) | ast.BoolOp(_, [left, right]) | ast.Call(ast.Name(), [left, right])
            ):
                parts = [
                    part for part in map(origin.at, (left, right)) if self.shapes.size(part).value is None
                ]
                return depth > 0 and all(self._awaits_caller(part, depth - 1) for part in parts)
        return False


@lru_cache(maxsize=1)
def survey_of(evaluator: Evaluator) -> Survey:
    """Both rules run on a file in turn, with one evaluator, and ask the same questions."""
    return Survey(evaluator)
