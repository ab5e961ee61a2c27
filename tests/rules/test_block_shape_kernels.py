"""Which kernels may be resized. Real JAX checks each verdict to fix against the kernel at its old size."""

from textwrap import dedent, indent

import pytest
import real_jax
from harness import fix

PROGRAM = """\
import jax
import jax.numpy as jnp
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

B = 100
N = 600

def position():
    return pl.program_id(0) * B + lax.broadcasted_iota(jnp.int32, (B,), 0)

def kernel(x, s, o, t):
{body}

def run(x, s):
    spec = pl.BlockSpec((B,), lambda i: (i,))
    return pl.pallas_call(
        kernel,
        out_shape=jax.ShapeDtypeStruct({out_shape}, jnp.float32),
        grid=({length} // B,),
        in_specs=[spec, pl.BlockSpec(memory_space=pltpu.SMEM)],
        out_specs={out_spec},
        scratch_shapes=[{scratch}],
    )(x.astype(jnp.float32), s)
"""
VECTOR, SCALARS = "pltpu.VMEM((B,), jnp.float32)", "pltpu.SMEM((2,), jnp.float32)"
START = "@pl.when(pl.program_id(0) == 0)\ndef _():\n    o[0] = {}\n"
ZERO = START.format("0.0")
LAST = "@pl.when(pl.program_id(0) == {})\ndef _():\n    o[0] = {}\n"
CLEAR = "@pl.when(pl.program_id(0) == 0)\ndef _():\n    t[...] = jnp.zeros_like(t)\n"


def program(body, kind):
    """`kind` is "map" for a blocked output, or one total of a "fixed" or an "open" length."""
    used = (
        PROGRAM
        if "position()" in body
        else PROGRAM[: PROGRAM.index("def pos")] + PROGRAM[PROGRAM.index("def ker") :]
    )
    return used.format(
        body=indent(dedent(body).strip("\n"), "    "),
        out_shape="x.shape" if kind == "map" else "(1,)",
        out_spec="spec" if kind == "map" else "pl.BlockSpec(memory_space=pltpu.SMEM)",
        length="N" if kind == "fixed" else "x.size",
        scratch=VECTOR if "t[...]" in body else SCALARS,
    ).replace("(x.astype", "(x.reshape(N).astype" if kind == "fixed" else "(x.astype")


