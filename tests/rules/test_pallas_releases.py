"""Pallas under its newer name, and what JAX 0.12.2 changed in it."""

import pytest
from block_shape_programs import HEAD, call, rows
from harness import assert_becomes, assert_declined, assert_silent, fix

OLD_IMPORT, TPU = (
    "from jax.experimental import pallas as pl",
    "from jax.experimental.pallas import tpu as pltpu",
)


def respelled(source):
    source = source.replace("jax.experimental import pallas", "jax import pallas")
    return source.replace("jax.experimental.pallas", "jax.pallas")


@pytest.mark.parametrize(
    "source",
    [
        HEAD + call(grid="x.size // 100"),
        HEAD + rows(50),
        HEAD + "import jax.experimental.pallas\n" + call().replace("pl.", "jax.experimental.pallas."),
        HEAD
        + "from jax.experimental.pallas import BlockSpec as Spec\n"
        + call().replace("pl.BlockSpec", "Spec"),
        f"{OLD_IMPORT}\npl.BlockSpec(lambda i: i, (128,))\n",
        f"{OLD_IMPORT}\npl.pallas_call(k, s, grid_spec=pl.GridSpec((1,)))\n",
        f"{OLD_IMPORT}\npl.pallas_call(k, s, compiler_params=dict(mosaic=dict(vmem_limit_bytes=1)))\n",
        f"{OLD_IMPORT}\ndef kernel(x, o):\n    pl.store(o, (0,), pl.load(x, (0,)))\n",
        f"{TPU}\npltpu.TPUCompilerParams()\npltpu.repeat(x, 2, 0)\n",
    ],
)
def test_every_rule_reads_and_writes_the_newer_name(source):
    fixed = fix(source, tpu="v5e", unsafe_fixes=True)[0]
    assert fixed != source
    assert sorted(fix(respelled(source), tpu="v5e", unsafe_fixes=True)[0].splitlines()) == sorted(
        respelled(fixed).splitlines()
    )


def test_the_newer_name_is_followed_through_a_module(tree):
    source = HEAD.replace(OLD_IMPORT, "from compat import pl") + call()
    tree.write({"compat.py": "from jax import pallas as pl\n", "a.py": source}).run("--tpu", "v5e")
    assert tree.read("a.py") == source.replace("100", "128")


@pytest.mark.parametrize("source", [f"{OLD_IMPORT}\npl.cdiv(1, 2)\n", f"{TPU}\npltpu.VMEM\n"])
def test_an_older_target_gets_the_older_name(source):
    assert_silent(respelled(source))
    assert_becomes(respelled(source), source, target_jax="0.10.2")


def test_ref_union_moves():
    source = (
        "from jax import pallas as pl\nfrom jax.pallas import mosaic_gpu as plgpu\nplgpu.RefUnion(a, b)\n"
    )
    assert_silent(source)
    assert fix(source, target_jax="0.12.2")[0] == "from jax import pallas as pl\npl.RefUnion(a, b)\n"


@pytest.mark.parametrize(
    ("use", "reason"),
    [
        ("pl.load(x, (0,), mask=m, other=0)", "successor-missing"),
        ("pl.atomic_add(x, (0,), 1)", "successor-missing"),
        ("pl.pallas_call(k, s, num_warps=4)", "successor-missing"),
        ("pl.pallas_call(k, s, compiler_params=dict(triton=dict(num_warps=4)))", "successor-missing"),
        ("pl.pallas_call(k, s, backend='triton')", "successor-missing"),
        ("pl.max_contiguous(x, 4)", "no-successor"),
    ],
)
def test_no_fix_leads_to_triton_once_it_has_gone(use, reason):
    source = f"{OLD_IMPORT}\n{use}\n"
    assert "plgpu." in fix(source, unsafe_fixes=True)[0]
    assert_declined(source, reason, target_jax="0.12.2", unsafe_fixes=True)


def test_a_mask_alone_needs_no_triton():
    assert "pltpu.load(" in fix(f"{OLD_IMPORT}\npl.load(x, (i,), mask=m)\n", target_jax="0.12.2")[0]


def test_a_kernel_with_warps_is_not_sent_to_the_tpu():
    source = f"{OLD_IMPORT}\nnum_warps = 4\npl.load(x, (i,), mask=m)\n"
    assert "pltpu" not in fix(source, target_jax="0.12.2")[0]


FEW_ROWS = [("float32", 1, True), ("bfloat16", 1, False), ("bfloat16", 2, True), ("int8", 2, False)]
FEW_ROWS += [("int8", 4, True), ("float32", 3, False)]


@pytest.mark.parametrize(("dtype", "size", "is_taken"), FEW_ROWS)
def test_a_few_rows_are_a_block_from_0_12_2(dtype, size, is_taken):
    source = HEAD + rows(size, dtype=f"jnp.{dtype}", before="x = x.reshape(64, 128)")
    mended = source.replace(f"b = {size}", "b = 8")
    assert fix(source, tpu="v5e", target_jax="0.12.2")[0] == (source if is_taken else mended)
    assert fix(source, tpu="v5e", target_jax="0.12.2", min_jax="0.12.1")[0] == mended


@pytest.mark.parametrize(("dtype", "reasons"), [("float32", []), ("bfloat16", ["vmap"])])
def test_vmap_leaves_a_block_of_wide_numbers_usable_from_0_12_2(dtype, reasons):
    source = HEAD + call(1024, dtype=f"jnp.{dtype}") + "jax.vmap(run)(jnp.ones((2, 4096)))\n"
    assert [finding.reason for finding in fix(source, tpu="v5e", target_jax="0.12.2")[1]] == reasons
    assert_declined(source, "vmap", tpu="v5e")
