"""Hooks on `compute_on` regions, the error state and collectives."""

from __future__ import annotations

import atexit
import functools
import os
import sys
import threading
from typing import Any

from . import recording
from .recording import OWN_FOLDER, Site, Stack, current_frames, guarded, patch, settings, stack_of

_NO_ERROR = 2**32 - 1
_COLLECTIVES = """
    all_gather all_gather_invariant all_gather_reduced all_to_all pbroadcast pcast pmax pmax_scatter pmean
    pmin pmin_scatter ppermute preduced pshuffle psum psum_scatter pswapaxes unreduced_pmax unreduced_pmin
    unreduced_psum unreduced_psum_scatter vary_unreduced_cast
""".split()  # noqa: SIM905


class _Thread(threading.local):
    regions: tuple[Any, ...] = (None,)
    mesh_set: Stack = ()
    earlier_mesh_sets: tuple[tuple[int, Stack], ...] = ()
    state_made: Stack = ()
    contexts: tuple[tuple[Any, Stack], ...] = ()  # each open one, and what made the state that it hides
    is_in_collective = False


_thread = _Thread()


def _hide_from_jax(module: Any) -> None:
    """JAX names the user's frames in messages and metadata, and must not take the probe's for them."""
    module.register_exclusion(OWN_FOLDER.rstrip(os.sep))


@guarded
def _enter_region(compute_type: str, function: Any, made: Site | None) -> Any:
    frames = current_frames()
    region = compute_type, recording.definition(function), made, _thread.regions[-1], len(frames)
    recording.record("region", frames, region)
    return region


def _placed(placed: Any, function: Any, compute_type: str, made: Site | None) -> Any:
    @functools.wraps(placed)
    def call(*args: Any, **kwargs: Any) -> Any:
        before = _thread.regions
        _thread.regions += (_enter_region(compute_type, function, made),)
        try:
            return placed(*args, **kwargs)
        finally:
            _thread.regions = before

    return call


class _RegionBlock:
    """The older `compute_on`, which is a context manager and a decorator."""

    def __init__(self, manager: Any, compute_type: str, made: Site | None) -> None:
        self._manager, self._compute_type, self._made = manager, compute_type, made

    def __call__(self, function: Any) -> Any:
        return _placed(self._manager(function), function, self._compute_type, self._made)

    def __enter__(self) -> Any:
        region = _enter_region(self._compute_type, None, self._made)
        result = self._manager.__enter__()
        _thread.regions += (region,)
        return result

    def __exit__(self, *failure: Any) -> Any:
        _thread.regions = _thread.regions[:-1] or (None,)
        return self._manager.__exit__(*failure)


def _watch_regions(module: Any) -> None:
    def make(original: Any, *args: Any, **kwargs: Any) -> Any:
        result, made = original(*args, **kwargs), recording.current_site()
        first, compute_type = args[0] if args else kwargs.get("f"), kwargs.get("compute_type")
        if hasattr(result, "__enter__"):
            return _RegionBlock(result, str(compute_type or first), made)
        if first is None:
            return lambda function: _placed(result(function), function, str(compute_type), made)
        return _placed(result, first, str(compute_type), made)

    patch(module, "compute_on")(make)
    if hasattr(module, "compute_on2"):
        patch(module, "compute_on2")(make)


def _mesh(mesh: Any) -> tuple[Any, ...]:
    if mesh is None or mesh.empty:
        return ()
    is_abstract = "Abstract" in type(mesh).__name__
    return (
        tuple(map(str, mesh.axis_names)),
        tuple(mesh.axis_sizes),
        tuple(kind.name for kind in mesh.axis_types),
        () if is_abstract else tuple(device.id for device in mesh.devices.flat),
    )


def _watch_meshes(module: Any) -> None:
    if not isinstance(getattr(module, "set_mesh", None), type):
        return

    @patch(module.set_mesh, "__init__")
    def set_mesh(original: Any, manager: Any, *args: Any, **kwargs: Any) -> None:
        original(manager, *args, **kwargs)
        _thread.earlier_mesh_sets = (*_thread.earlier_mesh_sets[-32:], (id(manager), _thread.mesh_set))
        _thread.mesh_set = stack_of(current_frames())

    @patch(module.set_mesh, "__exit__")
    def leave(original: Any, manager: Any, *failure: Any) -> Any:
        _thread.mesh_set = dict(_thread.earlier_mesh_sets).get(id(manager), ())
        return original(manager, *failure)


def _contents(ref: Any) -> Any:
    """Not `ref[...]`, which is an operation that a trace or a mesh may refuse."""
    return getattr(ref, "_refs", ref)._buf