RESIZABLE = [
    ("map", "o[:] = jax.nn.sigmoid(x[:]) * s[0] + 100"),
    ("map", "o[...] = x[...] / B"),
    (
        "map",
        "def f(v):\n    v[...] = x[...]\n    o[...] = -v[...]\npl.run_scoped(f, pltpu.VMEM((B,), x.dtype))",
    ),
    ("map", "o[...] = (jnp.tile(x[...][:, None], (1, 128)) * jax.nn.one_hot(position(), 128)).sum(1)"),
    ("map", "o[...] = jnp.where(position() % 3 == 0, x[...], 0)"),
    (
        "map",
        "(n,) = x.shape\no[...] = (lax.broadcasted_iota(jnp.int32, x.shape, 0) + n * pl.program_id(0)) * 1.0",
    ),
    ("map", "t[...] = x[...] * 2\no[...] = t[...] + jnp.ones((B,), jnp.float32)"),
    ("map", "y = x[...]\nfor _ in range(3):\n    y = y * 0.5 + 1\no[...] = y"),
    ("map", "o[...] = lax.fori_loop(0, 100, lambda _, y: y * 0.99, x[...])"),
    ("map", "def f(v, k):\n    return v * k, v + k\na, b = f(x[...], k=s[1])\no[...] = a - b"),
    ("map", "o[...] = x[...]\n@pl.when(s[0] > 0)\ndef _():\n    o[...] += 1"),
    ("map", "assert x.shape == (B,)\no[pl.ds(0, B)] = x[:B].clip(0, 1)"),
    ("map", "o[...] = sum(x[...] ** k for k in range(1, 3))"),
    ("map", "t[0] = s[0] * 2\no[...] = x[...] * t[0]"),
    ("map", "d = {'a': (y := x[...]), 'b': -y}\no[...] = jnp.stack([d['a'], d['b']]).max(0)"),
    ("map", "o[...] = x[...] + (pl.program_id(0) * B + lax.broadcasted_iota(jnp.int32, (1, B), 1)[0])"),
    ("map", "o[...] = jnp.maximum(x[...], x[...] * x[...]) / float(len(s))"),
    ("map", "o[...] = lax.broadcast_in_dim(x[...], (B, 128), (0,)).max(1)"),
    ("map", "ys = [x[...] * k for k in range(len(s))]\nfor k in range(len(s)):\n    o[...] = ys[k]"),
    (
        "fixed",
        CLEAR.replace("zeros_like(t)", "zeros((100,))")
        + "t[...] += x[...]\n"
        + LAST.format(5, "t[...].sum()"),
    ),
    (
        "open",
        START.format("-1.0") + "o[0] = jnp.maximum(o[0], jnp.where(position() < s[1], abs(x[...]), 0).max())",
    ),
    ("fixed", ZERO + "o[0] += jnp.sum(x[...] * x[...]) / N"),
    ("fixed", START.format("jnp.inf") + "o[0] = jnp.minimum(o[0], x[...].min())"),
    ("fixed", "o[0] = jnp.where(pl.program_id(0) == 0, 0.0, o[0]) + jnp.sum(x[...])"),
    (
        "fixed",
        "p = jnp.sum(x[...])\n"
        + START.format("p")
        + "@pl.when(pl.program_id(0) > 0)\ndef _():\n    o[0] += p",
    ),
    (
        "fixed",
        "@pl.when(pl.program_id(0) == 0)\ndef _():\n    t[0], t[1] = jnp.inf, -jnp.inf\n"
        "t[0] = jnp.minimum(t[0], x[...].min())\nt[1] = jnp.maximum(t[1], x[...].max())\no[0] = t[1] - t[0]",
    ),
    (
        "fixed",
        "@pl.when(pl.program_id(0) == 0)\ndef _():\n    for j in range(2):\n        t[j] = 0.0\n"
        "for k in range(2):\n    t[k] += jnp.sum(x[...] * k)\no[0] = t[1]",
    ),
    ("fixed", CLEAR + "t[...] += x[...]\n" + LAST.format("N // B - 1", "jnp.sum(t[...])")),
    ("open", ZERO + "o[0] += jnp.sum(jnp.where(position() < s[1], x[...], 0.0))"),
    ("open", ZERO + "o[0] += jnp.sum(((position() < s[1]) & (x[...] > 0)).astype(jnp.float32))"),
    (
        "open",
        START.format("-jnp.inf")
        + "o[0] = jnp.maximum(o[0], jnp.max(jnp.where(position() >= s[1], -jnp.inf, x[...])))",
    ),
]

