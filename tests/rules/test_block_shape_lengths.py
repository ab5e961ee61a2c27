"""Kernels whose size must divide the length, and arrays that are padded so that it does."""

import pytest
import real_jax
from block_shape_programs import HEAD, changed
from harness import assert_declined, code, fix

TOTAL = """\
from jax.experimental.pallas import tpu as pltpu

def add(x_ref, o_ref):
    @pl.when(pl.program_id(0) == 0)
    def _():
        o_ref[0] = 0.0
    o_ref[0] += jnp.sum({term})

def run(x, size={size}):
    x = x.astype(jnp.float32)
    {before}
    spec, scalar = pl.BlockSpec((size,), lambda i: (i,)), pl.BlockSpec(memory_space=pltpu.SMEM)
    out = jax.ShapeDtypeStruct((1,), x.dtype)
    return pl.pallas_call(add, out, grid=(len(x) // size,), in_specs=[spec], out_specs=scalar)(x)
"""
CHECK = "assert len(x) % size == 0"
PAD = "x = jnp.pad(x, (0, -len(x) % size))"
PADDED_IF_SHORT = """
    def run(x, size={}):
        n = len(x)
        padded = pl.cdiv(n, size) * size
        if padded != n:
            x = jnp.pad(x, (0, padded - n))
        spec, out = pl.BlockSpec((size,), lambda i: (i,)), jax.ShapeDtypeStruct((padded,), x.dtype)
        y = pl.pallas_call(double, out, grid=(padded // size,), in_specs=[spec], out_specs=spec)(x)
        if padded > n:
            y = y[:n]
        return y
"""
COMPARE = """
import importlib, sys
import numpy as np
import tpu

x = np.random.default_rng(0).integers(-9, 9, 2304).astype(np.float32)
def side(name):
    runs = [importlib.import_module(f"{name}{number}").run for number in range(int(sys.argv[1]))]
    return lambda x: [run(x) for run in runs]

tpu.check(side("after"), [x], tpu.interpret(side("before"), x))
"""


def total(size, before="pass", term="x_ref[...] ** 2"):
    return TOTAL.format(size=size, before=before, term=term)


MENDED = [
    (total(768), total(256)),
    (total(768, CHECK), total(256, CHECK)),
    (total(1000, PAD), total(1024, PAD)),
    (code(PADDED_IF_SHORT.format(1000)), code(PADDED_IF_SHORT.format(1024))),
]


@pytest.mark.parametrize(("before", "after"), MENDED)
def test_only_the_number_changes(before, after):
    assert fix(HEAD + before)[0] == HEAD + after


@pytest.mark.jax
def test_the_values_stay(tree):
    for number, (before, after) in enumerate(MENDED):
        tree.write({f"before{number}.py": HEAD + before, f"after{number}.py": HEAD + after})
    real_jax.assert_passes("compare.py", tree.write({"compare.py": COMPARE}).root, str(len(MENDED)))


@pytest.mark.parametrize(
    "source",
    [
        total(1000),
        total(768, "keep(x[len(x) // size * size :].sum())"),
        total(768, "keep(x[len(x) // 768 * 768 :].sum())"),
        total(1000, PAD, "jnp.exp(x_ref[...])"),
        total(1000, PAD, "x_ref[...] + 1"),
        total(1000, PAD.replace("))", "), constant_values=1)")),
        total(1000, "x = jnp.pad(x, (0, 7))"),
    ],
)
def test_a_sum_that_would_take_in_other_elements_is_reported(source):
    assert_declined(HEAD + source, "unmasked-accumulation")


def test_a_divisor_of_one_length_is_safe_if_the_caller_chose_the_size_or_the_function_checks_it():
    assert_declined(HEAD + total(100) + "run(jnp.ones(12800))\n", "other-lengths")
    assert changed(total(1024) + "run(jnp.ones(12800), 100)\n") == ["run(jnp.ones(12800), 128)"]
    checked = total(100, CHECK) + "run(jnp.ones(12800))\n"
    assert changed(checked) == ["def run(x, size=128):"]


def test_a_result_that_keeps_its_padding_keeps_its_length():
    source = code(PADDED_IF_SHORT.format(1000)).replace("if padded > n", "if trims")
    assert "size=1024" not in fix(HEAD + source)[0]


def test_a_check_of_the_remainder_and_an_optional_operand_do_not_stop_the_fix():
    source = """
        def kernel(*refs):
            refs[-1][...] = refs[0][...] + refs[-2][...]

        def run(x, block=256, bias=None):
            assert len(x) % block == 0
            spec = pl.BlockSpec((block, 128), lambda i: (i, 0))
            specs, arrays = ([spec], [x]) if bias is None else ([spec, spec], [x, bias])
            return pl.pallas_call(kernel, x, grid=(len(x) // block,), in_specs=specs, out_specs=spec)(*arrays)

        run(jnp.ones((400, 128)), 100)
    """
    assert changed(source)[0] == "tpu_block = pl.cdiv(block, 8) * 8"