class _ErrorState:
    def __init__(self, module: Any) -> None:
        self._module = module
        self._passed_over: dict[Stack, Any] = {}  # by the context that hid it, a state that held an error

    def watch(self, action: str, original: Any, *args: Any, **kwargs: Any) -> Any:
        frames, is_refused = current_frames(), False
        before = self._describe(action, *args[:1])
        if action == "exit" and not args[1]:
            self._note_if_pending(self._module._error_storage.ref, _thread.state_made)
        had_state = self._module._error_storage.ref is not None
        try:
            return original(*args, **kwargs)
        except Exception as error:
            is_refused = type(error).__name__ != "JaxValueError"
            if not is_refused and recording.is_new("reported", stack_of(frames), str(error)):
                recording.write("reported", message=str(error).partition("\n")[0])
            raise
        finally:
            if before:
                guarded(recording.record)("error_check", frames, (*before[:-1], is_refused, before[-1]))
            self._follow(action, args, stack_of(frames), had_state)

    @guarded
    def _describe(self, action: str, operand: Any = None) -> tuple[Any, ...]:
        core, meshes = sys.modules["jax._src.core"], sys.modules["jax._src.mesh"]
        ref, predicate, rank = self._module._error_storage.ref, None, 0
        if action == "set" and recording.array_type(operand):
            own = getattr(None if isinstance(operand, core.Tracer) else operand, "sharding", None)
            abstract = core.typeof(operand).sharding.mesh
            predicate, rank = (
                _mesh(abstract if abstract.empty else getattr(own, "mesh", abstract)),
                operand.ndim,
            )
        state = None if ref is None else _mesh(getattr(_contents(ref).sharding, "mesh", None))
        current = _mesh(meshes.get_concrete_mesh())
        return action, state, current, predicate, _thread.mesh_set, _thread.state_made, rank

    def _follow(self, action: str, args: tuple[Any, ...], stack: Stack, had_state: bool) -> None:
        if action == "enter":
            _thread.contexts += ((args[0], _thread.state_made),)
            _thread.state_made = stack
        elif action == "exit" and _thread.contexts:
            _thread.state_made, _thread.contexts = _thread.contexts[-1][1], _thread.contexts[:-1]
        elif action == "set" and not had_state:
            _thread.state_made = stack
        elif action == "raise" and _thread.contexts and self._is_pending(_thread.contexts[-1][0].old_ref):
            if not self._passed_over:
                atexit.register(self._note_those_never_raised)
            self._passed_over[_thread.state_made] = _thread.contexts[-1][0].old_ref

    @guarded
    def _is_pending(self, ref: Any) -> bool:
        """Asked in trials only, since it waits for the device."""
        if ref is None or not settings["sources"] or not sys.modules["jax._src.core"].trace_state_clean():
            return False
        return any(code != _NO_ERROR for code in sys.modules["numpy"].array(_contents(ref)).flat)

    def _note_if_pending(self, ref: Any, context: Stack) -> None:
        if self._is_pending(ref) and recording.is_new("swallowed", context, ()):
            recording.write("swallowed", site=context[-1])

    def _note_those_never_raised(self) -> None:
        for context, ref in self._passed_over.items():
            self._note_if_pending(ref, context)


def _watch_error_state(module: Any) -> None:
    state, context = _ErrorState(module), getattr(module, "error_checking_context", None)
    if context is None or not hasattr(module._error_storage, "ref"):
        return  # the earliest form, which knows no mesh
    for owner, name, action in (
        (module, "set_error_if", "set"),
        (module, "raise_if_error", "raise"),
        (context, "__enter__", "enter"),
        (context, "__exit__", "exit"),
    ):
        patch(owner, name)(functools.partial(state.watch, action))


def _axis_states(leaf: Any, axes: tuple[str, ...]) -> tuple[tuple[str, str], ...]:
    aval = getattr(leaf, "aval", None)
    if hasattr(aval, "mat"):
        kinds: Any = getattr(aval, "mat")  # noqa: B009
        varying = kinds.varying
    else:
        kinds, varying = getattr(getattr(aval, "sharding", None), "spec", None), getattr(aval, "vma", ())
    pending = getattr(getattr(kinds, "unreduced_kind", None), "name", "sum")
    states = dict.fromkeys(varying, "varying")
    states |= dict.fromkeys(getattr(kinds, "reduced", ()), "reduced")
    states |= dict.fromkeys(getattr(kinds, "unreduced", ()), pending)
    return tuple((str(axis), states.get(axis, "invarying")) for axis in axes)


@guarded
def _record_collective(name: str, args: tuple[Any, ...], kwargs: dict[str, Any], is_refused: bool) -> None:
    current: Any = getattr(sys.modules["jax._src.mesh"], "get_abstract_mesh", tuple)()
    if not (manual := getattr(current, "manual_axes", ())):
        return
    given = {**dict(zip(("x", "axis_name"), args)), **kwargs}
    axes = given.get("axis_name", ())
    axes = tuple(map(str, axes if isinstance(axes, (tuple, list, set, frozenset)) else [axes]))
    leaves = sys.modules["jax._src.tree_util"].tree_leaves(given.get("x"))[:64]
    operands = tuple(_axis_states(leaf, manual) for leaf in leaves)
    recording.record(
        "collective", current_frames(), (name, axes, operands, str(given.get("to", "")), is_refused)
    )


def _call_collective(name: str, original: Any, *args: Any, **kwargs: Any) -> Any:
    caller = sys._getframe(2).f_code.co_filename
    is_internal = caller.startswith(settings["jax"]) and not caller.endswith("tree_util.py")
    if _thread.is_in_collective or is_internal:
        return original(*args, **kwargs)
    _thread.is_in_collective = is_refused = True
    try:
        result = original(*args, **kwargs)
        is_refused = False
        return result
    finally:
        _thread.is_in_collective = False
        _record_collective(name, args, kwargs, is_refused)


def _watch_collectives(module: Any) -> None:
    for name in _COLLECTIVES:
        if hasattr(module, name):
            patch(module, name)(functools.partial(_call_collective, name))


HOOKS = {
    "jax._src.source_info_util": _hide_from_jax,
    "jax._src.traceback_util": _hide_from_jax,
    "jax._src.compute_on": _watch_regions,
    "jax._src.sharding_impls": _watch_meshes,
    "jax._src.error_check": _watch_error_state,
    "jax._src.lax.parallel": _watch_collectives,
}
