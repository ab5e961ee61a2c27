"""The standard library, and decorators that only check types."""

from __future__ import annotations

from typing import TYPE_CHECKING

from jaxfix.codemods.analysis.model import Model, Runs, Trait, Transform, rows
from jaxfix.codemods.analysis.values import Call, Unknown

if TYPE_CHECKING:
    from jaxfix.codemods.analysis.core import Analysis


class Python(Model):
    transforms = (
        rows("functools", "cache lru_cache", Transform())
        | rows("builtins", "staticmethod", Transform())
        | rows("contextlib", "contextmanager", Transform())
        | rows("typing", "override final", Transform())
        | rows("beartype", "beartype", Transform())
        | rows("jaxtyping", "jaxtyped", Transform())
        | rows("typeguard", "typechecked", Transform())
        | rows("builtins", "map", Transform(Trait.REPEATS, ((0, ""),)))
    )

    def runs(self, analysis: Analysis, call: Call) -> Runs | None:
        if call.name != "functools.reduce" or len(call.args) < 2:
            return None
        function, items = map(analysis.value, call.args[:2])  # the items may be functions themselves
        return Runs(
            call.name, [Call(function, (Unknown(), analysis.element(items)), site=call.site)], Trait.REPEATS
        )