TIED = [
    ("map", "o[...] = x[...] - x[...].mean()"),
    ("map", "o[...] = x[...] - jnp.sum(x[...])"),
    ("map", "o[...] = jnp.roll(x[...], 1)"),
    ("map", "o[...] = pltpu.roll(x[...], 1, 0)"),
    ("map", "o[...] = jnp.cumsum(x[...])"),
    ("map", "o[...] = jax.nn.softmax(x[...])"),
    ("map", "o[...] = x[...][::-1]"),
    ("map", "o[...] = x[...] - x[0]"),
    ("map", "o[...] = x[...]\no[0] = 0.0"),
    ("map", "o[...] = x[...] + pl.program_id(0)"),
    ("map", "o[...] = x[...] * s[pl.program_id(0)]"),
    ("map", "o[...] = x[...] / pl.num_programs(0)"),
    ("map", "o[...] = x[...] / x.shape[0]"),
    ("map", "o[...] = x[...] / len(x[...])"),
    ("map", "o[...] = x[...] + jnp.arange(B)"),
    ("map", "o[...] = x[...] + pl.program_id(0) * B"),
    ("map", "o[...] = x[...] + (pl.program_id(0) * 50 + jnp.arange(B))"),
    ("map", "w = jnp.ones((B,))\no[...] = x[...] * w / w.sum()"),
    ("map", "o[...] = x[...].reshape(10, 10).T.reshape(B)"),
    ("map", "o[...] = (x[...][:, None] * x[...][None, :]).sum(1)"),
    ("map", "o[...] = x[...]\n@pl.when(pl.program_id(0) == 0)\ndef _():\n    o[...] = x[...] * 2"),
    ("map", CLEAR + "o[...] = x[...] - t[...]\nt[...] = x[...]"),
    ("map", CLEAR + "t[...] += x[...]\no[...] = t[...]"),
    ("map", "c = 0.0\nfor j in range(B):\n    c = c + x[j]\n    o[j] = c"),
    ("map", "o[...] = x[...] + pltpu.prng_random_bits(x.shape)"),
    ("map", "o[...] = lax.broadcast_in_dim(x[...], (B, B), (0,)).max(0)"),
    ("map", "ys = [x[...] * k for k in range(6)]\no[...] = ys[pl.program_id(0)]"),
    ("map", "o[...] = elsewhere(x[...])"),
    ("map", "a = b = c = 0.0\nfor _ in range(4):\n    a, b, c = x[...], a, jnp.mean(b)\no[...] = x[...] - c"),
    ("map", "o[...] = x[...] - jnp.array([x[...], x[...]]).sum(1)[0]"),
    ("map", "o[...] = jnp.concatenate(jnp.split(x[...], 2)[::-1])"),
    ("map", "o[...] = x[...] / float(len(x))"),
    ("map", "o[...] = x[...] / int(f'{len(x)}')"),
    ("fixed", ZERO + "o[0] += jnp.sum(x[...] > 0, dtype=jnp.int8)"),
    ("map", "o[...] = jnp.tile(x[...], 2)[:B]"),
    ("map", "o[...] = x[...] + (pl.program_id(0) * B + lax.iota(jnp.int8, B))"),
    ("map", "def make(v):\n    return lambda: v.sum()\no[...] = x[...] - make(x[...])()"),
    ("map", "o[...] = x[...] * lax.cond(pl.program_id(0) == 0, lambda: s[0], lambda: s[1])"),
    ("fixed", ZERO.replace("o[0]", "t[0]") + "old = t[0]\nt[0] = old + x[...].sum()\no[0] = old"),
    ("fixed", ZERO.replace("o[0]", "t[0]") + "t[0] += x[...].sum()\no[0] = t[0]\nt[0] += x[...].sum()"),
    ("fixed", "o[0] = jnp.sum(x[...])"),
    ("fixed", "o[0] += jnp.sum(x[...])"),
    ("fixed", ZERO + "o[0] += jnp.max(x[...])"),
    ("fixed", ZERO + "o[0] += jnp.mean(x[...])"),
    ("fixed", ZERO + "o[0] += jnp.sum(x[...]) ** 2"),
    ("fixed", ZERO + "o[0] += jnp.sum(x[...]) + 1"),
    ("fixed", ZERO + "o[0] += jnp.sum(x[...]).astype(jnp.int32)"),
    ("fixed", ZERO + "o[0] = 0.9 * o[0] + jnp.sum(x[...])"),
    ("fixed", ZERO + "o[0] = jnp.sum(x[...]) - o[0]"),
    ("fixed", ZERO + "o[0] += jnp.sum(x[...])\no[0] = o[0] * 0.5"),
    ("fixed", ZERO + "o[0] += 1"),
    ("fixed", ZERO + "@pl.when(pl.program_id(0) > 0)\ndef _():\n    o[0] += jnp.sum(x[...])"),
    ("fixed", ZERO + "@pl.when(jnp.max(x[...]) > 1)\ndef _():\n    o[0] += jnp.sum(x[...])"),
    ("fixed", "o[0] += jnp.sum(x[...])\n" + ZERO),
    ("fixed", CLEAR + "t[...] += x[...]\n" + LAST.format("pl.num_programs(0) - 1", "jnp.max(t[...])")),
    ("fixed", CLEAR + LAST.format("pl.num_programs(0) - 1", "jnp.sum(t[...])") + "t[...] += x[...]"),
    ("open", ZERO + "o[0] += jnp.sum(x[...])"),
    ("open", ZERO + "o[0] += jnp.sum(x[...] * (position() < s[1]))"),
    ("open", ZERO + "o[0] += jnp.sum(jnp.exp(jnp.where(position() < s[1], x[...], 0.0)))"),
    ("open", ZERO + "o[0] += jnp.sum(jnp.where(position() > 5, x[...], 0.0))"),
    ("open", ZERO + "o[0] += jnp.sum(jnp.where(position() < 5000, x[...], 0.0))"),
    (
        "open",
        START.format("-jnp.inf")
        + "o[0] = jnp.maximum(o[0], jnp.max(jnp.where(position() < s[1], x[...], 0.0)))",
    ),
]

