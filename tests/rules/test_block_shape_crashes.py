"""From a real traceback to a program that runs, where the source alone does not settle the case."""

import json

import pytest
import real_jax

OPS = """
    import jax
    import jax.numpy as jnp
    from jax.experimental import pallas as pl
    from jax.experimental.pallas import tpu as pltpu


    def _double(x_ref, o_ref):
        o_ref[...] = x_ref[...] + x_ref[...]


    def _total(x_ref, o_ref):
        @pl.when(pl.program_id(0) == 0)
        def _():
            o_ref[0] = 0.0

        o_ref[0] += x_ref[...].sum()


    def parameter(x, size):
        spec = pl.BlockSpec((size,), lambda i: (i,))
        return pl.pallas_call(_double, x, grid=(len(x) // size,), in_specs=[spec], out_specs=spec)(x)


    def rows(x, config):
        spec = pl.BlockSpec((config.rows, 128), lambda i: (i, 0))
        return pl.pallas_call(_double, x, grid=(len(x) // config.rows,), in_specs=[spec], out_specs=spec)(x)


    def shaped(x, shape):
        spec = pl.BlockSpec(shape, lambda i: (i,))
        return pl.pallas_call(_double, x, grid=(len(x) // shape[0],), in_specs=[spec], out_specs=spec)(x)


    def narrow(x):
        spec = pl.BlockSpec((128,), lambda i: (i,))
        return pl.pallas_call(_double, x, grid=(10,), in_specs=[spec], out_specs=spec)(x)


    def total(x, size):
        spec, out = pl.BlockSpec((size,), lambda i: (i,)), jax.ShapeDtypeStruct((1,), x.dtype)
        scalar = pl.BlockSpec(memory_space=pltpu.SMEM)
        return pl.pallas_call(_total, out, grid=(len(x) // size,), in_specs=[spec], out_specs=scalar)(x)
"""
MAIN = """
    import json, sys, traceback
    from argparse import Namespace
    import jax.numpy as jnp
    import numpy as np
    import ops, tpu

    for name, dtype, shape, size in json.loads(sys.argv[1]):
        x = np.random.default_rng(0).integers(-9, 9, shape).astype(getattr(jnp, dtype))
        extra = {"rows": [Namespace(rows=size)], "narrow": []}.get(name, [size])
        try:
            tpu.check(lambda x: getattr(ops, name)(x, *extra), [x], 2 * x)
        except ValueError:
            traceback.print_exc()
"""
LOGGED = [
    ("parameter", "float32", 1000, 100),
    ("rows", "float32", (30, 128), 10),
    ("narrow", "bfloat16", 1280, None),
    ("shaped", "float32", 1000, [100]),
]
OTHER_RUNS = [
    ("parameter", "int32", 3300, 1100),
    ("rows", "float32", (60, 128), 20),
    ("narrow", "bfloat16", 1900, None),
]


def errors_of(tree, runs):
    stderr = real_jax.assert_passes("main.py", tree.root, json.dumps(runs)).stderr
    return stderr if "ValueError" in stderr else ""


@pytest.mark.jax
def test_a_log_settles_what_the_source_leaves_open(tree):
    assert tree.write({"ops.py": OPS, "main.py": MAIN}).findings("--select", "core") == []
    log = errors_of(tree, [*LOGGED, ("total", "float32", 9216, 1152)])
    run = tree.run("--from-error", "-", stdin=log, jax=real_jax.VERSION)
    fixed = tree.read("ops.py")
    assert "size = pl.cdiv(size, 1024) * 1024" in fixed, run.stdout
    assert "tpu_rows = pl.cdiv(config.rows, 8) * 8" in fixed, run.stdout
    assert "tpu_shape = pl.cdiv(shape[0], 1024) * 1024" in fixed, run.stdout
    assert "grid=(pl.cdiv(x.shape[0], 256),)" in fixed, run.stdout
    assert "`size` was 1152" in run.stdout and "A size of 128 or 2048" in run.stdout
    assert "cdiv" not in fixed.partition("def total")[2]
    assert errors_of(tree, [*OTHER_RUNS, LOGGED[-1]]) == ""
    tree.run("--from-error", "-", stdin=log, jax=real_jax.VERSION)
    assert tree.read("ops.py") == fixed


@pytest.mark.parametrize(
    ("release", "operand", "block"),
    [("0.4.35", "x_ref", "(128,)"), ("0.6.2", "args[0]", "(Blocked(block_size=128),)")],
)
def test_the_wording_of_older_releases(tree, release, operand, block):
    log = (
        'Traceback (most recent call last):\n  File "/srv/job/ops.py", line 36, in narrow\n'
        "ValueError: The Pallas TPU lowering currently requires that rank 1 block shapes, either 1) the "
        "first (and only) dimension of the block shape is equal to the first (and only) dimension of the "
        "array shape, or 2) the first (and only) dimension of the block shape is a multiple of the tiling "
        f"size (256 = 128 * (32 // 16)) of the array shape. Block spec for {operand} in pallas_call "
        f"_double at /srv/job/ops.py:7 has block shape {block}, array shape (1280,), and index_map "
        "{ lambda ; a:i32[]. let  in (a,) }, in "
        "memory space None.\n"
    )
    tree.write({"ops.py": OPS}).run("--from-error", "-", stdin=log, jax=release)
    assert "grid=(pl.cdiv(x.shape[0], 1024),)" in tree.read("ops.py")
