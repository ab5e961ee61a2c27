"""Orbax: a checkpointer or a manager is often bound by `with`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from jaxfix.codemods.analysis.model import Model
from jaxfix.codemods.analysis.values import Attribute, Call, Value

if TYPE_CHECKING:
    from jaxfix.codemods.analysis.core import Analysis


class Orbax(Model):
    def result(self, analysis: Analysis, call: Call) -> Value | None:
        match call.func:
            case Attribute(Call() as made, "__enter__") if made.name.startswith("orbax.checkpoint."):
                return made if made.name.endswith(("Checkpointer", "CheckpointManager")) else None
        return None
