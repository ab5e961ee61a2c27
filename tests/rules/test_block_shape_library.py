"""Calls of the kernels that come with JAX."""

from importlib.util import find_spec
from pathlib import Path

import pytest
import real_jax
from harness import assert_declined, assert_silent, fix

HEAD = """\
import jax.numpy as jnp
from jax.experimental.pallas.ops.tpu import flash_attention as flash, megablox, splash_attention as splash
from jax.experimental.pallas.ops.tpu.matmul import matmul as product
"""
MATMUL = """\
TILE = ({}, {})
def run(x):
    return product(x.reshape(1600, 256), jnp.ones((256, 384)), block_shape=TILE)
"""
GMM = """\
def run(x, tiling=({}, {}, 128)):
    return megablox.gmm(x.reshape(800, 512), jnp.ones((2, 512, 128)), jnp.int32([300, 500]), tiling=tiling)
"""
FLASH = """\
def run(x):
    q = x.reshape(1, 5, 640, 128)
    sizes = flash.BlockSizes(block_q={}, block_k_major={}, block_k={}, block_b=1)
    return flash.flash_attention(q, q, q, block_sizes=sizes)
"""
SPLASH = """\
def run(x):
    q = x.reshape(5, 640, 128)[:1]
    mask = splash.MultiHeadMask([splash.CausalMask((640, 640)) for _ in range(1)])
    return splash.make_splash_mha_single_device(mask, block_sizes=splash.BlockSizes({}, {}))(q, q, q)
"""
CALLS = [
    (MATMUL, (100, 192), (200, 128)),
    (GMM, (100, 200), (200, 256)),
    (FLASH, (100, 320, 160), (104, 128, 128)),
    (SPLASH, (20, 320), (40, 128)),
]
LOWER = """
import importlib, sys
import numpy as np
import tpu

for number in range(int(sys.argv[1])):
    tpu.lower(importlib.import_module(f"call{number}").run, np.ones(409600, np.float32))
"""


@pytest.mark.parametrize(("source", "old", "new"), CALLS)
def test_the_number_changes_to_one_that_the_kernel_takes(source, old, new):
    assert fix(HEAD + source.format(*old))[0] == HEAD + source.format(*new)
    assert_silent(HEAD + source.format(*new))


@pytest.mark.jax
def test_the_new_numbers_lower(tree):
    tree.write({f"call{at}.py": HEAD + source.format(*new) for at, (source, _, new) in enumerate(CALLS)})
    real_jax.assert_passes("lower.py", tree.write({"lower.py": LOWER}).root, str(len(CALLS)))


def test_a_size_that_must_divide_an_unknown_length_is_unsafe():
    source = HEAD + "def run(x, w):\n    return product(x, w, block_shape=(100, 128))\n"
    assert_declined(source, "other-lengths")
    assert fix(source, unsafe_fixes=True)[0] == source.replace("100", "40")


@pytest.mark.parametrize(
    ("source", "new"),
    [
        ("megablox.gmm(x, w, sizes, tiling=({}, 128, 128))", 40),
        ("megablox.gmm(x, w, sizes, tiling=lambda m, k, n: (128, {}, 128))", 128),
        (
            "sizes = dataclasses.replace(flash.BlockSizes.get_default(1, 1, 256, 256, 128), block_q={})\n"
            "flash.flash_attention(q, q, q, block_sizes=sizes)",
            96,  # 104 would be refused if the queries were 100 long
        ),
    ],
)
def test_kernels_that_check_their_sizes_need_no_known_length(source, new):
    source = f"import dataclasses\n{HEAD}{source}\n"
    assert fix(source.format(100))[0] == source.format(new)


def test_a_parameter_that_also_pads_is_not_replaced():
    source = HEAD + (
        "def run(x, w, sizes, tile=100):\n    x = jnp.pad(x, ((0, -len(x) % tile), (0, 0)))\n"
        "    return megablox.gmm(x, w, sizes, tiling=(tile, 128, 128))\n"
    )
    assert_declined(source, "shared-size")
    assert fix(source, unsafe_fixes=True)[0] == source.replace("100", "40")


def test_a_size_that_may_be_the_whole_array_is_no_finding():
    assert_silent(HEAD + "product(jnp.ones((100, 256)), w, block_shape=(100, 64))\n")


def test_a_number_with_another_use_stays():
    source = HEAD + "B = 100\nproduct(jnp.ones((4 * B, 256)), w, block_shape=(B, 128))\n"
    assert fix(source)[0] == source.replace("(B, 128)", "(200, 128)")


def library_source(name):
    return (Path(find_spec("jax").origin).parent / "experimental/pallas/ops/tpu" / name).read_text()


def assert_mended(tree, files, old, new):
    """`files` gives the tree for a size."""
    assert tree.write(files(old)).run("--select", "core").status == 0
    assert {name: tree.read(name) for name in files(new)} == files(new)


@pytest.mark.jax
def test_a_copy_takes_a_field_that_has_the_name_of_its_own(tree):
    main = "import flash\nclass Config:\n    block_q = {}\n" + FLASH.format("Config().block_q", 128, 128)
    copy = library_source("flash_attention.py")
    assert_mended(tree, lambda size: {"flash.py": copy, "main.py": main.format(size)}, 100, 104)


@pytest.mark.jax
def test_the_sizes_that_a_copy_falls_back_on(tree):
    main = "import flash\ndef run(q):\n    return flash.flash_attention(q, q, q)\n"
    copy = library_source("flash_attention.py")
    assert_mended(
        tree,
        lambda size: {"flash.py": copy.replace("block_q=128", f"block_q={size}"), "main.py": main},
        100,
        96,
    )


@pytest.mark.jax
def test_a_copy_under_another_name(tree):
    main = "from experts import grouped\ngrouped(x, w, sizes, tiling=(128, {}, 128))\n"
    copy = library_source("megablox/gmm.py").replace("def gmm(", "def grouped(")
    assert_mended(tree, lambda size: {"experts.py": copy, "main.py": main.format(size)}, 200, 128)
