"""What the findings say."""

from __future__ import annotations

from collections.abc import Callable

from jaxfix.codemods.analysis.meshes import NO_MESH
from jaxfix.codemods.rules.error_context_mesh.conflicts import OTHER_DEVICES, error_text
from jaxfix.codemods.rules.error_context_mesh.events import MeshBlock, Place
from jaxfix.codemods.rules.error_context_mesh.safety import Wrapping
from jaxfix.codemods.rules.error_context_mesh.state import Clash, Refusal, Remark

Where = Callable[[Place], str]

ARGUMENT = "`error_checking_context` takes no argument (TypeError): it makes a state for the mesh in force."
IMPLIED = " The call at {} cannot be followed, and is taken to make the check that the raise after it is for."
NOT_CALLED = "`error_checking_context` is a class (TypeError). Write `with error_checking_context():`."
DECORATOR = (
    "`error_checking_context` is no decorator (TypeError). Put `with error_checking_context():` round the "
    "function's checks and its `raise_if_error()`, after the mesh is entered."
)


def invented(name: str) -> str:
    return (
        f"JAX has no `{name}`. This fails with an AttributeError or ImportError. The functions exist "
        "only in the private module `jax._src.error_check`, which may change without notice."
    )


def clash(found: Clash, refusal: Refusal | None, where: Where) -> str:
    state, use = (refusal.state, refusal.use) if refusal else (found.first.mesh, found.second.mesh)
    error = OTHER_DEVICES if refusal and refusal.is_about_devices else error_text(state, use)
    owner = found.first.block
    at = f" at {where(owner.place)}" if owner and owner != found.second.block else ""
    here = str(use)
    if NO_MESH not in (state, use) and here == str(state):
        here = "a mesh of other devices" if error == OTHER_DEVICES else "a different mesh"
    elif state.types and use.types and state.types != use.types:
        here += " with other axis types"
    used = "for an array on" if found.second.block and found.second.block.enters else "under"
    return (
        f"The error state belongs to another mesh. It is made under {state}{at} and then used {used} {here}, "
        f'so JAX raises "{error}".'
    )


def remedy(wrapping: Wrapping, where: Where) -> str:
    places: dict[str, list[str]] = {}
    for block in sorted(wrapping.changes.wrapped, key=lambda block: block.place.order):
        places.setdefault(_action(block, wrapping), []).append(where(block.place))
    actions = [f"{action} at {_listed(found)}" for action, found in places.items()]
    verbs = sorted({"moves" if block.next_raise else "copies" for block in wrapping.changes.moved})
    actions += [f"{verb} the `raise_if_error()` that follows into the block" for verb in verbs]
    text = f"The fix {_listed(actions)}."
    if wrapping.clearings:
        text += (
            " A cached trace would keep writing to a discarded state, so it also adds "
            "`jax.clear_caches()`: every entry then recompiles everything in the process, so enter the "
            "context once, outside any loop."
        )
    return text + (f" Check first: {remark(wrapping.risks[0], where)}." if wrapping.risks else "")


def remark(found: Remark, where: Where) -> str:
    return str(found.reason.value).replace("{}", where(found.place))


def _action(block: MeshBlock, wrapping: Wrapping) -> str:
    if block.early_context:
        return "enters the context after the mesh"
    if block.enters:
        return f"enters `{block.enters}` and a context"
    if block.kind == "mesh":
        return "adds `error_checking_context()`"
    return (
        "enters the mesh first and drops the argument"
        if block in wrapping.needs_mesh
        else "drops the argument"
    )


def _listed(parts: list[str]) -> str:
    shown = parts if len(parts) <= 5 else [*parts[:4], f"{len(parts) - 4} more"]
    return " and ".join([", ".join(shown[:-1]), shown[-1]] if len(shown) > 1 else shown)