COMPARE = """
import importlib, sys
import numpy as np
import tpu

x, s = np.random.default_rng(0).normal(size=600).astype(np.float32), np.float32([2, 555])
def side(name):
    runs = [importlib.import_module(f"{name}{number}").run for number in range(int(sys.argv[1]))]
    return lambda x, s: [run(x, s) for run in runs]

tpu.lower(side("after"), x, s)
for number, pair in enumerate(zip(tpu.interpret(side("after"), x, s), tpu.interpret(side("before"), x, s))):
    np.testing.assert_allclose(*pair, 1e-4, 1e-4, equal_nan=False, err_msg=f"kernel {number}")
"""


@pytest.mark.parametrize(("kind", "body"), RESIZABLE)
def test_a_kernel_that_ignores_block_boundaries_is_resized(kind, body):
    source = program(body, kind)
    result, (finding,) = fix(source)
    assert result != source, finding.message


@pytest.mark.parametrize(("kind", "body"), TIED)
def test_a_kernel_that_depends_on_them_is_reported(kind, body):
    source = program(body, kind)
    result, (finding,) = fix(source, unsafe_fixes=True)
    assert result == source
    assert finding.reason in ("result-depends-on-size", "unresolved-kernel", "unmasked-accumulation")


@pytest.mark.parametrize(("value", "is_fixed"), [("2.0", True), ("pl.program_id(0)", False)])
def test_properties_and_records_are_followed(value, is_fixed):
    classes = (
        "class Pair(NamedTuple):\n    a: int\n    b: int\n"
        f"class Gain:\n    @property\n    def now(self):\n        return {value}\nGAIN = Gain()\n"
    )
    source = program("p = Pair(x[...], b=GAIN.now)\no[...] = p.a * p.b", "map") + classes
    assert (fix(source)[0] != source) == is_fixed


def test_what_is_read_from_smem_is_a_scalar():
    source = program("o[...] = x[...] * s[0]", "map").replace(", s)\n", ", s[None])\n")
    assert "B = 128\n" in fix(source)[0]


@pytest.mark.jax
def test_resized_kernels_compute_what_they_did(tree):
    for number, (kind, body) in enumerate(RESIZABLE):
        source = program(body, kind)
        tree.write({f"before{number}.py": source, f"after{number}.py": fix(source)[0]})
    real_jax.assert_passes("compare.py", tree.write({"compare.py": COMPARE}).root, str(len(RESIZABLE)))
