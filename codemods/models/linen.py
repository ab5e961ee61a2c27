"""Flax linen: `apply` and `init`, lifted transforms, and `TrainState`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from jaxfix.codemods.analysis.classes import class_bindings, outside_bases
from jaxfix.codemods.analysis.model import Model, Runs, Transform, rows
from jaxfix.codemods.analysis.values import (
    Attribute,
    Call,
    Class,
    Const,
    External,
    Function,
    Instance,
    Lazy,
    Partial,
    Unknown,
    Value,
)
from jaxfix.codemods.models import jax
from jaxfix.codemods.models.sequential import in_sequence

if TYPE_CHECKING:
    from jaxfix.codemods.analysis.core import Analysis

_LIFTED = (
    rows("flax.linen", "jit remat checkpoint", jax.JIT)
    | rows("flax.linen", "vmap", jax.VMAP)
    | rows("flax.linen", "scan remat_scan", Transform(jax.SCAN.traits))
    | rows("flax.linen", "map_variables add_metadata_axis", Transform())
)
_ENTRIES = ("apply", "init", "init_with_output", "lazy_init", "tabulate")
_OWN_KEYWORDS = ("method", "rngs", "variables", "mutable", "capture_intermediates")
_STATES = ("flax.training.train_state.TrainState", "flax.nnx.TrainState")
_STATIC_FIELDS = ("apply_fn", "tx", "graphdef")  # no step changes them


class Linen(Model):
    transforms = _LIFTED | rows("flax.linen", "compact nowrap", Transform())
    plumbing = (*transforms, *_STATES, "flax.linen.Module", "flax.linen.Sequential")
    passes_through = (
        rows("flax.jax_utils", "replicate unreplicate", (0, "tree"))
        | rows("flax.serialization", "from_bytes from_state_dict", (0, "target"))
        | rows("flax.training.checkpoints", "restore_checkpoint", (1, "target"))
    )

    def attribute(self, analysis: Analysis, base: Value, name: str) -> Value | None:
        if (
            name in (*_STATIC_FIELDS, "params")
            and (made := _train_state(analysis, base))
            and name in made.keywords
        ):
            return analysis.value(made.keywords[name])
        return None

    def result(self, analysis: Analysis, call: Call) -> Value | None:
        match call.func:
            case Call(External(name), (given, *rest)) as lifted if name in _LIFTED:
                # An object of a lifted class is as good as the transform of a plain one.
                inner = analysis.value(given)
                if isinstance(inner, Class) or (isinstance(inner, Call) and _lifts_a_class(analysis, inner)):
                    made = analysis.result(Call(inner, call.args, call.keywords, call.site, call.open))
                    return Call(lifted.func, (made, *rest), lifted.keywords, lifted.site, lifted.open)
            case Attribute(Class() as cls, "create") if _is_state_class(analysis, cls):
                return Instance(cls, Call(cls, (), call.keywords, call.site, open=True))
        return None

    def stand_in(self, analysis: Analysis, call: Call) -> Lazy | None:
        match call.func:
            case Attribute(state, "apply_gradients" | "replace") if _train_state(analysis, state):
                return state if call.keywords.keys().isdisjoint(_STATIC_FIELDS) else None
            case Attribute(module, "bind" | "clone" | "copy") if _is_module(analysis, module):
                return module
        return call if _train_state(analysis, call) else super().stand_in(analysis, call)

    def runs(self, analysis: Analysis, call: Call) -> Runs | None:
        match call.func:
            case Attribute(module, entry) if entry in _ENTRIES and _is_module(analysis, module):
                return Runs(
                    f"flax.linen.Module.{entry}",
                    [*_setup(analysis, module, call), _method(analysis, module, call)],
                )
            case Attribute(state, "apply_gradients") if _train_state(analysis, state):
                update = analysis.attribute(analysis.attribute(state, "tx"), "update")
                operands = call.argument(0, "grads") or Unknown(), Unknown(), Unknown()
                return Runs("TrainState.apply_gradients", [Call(update, operands, site=call.site)])
            case Call(External("flax.linen.Sequential" as name)) as made:
                return in_sequence(analysis, name, made.argument(0, "layers"), call)
        if made_state := _train_state(
            analysis, analysis.result(call) if "tx" in call.keywords else Unknown()
        ):
            init = analysis.attribute(analysis.value(call.keywords["tx"]), "init")
            operand = made_state.keywords.get("params", Unknown())
            is_library = isinstance(call.func, External | Attribute)
            return Runs("TrainState.create", [Call(init, (operand,), site=call.site)]) if is_library else None
        return None


def _lifts_a_class(analysis: Analysis, value: Call) -> bool:
    inner = analysis.value(value.args[0]) if value.name in _LIFTED and value.args else None
    return isinstance(inner, Class) or (isinstance(inner, Call) and _lifts_a_class(analysis, inner))


def _is_module(analysis: Analysis, value: Value) -> bool:
    if isinstance(value, Call):
        is_lifted = value.name in _LIFTED and bool(value.args) and isinstance(value.args[0], Value)
        return value.name == "flax.linen.Sequential" or (
            is_lifted and _is_module(analysis, analysis.value(value.args[0]))
        )
    return isinstance(value, Instance) and any(
        b.startswith("flax.linen.") for b in outside_bases(analysis, value.cls)
    )


def _setup(analysis: Analysis, module: Value, call: Call) -> list[Call]:
    has_setup = isinstance(module, Instance) and class_bindings(analysis, module.cls, "setup")
    return [Call(analysis.attribute(module, "setup"), site=call.site)] if has_setup else []


def _method(analysis: Analysis, module: Value, call: Call) -> Call:
    """`method=` is a name, a function that takes the module, or a bound method."""
    keywords = {name: value for name, value in call.pairs if name not in _OWN_KEYWORDS}
    match method := analysis.value(call.keywords.get("method", Const(None))):
        case Const(None):
            method = module
        case Const(str(name)):
            method = analysis.attribute(module, name)
        case Function() | Call():
            method = Partial(Call(method, (module,)))
    return Call(method, call.args[1:], keywords, call.site, call.open)


def _is_state_class(analysis: Analysis, cls: Class) -> bool:
    return any(base in _STATES for base in outside_bases(analysis, cls))


def _train_state(analysis: Analysis, value: Value) -> Call | None:
    """The call that made it."""
    if isinstance(value, Instance):
        return (value.call or Call(value.cls)) if _is_state_class(analysis, value.cls) else None
    return value if isinstance(value, Call) and value.name.removesuffix(".create") in _STATES else None
