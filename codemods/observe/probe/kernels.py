"""Hooks on `pallas_call`: run TPU kernels on the CPU, and check blocks by the chip's own lowering rule."""

from __future__ import annotations

import functools
import inspect
import re
import sys
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from numbers import Integral
from typing import Any

from . import recording
from .recording import Frames, Site, guarded, patch, settings

_DEVICE_KINDS = {"v4i": "TPU v4 lite", "7": "TPU7", "7x": "TPU7x", "8i": "TPU8i", "8t": "TPU8t"}
_CHIP_ONLY = re.compile(r"\b(?:prng_seed|prng_random_bits|get_barrier_semaphore)\b")
_USUAL_CHIP = "v5e"  # what it refuses, every chip does


class _Call:
    """One `pallas_call(...)` expression, as it was evaluated."""

    def __init__(self, kernel: Any, frames: Frames) -> None:
        self.kernel, self.stack = recording.definition(kernel), recording.stack_of(frames)
        self.values = [] if recording.thread.is_quiet else recording.with_values(frames)
        self.specs: dict[str, Site | None] = {}
        self.is_rejected = False


class _Thread(threading.local):
    call: _Call | None = None


_thread = _Thread()
_by_kernel: weakref.WeakKeyDictionary[Any, _Call] = weakref.WeakKeyDictionary()


def _watch_specs(core: Any) -> None:
    @patch(core.BlockSpec, "__init__")
    def create(original: Any, spec: Any, *args: Any, **kwargs: Any) -> None:
        original(spec, *args, **kwargs)
        caller = sys._getframe(2)
        if recording.project_path(caller.f_code.co_filename):
            vars(spec)["_jaxfix_site"] = recording.current_site()
        elif caller.f_globals.get("__name__") == "dataclasses":  # JAX fills in defaults with `replace`
            copied = caller.f_locals[caller.f_code.co_varnames[0]]
            vars(spec)["_jaxfix_site"] = vars(copied).get("_jaxfix_site")

    @patch(core.BlockSpec, "to_block_mapping")
    def apply(original: Any, spec: Any, *args: Any, **kwargs: Any) -> Any:
        mapping = original(spec, *args, **kwargs)
        if _thread.call:
            _thread.call.specs.setdefault(getattr(mapping, "origin", ""), vars(spec).get("_jaxfix_site"))
        return mapping


def _watch_calls(module: Any) -> None:
    primitive, lower = module.pallas_call_p, module._pallas_call_lowering

    def lower_for_cpu(context: Any, *operands: Any, interpret: Any, **params: Any) -> Any:
        return lower(context, *operands, interpret=interpret or True, **params)

    module.mlir.register_lowering(primitive, lower_for_cpu, platform="cpu")

    @patch(module, "pallas_call")
    def create(original: Any, *args: Any, **kwargs: Any) -> Any:
        function = original(*args, **kwargs)
        call = guarded(_Call)(args[0] if args else kwargs.get("kernel"), recording.current_frames())

        @functools.wraps(function)
        def apply(*operands: Any) -> Any:
            before, _thread.call = _thread.call, call
            try:
                return function(*operands)
            finally:
                _thread.call = before

        vars(apply).update({name: getattr(function, name, None) for name in ("lower", "trace", "eval_shape")})
        return apply

    @patch(primitive, "bind")
    def bind(original: Any, *operands: Any, **params: Any) -> Any:
        if not recording.thread.is_quiet:
            _record_kernel(original, operands, params)
        params["interpret"] = params["interpret"] or _tpu_interpreter(params["jaxpr"]) or False
        return original(*operands, **params)


@guarded
def _tpu_interpreter(kernel: Any) -> Any:
    """The slower interpreter, for a kernel on the CPU that the plain one cannot run."""
    tpu = sys.modules.get("jax.pallas.tpu") or sys.modules.get("jax.experimental.pallas.tpu")
    if tpu and hasattr(tpu, "InterpretParams") and sys.modules["jax"].default_backend() == "cpu":
        return tpu.InterpretParams() if _CHIP_ONLY.search(str(kernel)) else None
    return None


