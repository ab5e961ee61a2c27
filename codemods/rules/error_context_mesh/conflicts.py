"""Which uses of one error state JAX rejects. Each line was established by running it."""

from __future__ import annotations

from jaxfix.codemods.analysis.meshes import NO_MESH, Mesh, axes_differ, devices_differ
from jaxfix.codemods.analysis.versions import Version
from jaxfix.codemods.rules.error_context_mesh.events import Array, How
from jaxfix.codemods.rules.error_context_mesh.reasons import SAME_MESH, Fault

STATE_IS_COMMITTED = (0, 8, 2)  # from here on, a state made under no mesh is tied to one device

SHOULD_MATCH = "context mesh ... should match the aval mesh"
OTHER_DEVICES = "Received incompatible devices"


def conflict(state: Mesh, use: Mesh, release: Version) -> bool | None:
    """Whether a state made for one mesh fails under another; None if the source does not show."""
    if state == use:
        return False
    if state is NO_MESH:
        return release >= STATE_IS_COMMITTED and use.device_count != 1
    if use is NO_MESH:
        return None if state.types is None else state.is_explicit
    axes, devices = axes_differ(state, use), devices_differ(state, use)
    if state.is_auto and use.is_auto:
        return devices
    if devices or (axes and any(mesh.types and not mesh.is_auto for mesh in (state, use))):
        return True
    return False if axes is False and devices is False else None


def agree(one: Mesh, other: Mesh, release: Version) -> bool:
    return conflict(one, other, release) is False and conflict(other, one, release) is False


def error_text(state: Mesh, use: Mesh) -> str:
    """The words in which JAX rejects a pair of meshes."""
    if state.is_explicit and (use is NO_MESH or (use.is_explicit and axes_differ(state, use))):
        return SAME_MESH
    if state.types is None or use.types is None:
        return OTHER_DEVICES if state is NO_MESH else SAME_MESH
    return OTHER_DEVICES if state is NO_MESH or devices_differ(state, use) else SHOULD_MATCH


def fault_of(predicate: Array, how: How, mesh: Mesh, state: Mesh, release: Version) -> Fault | None:
    """`mesh` is in force, and the state was made for `state`."""
    if How.SHARD_MAPPED in how:
        return Fault.CHECK_IN_SHARD_MAP
    if predicate.is_mapped:
        return Fault.CHECK_IN_VMAP
    home = predicate.home
    if mesh is NO_MESH:
        return (
            Fault.PREDICATE_ELSEWHERE
            if state is NO_MESH and home and conflict(state, home, release)
            else None
        )
    if home and home is not NO_MESH and conflict(home, mesh, release):
        return Fault.PREDICATE_ELSEWHERE
    if not mesh.is_explicit or (state is NO_MESH and release < STATE_IS_COMMITTED):
        return None
    if How.TRANSFORMED not in how and predicate.kind in ("numpy", "number"):
        return Fault.NUMPY_PREDICATE
    if How.TRANSFORMED not in how and predicate.is_stranded:
        return Fault.PREDICATE_ELSEWHERE
    if mesh.rank and predicate.least_rank > mesh.rank:
        return Fault.PREDICATE_RANK
    if predicate.rank is not None and (predicate.rank == 0 or mesh.rank not in (None, predicate.rank)):
        return Fault.LIKELY_SCALAR if predicate.rank_is_guess else Fault.PREDICATE_RANK
    return Fault.LIKELY_NUMPY if predicate.is_likely_numpy and How.TRANSFORMED not in how else None
