"""Whether resized kernels give the old values.

A run of the old code saves what each kernel, and each function round it, gives for seeded inputs. A trial
computes the same and compares. Both do it twice, with different poison in the padding.
"""

from __future__ import annotations

import functools
import hashlib
import os
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from numbers import Integral
from typing import Any

from . import recording
from .kernels import array_of
from .recording import Site, guarded, settings

jax: Any = import_module("jax")
numpy: Any = import_module("numpy")

Shapes = list[tuple[int, ...]]
_MOST_SAMPLES, _MOST_ELEMENTS = 3, 2**23
_taken: Counter[Any] = Counter()


@guarded
def sample_kernel(site: Site, bind: Any, operands: tuple[Any, ...], params: dict[str, Any]) -> None:
    def run(*arrays: Any) -> Any:
        outputs = jax.jit(functools.partial(bind, **{**params, "interpret": True}))(*arrays)
        _check_bounds(params["grid_mapping"], arrays)
        return outputs

    if key := _key(site[0], site[2], "kernel", operands):
        _sample(key, site[0], site[2], "kernel", run, operands, [numpy.shape(x) for x in operands])


def _check_bounds(grid: Any, operands: tuple[Any, ...]) -> None:
    """The interpreter moves a block that starts outside its array back inside. A chip does not."""
    if not all(isinstance(size, Integral) for size in grid.grid):
        return
    last = [numpy.int32(size - 1) for size in grid.grid]
    for mapping in grid.block_mappings:
        starts = mapping.compute_start_indices_interpret(last, *operands[: grid.num_index_operands])
        if any(start >= length for start, length in zip(starts, array_of(mapping).shape)):
            raise IndexError("the last step of the grid starts a block outside its array")


