"""A project's `pallas_call`s, each in every calling context."""

from __future__ import annotations

from jaxfix.codemods.analysis.arrays.inference import Arrays
from jaxfix.codemods.analysis.core import Analysis
from jaxfix.codemods.analysis.module import Module
from jaxfix.codemods.analysis.origins import Origins
from jaxfix.codemods.analysis.references import uses_of_names
from jaxfix.codemods.analysis.values import Expr
from jaxfix.codemods.rules.block_shape.contexts import DEEPEST_CALLER, Contexts, applications
from jaxfix.codemods.rules.block_shape.launches import PALLAS_CALL, Launch, read_launches


class Survey:
    def __init__(self, analysis: Analysis) -> None:
        self.analysis, self.origins = analysis, Origins(analysis)
        self.arrays = Arrays(self.origins)
        self._contexts = Contexts(self.arrays)
        self._launches: dict[Expr, list[Launch]] = {}

    def sites(self, module: Module) -> list[Expr]:
        uses = uses_of_names(self.analysis, module, [PALLAS_CALL])
        return list(dict.fromkeys(call.expr for use in uses for call in applications(self.analysis, use)))

    def launches(self, site: Expr) -> list[Launch]:
        if site not in self._launches:
            self._launches[site] = [
                launch
                for frame, is_vmapped in self._contexts.of(site.module, site.node, DEEPEST_CALLER)
                for launch in read_launches(self.arrays, site._replace(frame=frame), is_vmapped)
            ]
        return self._launches[site]
