"""Run a fault's driver and then its `values` under real JAX, and write what happened as JSON.

    python under_jax.py DRIVER VALUES OUTPUT

The working directory is the tree. It shares no code with jaxfix's probe, so that it can judge the probe.
"""

import json
import sys
import traceback
import types
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import jax
import numpy as np
import pytest
from jax._src import core
from jax._src.compute_on import compute_on_p
from jax._src.error_check import JaxValueError
from jax._src.pallas.pallas_call import pallas_call_p
from jax.experimental.pallas import tpu as pltpu

V5E = jax.sharding.AbstractMesh((), (), abstract_device=jax.sharding.AbstractDevice("TPU v5e", 1, "tpu"))

errors: list[str] = []
placed: set[str] = set()
interpreted: set[bool] = set()


def noise(*shape: int) -> np.ndarray:
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


def spoilt(*shape: int) -> np.ndarray:
    """Input with one NaN, which every error check in the drivers must catch."""
    array = noise(*shape)
    array.flat[-1] = np.nan
    return array


def raises(function: Callable[..., object], *args: object) -> str:
    try:
        function(*args)
    except JaxValueError as error:
        return str(error)
    return "nothing was raised"


def lower_then_interpret(*operands: Any, bind: Any = pallas_call_p.bind, **params: Any) -> Any:
    """A rejected kernel is noted and still run, to show that only its block size is at fault."""
    interpreted.add(bool(params["interpret"]))
    shapes = [jax.ShapeDtypeStruct(np.shape(operand), operand.dtype) for operand in operands]
    for_tpu = jax.jit(lambda *arrays: bind(*arrays, **params | {"interpret": False}))
    try:
        with jax.sharding.use_abstract_mesh(V5E):
            for_tpu.trace(*shapes).lower(lowering_platforms=("tpu",))
    except Exception as error:
        errors.append(f"{type(error).__name__}: {error}")
    # This interpreter fills padding with NaN, and raises where a stale grid starts a block out of bounds.
    return bind(*operands, **params | {"interpret": pltpu.InterpretParams(uninitialized_memory="nan")})


def primitives(jaxpr: Any) -> Iterator[str]:
    for equation in jaxpr.eqns:
        yield equation.primitive.name
        for inner in core.jaxprs_in_params(equation.params):
            yield from primitives(inner)


def note_placement(*operands: Any, bind: Any = compute_on_p.bind, **params: Any) -> Any:
    placed.update(f"{name} on {params['compute_type']}" for name in primitives(params["jaxpr"]))
    return bind(*operands, **params)


class FailedTests:
    def pytest_exception_interact(self, call: pytest.CallInfo[Any]) -> None:
        assert call.excinfo
        errors.append(call.excinfo.exconly())


def run_driver(driver: Path) -> dict[str, Any]:
    if driver.name.startswith("test_"):
        status = pytest.main(["-q", "--tb=no", "-p", "no:cacheprovider", str(driver)], [FailedTests()])
        if status != pytest.ExitCode.OK:
            errors.append(f"pytest ended with {status!r}")
        return vars(sys.modules[driver.stem])
    script = sys.modules["__main__"] = types.ModuleType("__main__")
    script.__file__ = str(driver.resolve())
    exec(compile(driver.read_text(), script.__file__, "exec"), vars(script))
    return vars(script)


def plain(value: Any) -> dict[str, Any]:
    """What must stay the same about a value: its type, with its memory space, and its numbers."""
    if isinstance(value, str):
        return {"type": value, "numbers": []}
    aval = jax.typeof(value)
    numbers = np.asarray(value, np.float64).ravel().tolist()
    return {"type": f"{aval.dtype}{aval.shape} in {aval.memory_space}", "numbers": numbers}


def main(driver: str, expression: str, output: str) -> None:
    sys.path[0] = str(Path.cwd())
    sys.argv = [driver]
    values = None
    with (
        mock.patch.object(pallas_call_p, "bind", lower_then_interpret),
        mock.patch.object(compute_on_p, "bind", note_placement),
    ):
        try:
            names = run_driver(Path(driver)) | {"noise": noise, "spoilt": spoilt, "raises": raises}
            found = [eval(expression, names), f"interpret={sorted(interpreted)}"]
            values = [plain(leaf) for leaf in jax.tree.leaves(found)]
        except Exception as error:
            traceback.print_exc()
            errors.append(f"{type(error).__name__}: {error}")
    Path(output).write_text(json.dumps({"errors": errors, "values": values, "placed": sorted(placed)}))


if __name__ == "__main__":
    main(*sys.argv[1:])