@guarded
def sample_function(path: str, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    leaves, tree = jax.tree_util.tree_flatten((args, kwargs))
    slots = [index for index, leaf in enumerate(leaves) if recording.array_type(leaf) in _ARRAYS]
    arrays = [leaves[index] for index in slots]

    def run(*fresh: Any) -> Any:
        given = dict(zip(slots, fresh))
        positional, named = tree.unflatten([given.get(index, leaf) for index, leaf in enumerate(leaves)])
        return function(*positional, **named)

    if arrays and (key := _key(path, function.__qualname__, "function", arrays)):
        observed = [tuple(array.shape) for array in arrays]
        _sample(key, path, function.__name__, "function", run, arrays, observed)
        for number, shapes in enumerate(_other_shapes(observed)):
            if _sample(f"{key}-{number}", path, function.__name__, "second", run, arrays, shapes):
                break


_ARRAYS = ("jax.Array", "numpy.ndarray")


def _other_shapes(observed: Shapes) -> Iterator[Shapes]:
    """Multiples keep whatever divided the old sizes. Which sizes must stay equal is found by trying."""
    sizes = sorted({size for shape in observed for size in shape if size > 1}, reverse=True)
    by_size = dict(zip(sizes, (3, 2)))
    scalings: list[Callable[[int, int, tuple[int, ...]], int]] = [
        lambda _, axis, shape: {1: 3, 2: 2}.get(len(shape) - axis, 1),
        lambda _, axis, shape: 3 if axis == 0 and len(shape) == max(map(len, observed)) else 1,
        lambda operand, axis, _: 3 if operand == axis == 0 else 1,
        lambda _, axis, shape: by_size.get(shape[axis], 1),
    ]
    for factor in scalings:
        shapes = [
            tuple(
                size * factor(operand, axis, shape) if size > 1 else size for axis, size in enumerate(shape)
            )
            for operand, shape in enumerate(observed)
        ]
        if shapes != observed and sum(map(numpy.prod, shapes)) <= _MOST_ELEMENTS:
            yield shapes


def _key(path: str, name: str, level: str, arrays: Any) -> str:
    """The same in both runs, though lines have moved and tests may run in another order."""
    types = tuple((numpy.shape(array), str(array.dtype)) for array in arrays)
    call = path, name, level, types, os.environ.get("PYTEST_CURRENT_TEST")
    _taken[call] += 1
    if _taken[call] > (_MOST_SAMPLES if level == "kernel" else 1) or _taken[call[:3]] >= 2 * _MOST_SAMPLES:
        return ""
    _taken[call[:3]] += 1
    return hashlib.sha256(repr((call, _taken[call])).encode()).hexdigest()[:24]


def _sample(key: str, path: str, name: str, level: str, run: Any, like: Any, shapes: Shapes) -> bool:
    """Returns whether the old code has an answer for these shapes."""
    stored = os.path.join(settings["samples"], f"{key}.npz")
    if not settings["is_reference"] and not os.path.exists(stored):
        return False
    try:
        low, high = (_evaluate(run, like, shapes, is_high) for is_high in (False, True))
        problem = ""
    except Exception as error:
        low, high, problem = [], [], f"it raises {type(error).__name__}: {error}".partition("\n")[0][:200]
    if settings["is_reference"]:
        is_defined = bool(low) and _agree(low, high) and not all(numpy.isnan(x).all() for x in low)
        if is_defined:
            numpy.savez(stored, *low)
        return is_defined
    with numpy.load(stored) as file:
        old = [file[f"arr_{index}"] for index in range(len(file.files))]
    if not problem and [x.shape for x in old] != [x.shape for x in low]:
        problem = "its results have other shapes"
    elif not problem and not (_agree(old, low) and _agree(old, high)):
        problem = "it gives other values" if _agree(low, high) else "the padding reaches its results"
    recording.write("comparison", path=path, function=name, level=level, shapes=shapes, problem=problem)
    return True


def _agree(old: list[Any], new: list[Any]) -> bool:
    # A sum may differ in its last bits when its terms are grouped anew. Half precision is stored as such.
    tolerances = {"float16": 3e-2, "float32": 1e-4, "complex64": 1e-4, "float64": 1e-9, "complex128": 1e-9}
    for one, other in zip(old, new):
        tolerance = tolerances.get(one.dtype.name, 0)
        typical = numpy.abs(numpy.nan_to_num(one * 1.0)).mean() if one.size else 0
        if not numpy.allclose(other, one, rtol=tolerance, atol=tolerance * typical, equal_nan=True):
            return False
    return True


def _evaluate(run: Any, like: Any, shapes: Shapes, is_high: bool) -> list[Any]:
    random = numpy.random.default_rng(0)
    with _poisoned(is_high), import_module("jax._src.core").eval_context():
        results = run(*(_seeded(random, array, shape) for array, shape in zip(like, shapes)))
        arrays = [numpy.asarray(x) for x in jax.tree_util.tree_leaves(results) if recording.array_type(x)]
    return [x.astype("float16") if _is_inexact(x.dtype) and x.itemsize <= 2 else x for x in arrays]


def _is_inexact(dtype: Any) -> bool:
    return bool(jax.numpy.issubdtype(dtype, jax.numpy.inexact))


def _seeded(random: Any, like: Any, shape: tuple[int, ...]) -> Any:
    """Positive numbers suit logarithms and roots, and 0 and 1 suit indices and masks."""
    if jax.dtypes.issubdtype(like.dtype, jax.dtypes.prng_key):
        return jax.random.split(jax.random.key(0), like.shape) if like.shape else jax.random.key(0)
    values = random.uniform(0.1, 2, shape) if _is_inexact(like.dtype) else random.integers(0, 2, shape)
    return jax.numpy.asarray(values, like.dtype)


@contextmanager
def _poisoned(is_high: bool) -> Iterator[None]:
    """NaN spreads through arithmetic, and a large number wins the comparisons that would drop a NaN."""
    primitives: Any = import_module("jax._src.pallas.primitives")
    original = primitives.uninitialized_value

    def fill(shape: Any, dtype: Any) -> Any:
        value = original(shape, dtype)
        return jax.numpy.full_like(value, 101) if is_high else value

    # JAX keys its caches on this setting, which keeps the two poisons apart. On a CPU it changes no value.
    usual = jax.config.jax_default_matmul_precision
    precision = ("float32" if usual == "highest" else "highest") if is_high else usual
    primitives.uninitialized_value, recording.thread.is_quiet = fill, True
    try:
        with jax.default_matmul_precision(precision):
            yield
    finally:
        primitives.uninitialized_value, recording.thread.is_quiet = original, False
