"""Equinox: filtered transforms, and the functions that take a module apart and put it together."""

from __future__ import annotations

from typing import TYPE_CHECKING

from jaxfix.codemods.analysis.model import Model, Runs, rows
from jaxfix.codemods.analysis.values import Call, External, Items, Lazy, Partial, Value
from jaxfix.codemods.models import jax
from jaxfix.codemods.models.sequential import in_sequence

if TYPE_CHECKING:
    from jaxfix.codemods.analysis.core import Analysis


class Equinox(Model):
    transforms = (
        rows("equinox", "filter_jit filter_checkpoint filter_custom_vjp filter_custom_jvp", jax.JIT)
        | rows("equinox", "filter_grad filter_value_and_grad filter_jacfwd filter_jacrev", jax.GRAD)
        | {"equinox.filter_vmap": jax.VMAP, "equinox.filter_pmap": jax.PMAP}
        | {"equinox.filter_eval_shape": jax.EVAL_SHAPE}
    )
    plumbing = (*transforms, *rows("equinox", "Module combine partition nn.Sequential", None))
    passes_through = rows(
        "equinox", "apply_updates combine filter filter_shard nn.inference_mode", (0, "pytree")
    ) | rows("equinox", "tree_at tree_deserialise_leaves", (1, "pytree"))

    def result(self, analysis: Analysis, call: Call) -> Value | None:
        if call.name in ("equinox.Partial", "equinox.nn.Lambda") and call.args:
            return Partial(
                Call(analysis.value(call.args[0]), call.args[1:], call.keywords, call.site, call.open)
            )
        return None

    def stand_in(self, analysis: Analysis, call: Call) -> Lazy | None:
        if call.name == "equinox.partition" and call.args:
            return Items(call.args[:1] * 2)
        return super().stand_in(analysis, call)

    def runs(self, analysis: Analysis, call: Call) -> Runs | None:
        match call.func:
            case Call(External("equinox.nn.Sequential" as name)) as made:
                return in_sequence(analysis, name, made.argument(0, "layers"), call)
        return None
