"""Generated programs: kernels by dtypes by lengths by chips. Real JAX judges before and after."""

import json
from typing import NamedTuple

import pytest
import real_jax
from harness import fix
from hypothesis import given
from hypothesis import strategies as st

from jaxfix.codemods.analysis.arrays.sizes import Size
from jaxfix.codemods.rules.block_shape.hardware import CHIPS

PROGRAM = """\
import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

N, WIDTH = {length}, 128
SIZE = {size}

def kernel(x_ref, o_ref):
    x = x_ref[...].astype(jnp.float32)
    {body}

def run(x):
    x = x.astype(jnp.{dtype}).reshape({shape})
    spec = pl.BlockSpec({block}, lambda i: {index})
    out = jax.ShapeDtypeStruct({out_shape}, jnp.{out_dtype})
    return pl.pallas_call(kernel, out, grid=({grid},), in_specs=[spec], out_specs={out_spec})(x)
{other_use}
"""
_START = "@pl.when(pl.program_id(0) == 0)\n    def _():\n        o_ref[0] = {}\n    "
_POSITION = "(pl.program_id(0) * {b} + jax.lax.broadcasted_iota(jnp.int32, {block}, 0))"
MAPS = {
    "o_ref[...] = (x * 2 - 1).astype(o_ref.dtype)": True,
    f"o_ref[...] = jnp.where({_POSITION} < 77, x, 3).astype(o_ref.dtype)": True,
    "o_ref[...] = (x - jnp.max(x)).astype(o_ref.dtype)": False,
    "o_ref[...] = (x + pl.program_id(0)).astype(o_ref.dtype)": False,
}
TOTALS = {
    _START.format("0.0") + "o_ref[0] += jnp.sum(jnp.abs(x))": True,
    _START.format("-jnp.inf") + "o_ref[0] = jnp.maximum(o_ref[0], jnp.max(x))": True,
    _START.format("0.0") + "o_ref[0] += jnp.max(x)": False,
}
GRIDS = ["{steps}", "N // {b}", "pl.cdiv(len(x), {b})", "(N + {b} - 1) // {b}", "-(-x.shape[0] // {b})"]
DTYPES = ["float32", "int32", "bfloat16", "int16", "int8"]
BATCH = 50  # programs for one JAX process: faster than one each, and well within its time limit

JUDGE = """
import importlib, json, pathlib, sys
import jax
import numpy as np
import tpu

def lower(run, x, chip):  # `tpu.lower` would clear JAX's caches each time
    with tpu.target(chip):
        jax.jit(run).trace(x).lower(lowering_platforms=("tpu",))

inputs, befores, afters = [], [], []
for number, chip, length, is_flat, is_found, is_fixed in json.loads(sys.argv[1]):
    print(chip, pathlib.Path(f"before{number}.py").read_text(), file=sys.stderr)
    x = np.random.default_rng(0).integers(-9, 9, length * (1 if is_flat else 128)).astype(np.float32)
    before, after = (importlib.import_module(f"{side}{number}").run for side in ("before", "after"))
    try:
        lower(before, x, chip)
    except ValueError as error:
        assert "The Pallas TPU lowering currently requires" in str(error) and is_found, error
    else:
        assert not is_found, "it lowers, yet it was reported"
    if is_fixed:
        lower(after, x, chip)
        inputs.append(x), befores.append(before), afters.append(after)

got = tpu.interpret(lambda *xs: [run(x) for run, x in zip(afters, xs)], *inputs, high=True)
want = tpu.interpret(lambda *xs: [run(x) for run, x in zip(befores, xs)], *inputs)
for run, *pair in zip(afters, got, want):
    np.testing.assert_array_equal(*pair, err_msg=pathlib.Path(f"{run.__module__}.py").read_text())
"""


class Program(NamedTuple):
    source: str
    length: int
    is_flat: bool
    is_resizable: bool


@st.composite
def programs(draw):
    is_flat, steps = draw(st.sampled_from([True, True, False])), draw(st.integers(2, 8))
    size = draw(st.sampled_from([100, 300, 96, 128, 256, 384, 1152, 3072] if is_flat else [10, 3, 12, 8, 20]))
    body, is_resizable = draw(st.sampled_from([*MAPS.items(), *TOTALS.items()]))
    b, is_total = draw(st.sampled_from(["SIZE", str(size)])), body in TOTALS
    block = f"({b},)" if is_flat else f"({b}, WIDTH)"
    source = PROGRAM.format(
        length=size * steps,
        size=size,
        body=body.format(b=b, block=block),
        dtype=draw(st.sampled_from(DTYPES)),
        shape="N" if is_flat else "N, WIDTH",
        block=block,
        index="(i,)" if is_flat else "(i, 0)",
        out_shape="(1,)" if is_total else "x.shape",
        out_dtype="float32" if is_total else draw(st.sampled_from(DTYPES)),
        grid=draw(st.sampled_from(GRIDS)).format(b=b, steps=steps),
        out_spec="pl.BlockSpec(memory_space=pltpu.SMEM)" if is_total else "spec",
        other_use=draw(st.sampled_from(["", f"assert SIZE == {size}"])),
    )
    return Program(source, size * steps, is_flat, is_resizable)


KNOWN_CHIPS = [chip for chip in CHIPS if not chip.startswith("8") or real_jax.RELEASE >= (0, 11, 1)]


@pytest.mark.jax
def test_findings_and_rewrites_agree_with_jax(tree):
    facts = []

    @given(programs(), st.sampled_from(KNOWN_CHIPS))
    def rewrite(program, chip):
        result, findings = fix(program.source, tpu=chip, target_jax=real_jax.VERSION, select=["core"])
        is_fixed = result != program.source
        assert is_fixed == (bool(findings) and program.is_resizable), [each.message for each in findings]
        tree.write({f"before{len(facts)}.py": program.source, f"after{len(facts)}.py": result})
        facts.append([len(facts), chip, program.length, program.is_flat, bool(findings), is_fixed])

    rewrite()
    tree.write({"judge.py": JUDGE})
    for start in range(0, len(facts), BATCH):
        real_jax.assert_passes("judge.py", tree.root, json.dumps(facts[start : start + BATCH]))


@given(st.integers(-500, 500), st.integers(1, 40), st.integers(-3, 3), st.integers(-90, 90))
def test_the_normal_form_of_a_quotient_keeps_its_value(n, divisor, scale, shift):
    """Adding whole divisors to the dividend must add exactly that many to the quotient."""
    dividend = Size.unknown("n") * Size.of(scale) + Size.of(shift)
    d = Size.of(divisor)
    assert ((dividend + Size.of(n) * d) // d - dividend // d).value == n
    assert (-dividend) // d == -dividend.cdiv(d)
