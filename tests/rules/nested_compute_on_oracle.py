"""Run under real JAX: compare rewritten programs with what their originals set out to compute.

Each folder named on the command line has `before/`, `after/` and `expected.json`. A program is a module
`app` with `main(x)`, and perhaps `other(x)`, which does not nest. The reference runs `before/` with a
stand-in for `compute_on` that converts arguments and results as the real one does, but places nothing.
Prints the failures as JSON.
"""

import contextlib
import importlib
import json
import sys
import traceback
from pathlib import Path
from unittest import mock

import jax
import jax.experimental.compute_on as api
import jax.numpy as jnp
import numpy as np
from jax._src.compute_on import extend_compute_type
from placement import assert_close, placements

X = np.linspace(-1, 2, 6, dtype="f").reshape(2, 3)
ENTERED = []


def unplaced(f=None, *, compute_type, out_memory_spaces=None, compiler_options=None):
    def wrap(function):
        def call(*args, **kwargs):
            args, kwargs = jax.tree.map(jnp.asarray, (args, kwargs))
            return jax.device_put(function(*args, **kwargs), out_memory_spaces)

        return call

    return wrap if f is None else wrap(f)


@contextlib.contextmanager
def untagged(compute_type):
    yield


@contextlib.contextmanager
def strict_old_form(compute_type):
    """The old form as it was up to 0.10.0, for the releases that have it no more or let it nest."""
    if set(ENTERED) - {compute_type}:
        raise NotImplementedError("Nesting `compute_on` with different compute types is not supported yet")
    ENTERED.append(compute_type)
    try:
        with extend_compute_type(compute_type):
            yield
    finally:
        ENTERED.pop()


def load(folder, replacement=None):
    known = set(sys.modules)
    names = {
        "compute_on": replacement or api.compute_on,
        "compute_on2": replacement or getattr(api, "compute_on2", api.compute_on),
    }
    with (
        mock.patch.multiple(api, create=True, **names),
        mock.patch.object(sys, "path", [str(folder), *sys.path]),
    ):
        app = importlib.import_module("app")
        for path in folder.rglob("*.py"):  # modules that a function imports late
            importlib.import_module(
                ".".join(path.relative_to(folder).with_suffix("").parts).removesuffix(".__init__")
            )
    own = {
        name
        for name in set(sys.modules) - known
        if str(folder) in str(getattr(sys.modules[name], "__file__", ""))
    }
    return app, {name: sys.modules.pop(name) for name in own}


@contextlib.contextmanager
def program(folder, replacement):
    app, modules = load(folder, replacement)
    sys.modules.update(modules)
    try:
        yield app
    finally:
        for name in modules:
            del sys.modules[name]


def outcome(app, with_gradient):
    def run(x):
        gradient = jax.grad(lambda x: jnp.sum(app.main(x) ** 2))(x) if with_gradient else 0.0
        return app.main(x), gradient

    return run


def check(folder):
    expected = json.loads((folder / "expected.json").read_text())
    is_old = expected["form"] == "old"
    real = strict_old_form if is_old and jax.__version_info__ >= (0, 10, 1) else None
    with program(folder / "before", real) as before:
        try:
            jax.jit(outcome(before, expected["gradient"])).lower(X)
        except (ValueError, NotImplementedError) as error:
            assert "Nesting" in str(error) and expected["fails"], error
        else:
            assert not expected["fails"], "the original works"
        others = placements(before.other, X) if hasattr(before, "other") else None
    if not (folder / "after").exists():
        return
    with program(folder / "before", untagged if is_old else unplaced) as reference:
        wanted = jax.jit(outcome(reference, expected["gradient"]))(X)
    with program(folder / "after", real) as after:
        found = jax.jit(outcome(after, expected["gradient"]))(X)
        for actual, desired in zip(found, wanted, strict=True):
            assert_close(actual, np.asarray(desired))
        assert found[0].sharding.memory_kind == wanted[0].sharding.memory_kind, (
            "the result is in the wrong memory"
        )
        places = placements(after.main, X)
        for operation, allowed in expected["places"].items():
            assert places.get(operation, set()) <= set(allowed.split("|")), (operation, places[operation])
        assert others is None or placements(after.other, X) == others, "another caller has lost its placement"


def failures():
    for folder in (Path(name).resolve() for name in sys.argv[1:]):
        try:
            check(folder)
        except Exception:
            yield folder.name, traceback.format_exc()[-1500:]


if __name__ == "__main__":
    jax.config.update("jax_disable_most_optimizations", True)
    print(json.dumps(dict(failures())))
