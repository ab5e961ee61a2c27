"""Haiku: `transform` makes a function into `init` and `apply`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from jaxfix.codemods.analysis.model import Model, Runs, rows
from jaxfix.codemods.analysis.values import Attribute, Call, External, Items, Value
from jaxfix.codemods.models import jax
from jaxfix.codemods.models.sequential import in_sequence

if TYPE_CHECKING:
    from jaxfix.codemods.analysis.core import Analysis

# How many arguments of `apply` each adds before the function's own.
_ADDED = {
    "haiku.transform": 2,
    "haiku.transform_with_state": 3,
    "haiku.without_apply_rng": -1,
    "haiku.without_state": -1,
}


class Haiku(Model):
    transforms = (
        rows("haiku", "remat jit", jax.JIT)
        | rows("haiku", "grad value_and_grad", jax.GRAD)
        | {"haiku.vmap": jax.VMAP, "haiku.scan": jax.SCAN, "haiku.cond": jax.COND, "haiku.switch": jax.SWITCH}
        | {"haiku.fori_loop": jax.FORI_LOOP, "haiku.while_loop": jax.WHILE_LOOP}
    )

    def stand_in(self, analysis: Analysis, call: Call) -> Value | None:
        """The pair can be unpacked."""
        return Items(Attribute(call, name) for name in ("init", "apply")) if call.name in _ADDED else None

    def runs(self, analysis: Analysis, call: Call) -> Runs | None:
        match call.func:
            case Call(External("haiku.Sequential" as name)) as made:
                return in_sequence(analysis, name, made.argument(0, "layers"), call)
            case Attribute(Call(External(name)) as function, "init" | "apply" as method) if name in _ADDED:
                inner: Value = function
                added = 0
                while isinstance(inner, Call) and inner.name in _ADDED and (given := inner.argument(0, "f")):
                    added, inner = added + _ADDED[inner.name], analysis.value(given)
                keywords = {key: value for key, value in call.pairs if key not in ("params", "state", "rng")}
                args = call.args[added if method == "apply" else 1 :]
                return Runs(f"{name}().{method}", [Call(inner, args, keywords, call.site, call.open)])
        return None