@guarded
def _record_kernel(bind: Any, operands: tuple[Any, ...], params: dict[str, Any]) -> None:
    earlier = _by_kernel.get(params["jaxpr"])
    call, _thread.call = _thread.call or earlier, None
    if call is None or not call.stack:
        return
    _by_kernel[params["jaxpr"]] = call
    mapping = params["grid_mapping"]
    backend = f"{params.get('backend')} {type(params.get('compiler_params')).__module__}"
    chip = "" if "triton" in backend or "gpu" in backend else settings["chip"] or _USUAL_CHIP
    blocks = tuple(_blocks(call, params, chip))
    is_rejected = any(block[-1] for block in blocks)
    if call is earlier and (call.is_rejected or not is_rejected):
        return  # bound again by a transformation, which is news only if it spoils a block, as vmap can
    call.is_rejected = is_rejected
    grid = tuple(int(size) if isinstance(size, Integral) else None for size in mapping.grid)
    data = call.kernel, grid, blocks, chip, bool(params["interpret"])
    if recording.is_new("pallas_call", call.stack, data):
        recording.write("pallas_call", stack=call.values, data=data, callers=_array_functions())
        if settings["samples"] and call is not earlier:
            from . import comparing

            comparing.sample_kernel(call.stack[-1], bind, operands, params)


def _array_functions() -> list[tuple[str, str]]:
    """The innermost functions that were given arrays: calling them again can try another shape."""
    found = []
    for frame, site in recording.current_frames():
        code = frame.f_code
        names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        if any(recording.array_type(frame.f_locals.get(name)) for name in names) and site[2] != "<lambda>":
            found.append((site[0], site[2]))
    return found[-2:]


def array_of(mapping: Any) -> Any:
    return mapping.array_aval if hasattr(mapping, "array_aval") else mapping.array_shape_dtype


def _blocks(call: _Call, params: dict[str, Any], chip: str) -> Iterator[tuple[Any, ...]]:
    grid = params["grid_mapping"]
    for index, mapping in enumerate(grid.block_mappings):
        is_input = index < grid.num_inputs
        label = (
            f"args[{index + grid.num_index_operands}]" if is_input else f"outputs[{index - grid.num_inputs}]"
        )
        sizes = (getattr(dimension, "block_size", dimension) for dimension in mapping.block_shape)
        block = tuple(int(size) if isinstance(size, Integral) else None for size in sizes)
        array = array_of(mapping)
        rejected = chip and _ask_the_chip(mapping, params, chip)
        yield (
            label,
            block,
            tuple(array.shape),
            str(array.dtype),
            call.specs.get(mapping.origin),
            rejected or "",
        )


@guarded
def _ask_the_chip(mapping: Any, params: dict[str, Any], chip: str) -> str:
    lowering = import_module("jax._src.pallas.mosaic.lowering")
    arguments = [(mapping,), None, params.get("name_and_src_info") or params["jaxpr"].debug_info]
    if "kernel_type" in inspect.signature(lowering._check_block_mappings).parameters:
        types = getattr(lowering.tpu_core, "CoreType", None) or lowering.tpu_core.KernelType
        arguments.append(getattr(params.get("compiler_params"), "kernel_type", None) or types.TC)
    with _compiling_for(chip):
        try:
            lowering._check_block_mappings(*arguments)
        except ValueError as error:
            if "Pallas TPU lowering" not in str(error):
                raise
            return " ".join(str(error).partition(" and index_map")[0].split()).rstrip(",")
    return ""


@contextmanager
def _compiling_for(chip: str) -> Iterator[None]:
    meshes, config = import_module("jax._src.mesh"), import_module("jax._src.config")
    if not hasattr(meshes, "AbstractDevice"):  # older rules are the same for every chip
        yield
        return
    known = {"device_kind": _DEVICE_KINDS.get(chip, f"TPU {chip}"), "num_cores": 1, "platform": "tpu"}
    device = meshes.AbstractDevice(**{name: known[name] for name in meshes.AbstractDevice.__annotations__})
    current = getattr(meshes, "abstract_mesh_context_manager", None) or config.abstract_mesh_context_manager
    before = current.swap_local(meshes.AbstractMesh((), (), abstract_device=device))
    try:
        yield
    finally:
        current.set_local(before)


def _answer_for_the_chip(module: Any) -> None:
    if hasattr(module, "get_tpu_info") and settings["chip"]:

        @patch(module, "get_tpu_info")
        def get_tpu_info(original: Any) -> Any:
            with suppress(ValueError):
                return original()
            with _compiling_for(settings["chip"]):
                return original()


HOOKS = {
    "jax._src.tpu_info": _answer_for_the_chip,
    "jax._src.pallas.mosaic.tpu_info": _answer_for_the_chip,
    "jax._src.pallas.core": _watch_specs,
    "jax._src.pallas.pallas_call": _watch_calls,
}
