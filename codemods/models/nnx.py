"""Flax NNX: `split` and `merge`, its transforms, and `Optimizer`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from jaxfix.codemods.analysis.loops import all_arguments
from jaxfix.codemods.analysis.model import Model, Runs, Transform, rows
from jaxfix.codemods.analysis.values import Attribute, Call, External, Items, Lazy, Partial, Unknown, Value
from jaxfix.codemods.models import jax
from jaxfix.codemods.models.sequential import in_sequence

if TYPE_CHECKING:
    from jaxfix.codemods.analysis.core import Analysis

_OPTIMIZERS = ("flax.nnx.Optimizer", "flax.nnx.ModelAndOptimizer")


class Nnx(Model):
    transforms = (
        rows("flax.nnx", "jit remat custom_vjp", jax.JIT)
        | rows("flax.nnx", "grad value_and_grad", jax.GRAD)
        | rows("flax.nnx", "pmap shard_map", jax.PMAP)
        | {
            "flax.nnx.vmap": jax.VMAP,
            "flax.nnx.scan": Transform(jax.SCAN.traits),
            "flax.nnx.split_rngs": Transform(),
            "flax.nnx.cond": jax.COND,
            "flax.nnx.switch": jax.SWITCH,
            "flax.nnx.fori_loop": jax.FORI_LOOP,
            "flax.nnx.while_loop": jax.WHILE_LOOP,
            "flax.nnx.eval_shape": jax.EVAL_SHAPE,
        }
    )
    plumbing = (*transforms, *rows("flax.nnx", "Module Sequential List graphdef merge split", None))
    # A graph definition stands for the module that it was split from.
    passes_through = rows("flax.nnx", "graphdef clone view", (0, "node")) | {
        "flax.nnx.merge": (0, "graphdef")
    }

    def attribute(self, analysis: Analysis, base: Value, name: str) -> Value | None:
        if isinstance(base, Call) and base.name in _OPTIMIZERS and name in ("model", "tx"):
            given = base.argument(int(name == "tx"), name)
            return given and analysis.value(given)
        return None

    def result(self, analysis: Analysis, call: Call) -> Value | None:
        match call.name, call.args:
            case "flax.nnx.List", _:
                return analysis.result(Call(External("builtins.list"), call.args))
            case "flax.nnx.Dict", _:
                return analysis.result(Call(External("builtins.dict"), call.args, call.keywords))
            case "flax.nnx.data" | "flax.nnx.static", (held,):
                return analysis.value(held)
            case "flax.nnx.cached_partial", (function, *rest):
                return Partial(Call(analysis.value(function), rest, site=call.site))
        return None

    def stand_in(self, analysis: Analysis, call: Call) -> Lazy | None:
        if call.name == "flax.nnx.split" and call.args:
            return Items([call.args[0], *(Unknown() for _ in call.args)])
        return super().stand_in(analysis, call)

    def runs(self, analysis: Analysis, call: Call) -> Runs | None:
        match call.func:
            case Call(External("flax.nnx.Sequential" as name)) as made:
                spread = all_arguments(analysis, made)
                return in_sequence(analysis, name, spread, call)
            case Attribute(Call(External(name)) as optimizer, "update") if name in _OPTIMIZERS:
                update = analysis.attribute(analysis.attribute(optimizer, "tx"), "update")
                grads = call.argument(None, "grads") or (call.args[-1] if call.args else Unknown())
                return Runs(f"{name}.update", [Call(update, (grads, Unknown(), Unknown()), site=call.site)])
        return None
