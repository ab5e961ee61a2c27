"""Small programs for the tests of the block shape rules."""

from harness import code, fix

HEAD = """\
import functools
import math
from typing import NamedTuple
import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl

def double(x_ref, o_ref):
    o_ref[...] = x_ref[...] * 2

def center(x_ref, o_ref):
    o_ref[...] = x_ref[...] - x_ref[...].mean()

"""


def call(
    size="100", grid=None, dtype="jnp.float32", shape="x.shape", extra="", kernel="double", index="(i,)"
):
    cast = f"x = x.astype({dtype})" if dtype else "x = +x"
    return code(f"""
        def run(x):
            {cast}
            spec = pl.BlockSpec(({size},), lambda i: {index})
            out = jax.ShapeDtypeStruct({shape}, x.dtype)
            steps = {grid or f"pl.cdiv(x.size, {size})"}
            return pl.pallas_call({kernel}, out, grid=(steps,), in_specs=[spec], out_specs=spec{extra})(x)
    """)


def changed(source, **options):
    """The lines that a fix writes."""
    before = HEAD + code(source)
    after, findings = fix(before, **{"tpu": "v5e", "select": ["core"], **options})
    assert after != before, findings
    return [line.strip() for line in after.splitlines() if line and line not in before.splitlines()]


def rows(size, parameters="x", before="pass", **options):
    source = call("b, 128", grid="pl.cdiv(x.shape[0], b)", index="(i, 0)", **options)
    return source.replace("run(x):", f"run({parameters}):\n    {before}\n    b = {size}")
