"""When the block shape rules fire, which size they choose, and where they write it."""

import re
from textwrap import indent

import pytest
from harness import assert_declined, assert_reported, assert_silent, code, fix

from jaxfix.codemods.analysis.arrays.sizes import BLOCK, ONE, Size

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


@pytest.mark.parametrize(
    ("options", "dtype", "sizes"),
    [
        ({"tpu": "v5e"}, "jnp.float32", [128, 512, 2048, 3072]),
        ({"tpu": "v2"}, "bool", [128, 512, 2048, 3072]),
        ({"tpu": "8t"}, "jnp.int32", [128, 512, 2048, 4096]),
        ({"tpu": None}, "'float32'", [128, 512, 2048, 4096]),
        ({"tpu": "7x"}, "jnp.dtype('bfloat16')", [256, 512, 2048, 3072]),
        ({"tpu": "v4"}, "jnp.float8_e4m3fn", [512, 512, 2048, 3072]),
        ({"tpu": "v4"}, "jnp.int4", [1024, 1024, 2048, 3072]),
        ({"tpu": "v4"}, "jnp.int2", [1024, 1024, 2048, 3072]),
        ({"tpu": "v4"}, "jnp.float64", [128, 512, 2048, 3072]),
        ({"tpu": "v4"}, "", [1024, 1024, 2048, 3072]),
        ({"tpu": "v4", "dtype": "float16"}, "", [256, 512, 2048, 3072]),
        ({"tpu": None, "target_jax": "0.9.1"}, "jnp.float32", [1024, 1024, 2048, 3072]),
        ({"tpu": "v4", "target_jax": "0.4.35"}, "jnp.bool_", [4096, 4096, 4096, 4096]),
    ],
)
def test_the_new_size_suits_the_chip_dtype_and_release(options, dtype, sizes):
    for old, new in zip((100, 300, 1100, 2500), sizes, strict=True):
        assert fix(HEAD + call(old, dtype=dtype), **options)[0] == HEAD + call(new, dtype=dtype)


def test_an_old_compiler_takes_one_size_for_a_short_array():
    assert "(512,)" in changed(call(shape="(300,)", grid="3"), target_jax="0.8.2")[0]


@pytest.mark.parametrize(
    ("source", "options"),
    [
        (call(shape="(100,)", grid="1"), {}),
        (call(grid="1"), {}),
        (call(index="(0,)"), {}),
        (call("min(x.size, 100)"), {}),
        (call("x.shape[0]"), {}),
        (call(extra=", interpret=True"), {}),
        (call(extra=", backend='triton'"), {}),
        (call(extra=", compiler_params=dict(triton=dict(num_warps=2))"), {}),
        (call(128, dtype=""), {}),
        (call(shape="(100,)"), {}),
        (call() + "with pytest.raises(ValueError):\n    run(x)\n", {}),
        (call().replace("x.astype(jnp.float32)", "x[:100]"), {}),
        (call().replace("x = x.astype(jnp.float32)", "n = len(x)\n    assert n == 100"), {}),
        (call().replace("    return", "    if len(x) == 100:\n        return"), {}),
        (call() + "if jax.default_backend() == 'gpu':\n    run(x)\n", {}),
        (
            call().replace(
                "    out =", "    if jax.devices()[0].platform == 'tpu':\n        return x\n    out ="
            ),
            {},
        ),
        ("class C:\n    b = None\n" + call("C.b"), {}),
        ("class C:\n    b = 100\nC.b = 128\n" + call("C.b"), {}),
        (call(128) + "def one(x):\n    return jax.vmap(run)(x[None])\n", {}),
        (call(64), {"tpu": None}),
        (call(3072), {"tpu": None}),
        ("from jax.experimental.pallas import triton\n" + call(), {"tpu": None}),
        ("jax.config.update('jax_enable_x64', True)\n" + call(dtype="jnp.float64"), {}),
        (call().replace("x.astype(jnp.float32)", "jax.random.split(x, 1000)"), {}),
        ("s = pl.BlockSpec((100,), lambda i: i)\npltpu.emit_pipeline(double, grid=(9,), in_specs=[s])\n", {}),
    ],
)
def test_silent(source, options):
    assert_silent(HEAD + source, select=["rank1-block-shape", "block-shape"], **{"tpu": "v5e", **options})


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        (call("None", grid="x.size"), "squeezed-dimension"),
        (call("pl.Element(100)", grid="10", index="(100 * i,)"), "index-map"),
        (call(shape="(1000,)", index="(9 - i,)"), "index-map"),
        (call(shape="(1000,)", index="(0,)", grid="1"), "stationary-block"),
        (call(shape="(1050,)", grid="1050 // 100"), "partial-grid"),
        (call(grid="x.size // 2 // 100"), "partial-grid"),
        (call(grid="x.size // 100 - 1"), "partial-grid"),
        (call(grid="10"), "unknown-length"),
        (call(kernel="KERNELS[x.ndim]"), "unresolved-kernel"),
        (call(128) + "batched = jax.vmap(run)\ny = batched(jnp.ones((4, 1000)))\n", "vmap"),
        (call() + "batched = jax.jit(jax.vmap(run))\n", "vmap"),
        (call() + "batched = jax.vmap(lambda row: run(row))\n", "vmap"),
        ("@functools.partial(jax.vmap, in_axes=1)\n" + call(), "vmap"),
        (call(grid="10") + "jax.shard_map(run, out_specs=P('x'))(jnp.ones(4000))\n", "unknown-length"),
        (call().replace("[spec]", "[spec, *more]"), "unresolved-call"),
    ],
)
def test_reported(source, reason):
    assert_declined(HEAD + source, reason, tpu="v5e", unsafe_fixes=True)


@pytest.mark.parametrize(
    ("grid", "new"),
    [
        ("len(x) // 100", "pl.cdiv(len(x), 128)"),
        ("-(-x.shape[-1] // 100)", "-(-x.shape[-1] // 128)"),
        ("(x.size + 100 - 1) // 100", "(x.size + 128 - 1) // 128"),
        ("(x.size - 1) // 100 + 1", "(x.size - 1) // 128 + 1"),
        ("int(math.ceil(x.size / 100))", "int(math.ceil(x.size / 128))"),
        ("(x.size + 99) // 100", "pl.cdiv(x.size, 128)"),
        ("x.size // 100 + (x.size % 100 > 0)", "x.size // 128 + (x.size % 128 > 0)"),
        ("int(x.size / 100)", "int(pl.cdiv(x.size, 128))"),
        ("x.size // 100 + bool(x.size % 100)", "x.size // 128 + bool(x.size % 128)"),
        ("x.size // 100 + (1 if x.size % 100 else 0)", "x.size // 128 + (1 if x.size % 128 else 0)"),
        ("max(1, x.size // 100)", "pl.cdiv(x.size, 128)"),
        ("COUNT // 100", "pl.cdiv(COUNT, 128)"),
    ],
)
def test_the_grid_rounds_up(grid, new):
    assert changed(call(grid=grid))[-1] == f"steps = {new}"


def test_a_grid_that_equals_the_block_size_is_not_mistaken_for_it():
    assert changed(call(shape="(10_000,)", grid="100"))[-1] == "steps = 79"


def test_a_literal_grid_names_the_length_when_only_a_caller_knows_it():
    source = call(grid="10", dtype="") + "run(jnp.arange(1000, dtype=jnp.int16))\n"
    assert changed(source) == [
        "spec = pl.BlockSpec((256,), lambda i: (i,))",
        "steps = pl.cdiv(x.shape[0], 256)",
    ]


@pytest.mark.parametrize(
    "cast",
    [
        "x = jnp.bfloat16(x)",
        "x = jnp.pad(jnp.asarray(x, 'float16'), (0, 1)).ravel()",
        "x = x.astype(jnp.int16)\n    if x.ndim:\n        x = -x",
        "x = 2.0 * jnp.zeros_like(x, dtype=jnp.bfloat16)",
    ],
)
def test_the_dtype_is_inferred(cast):
    assert "(256,)" in changed(call(dtype="").replace("x = +x", cast))[0]


def test_an_assertion_gives_the_length_and_dtype():
    source = call(grid="10", dtype="").replace("x = +x", "assert x.shape == (1000,) and x.dtype == jnp.int8")
    assert changed(source) == ["spec = pl.BlockSpec((512,), lambda i: (i,))", "steps = 2"]


def test_a_grid_from_divmod():
    source = call(grid="divmod(len(x), 100)").replace("steps =", "steps, rest =")
    assert "grid=(pl.cdiv(x.shape[0], 128),)" in changed(source)[-1]


def test_a_count_of_steps_with_another_use_stays():
    source = call(grid="x.size // 100").replace("return ", "return steps, ")
    assert "grid=(pl.cdiv(x.size, 128),)" in changed(source)[-1]


@pytest.mark.parametrize(
    ("definition", "size", "new"),
    [
        ("B: int = 10 * 10", "B", "B: int = 128"),
        ("A = 100\nB = A\nprint(A)", "B", "B = 128"),
        ("A, B = 100, 100", "B", "A, B = 100, 128"),
        ("T = (7, 100)\nprint(T[0])", "T[1]", "T = (7, 128)"),
        ("C = {'b': 100, 'n': 100}\nprint(C['n'])", "C['b']", "C = {'b': 128, 'n': 100}"),
        ("class C:\n    b = 100", "C.b", "b = 128"),
        ("@dataclass\nclass C:\n    a: int\n    b: int = 100\nc = C(1)", "c.b", "b: int = 128"),
        ("@dataclass\nclass C:\n    a: int\n    b: int = 200\nc = C(1, 100)", "c.b", "c = C(1, 128)"),
        (
            "class C:\n    def __init__(self, b=100):\n        self.b = b\nc = C()",
            "c.b",
            "def __init__(self, b=128):",
        ),
        ("C = {'b': 100}", "C.get('b', 1)", "C = {'b': 128}"),
        ("class C(NamedTuple):\n    a: int\n    b: int\n_, b = C(b=100, a=1)", "b", "_, b = C(b=128, a=1)"),
        (
            "class C:\n    def __init__(self):\n        self.a, self.b = 1, 100",
            "C().b",
            "self.a, self.b = 1, 128",
        ),
        ("class C:\n    def __post_init__(self):\n        self.b = 100", "C().b", "self.b = 128"),
        ("class C:\n    b = 100", "type(C()).b", "b = 128"),
        ("class C(Module):\n    b: int = field(default=100)", "C().b", "b: int = field(default=128)"),
        (
            "class A:\n    def __init__(self, b):\n        self.b = b\n"
            "class C(A):\n    def __init__(self, n):\n        super().__init__(100)",
            "C(300).b",
            "super().__init__(128)",
        ),
        ("def b():\n    return 100", "b()", "return 128"),
    ],
)
def test_a_size_with_no_other_use_is_edited_where_it_is_set(definition, size, new):
    assert changed(f"{definition}\n{call(size)}") == [new]


@pytest.mark.parametrize(
    "other",
    [
        "assert LENGTH % B == 0",
        "LENGTH = 10 * B",
        call("B", extra=", backend='triton'").replace("run", "other"),
        call("B", kernel="center").replace("run", "other"),
        call("B", grid="1", index="(0,)").replace("run", "other"),
    ],
)
def test_a_constant_with_another_use_stays(other):
    assert changed(f"B = 100\n{call('B')}{other}\n") == [
        "TPU_B = 128",
        "spec = pl.BlockSpec((TPU_B,), lambda i: (i,))",
        "steps = pl.cdiv(x.size, TPU_B)",
    ]


def test_a_default_is_mended_even_if_every_caller_in_sight_overrides_it():
    source = call("block").replace("run(x)", "run(x, block=100)") + "run(x, 300)\nrun(x, block=256)\n"
    assert changed(source) == ["def run(x, block=128):", "run(x, 512)"]


def test_an_attribute_that_unknown_objects_may_have_stays():
    source = f"class C:\n    b = 100\ndef frames(c, x):\n    return x.reshape(-1, c.b)\n{call('C.b')}"
    assert "TPU_B = 128" in changed(source)


def test_two_calls_that_each_need_a_size_of_their_own_get_different_names():
    other = call("B", dtype="jnp.int8").replace("run", "other")
    assert {"TPU_B = 128", "TPU_B_2 = 512"} <= set(changed(f"B = 100\nprint(B)\n{call('B')}{other}"))


def test_a_constant_for_kernels_in_two_modules_suits_both(tree):
    head = HEAD + "from sizes import B\n"
    tree.write(
        {"sizes.py": "B = 100\n", "a.py": head + call("B"), "b.py": head + call("B", dtype="jnp.int8")}
    )
    assert tree.run("--tpu", "v5e", "--select", "core").status == 0
    assert tree.read("sizes.py") == "B = 512\n"


def test_pallas_call_as_a_decorator_with_specs_from_a_helper():
    source = """
        def blocks(size):
            return pl.BlockSpec([pl.Blocked(size)], lambda *steps: steps)

        def run(x):
            specs = []
            specs.append(blocks(100))

            @functools.partial(
                pl.pallas_call, out_shape=x, in_specs=specs, out_specs=blocks(100),
                grid=x.size // 100,
            )
            def negate(x_ref, o_ref):
                o_ref[...] = -x_ref[...]

            return negate(x)
    """
    lines = changed(source, dtype="float32")
    assert [re.findall(r"\d+", line) for line in lines] == [["128"]] * 3


def test_a_rounded_down_grid_over_an_aliased_array_is_unsafe_unless_the_size_divides():
    source = call(grid="x.size // 100", extra=", input_output_aliases={0: 0}")
    assert_declined(HEAD + source, "grid-coverage")
    assert changed(source.replace("    spec", "    assert x.size % 100 == 0\n    spec"))


def test_a_grid_that_may_cover_a_prefix_of_an_aliased_array_is_unsafe():
    for grid in ("300 // 100", "pl.cdiv(COUNT, 100)"):
        assert_declined(HEAD + call(grid=grid, extra=", input_output_aliases={0: 0}"), "grid-coverage")


def test_a_grid_that_adds_a_step_for_the_remainder():
    source = call(grid="x.size // 100\n            if x.size % 100:\n                steps += 1")
    assert "grid=(pl.cdiv(x.size, 128),)" in changed(source)[-1]


def test_a_default_that_compiles_counts_though_every_caller_interprets():
    source = call(extra=", interpret=interpret").replace("run(x)", "run(x, interpret=False)")
    assert changed(source + "run(x, interpret=True)\n")


@pytest.mark.parametrize(("default", "test"), [("False", "mode"), ("'plain'", "mode == 'centred'")])
def test_every_mode_of_an_uncalled_function_must_take_the_change(default, test):
    source = call(kernel=f"center if {test} else double").replace("run(x)", f"run(x, mode={default})")
    assert_declined(HEAD + source, "shared-size")


def test_an_optional_operand_gets_the_new_size_too():
    source = """
        def kernel(x_ref, *rest):
            rest[-1][...] = x_ref[...] + rest[0][...] if len(rest) == 2 else x_ref[...]

        def run(x, bias=None):
            arrays, specs = [x], [pl.BlockSpec((100,), lambda i: i)]
            if bias is not None:
                arrays.append(bias)
                specs += [pl.BlockSpec((100,), lambda i: i)]
            steps = pl.cdiv(x.size, 100)
            out = pl.BlockSpec((100,), lambda i: i)
            return pl.pallas_call(kernel, x, grid=steps, in_specs=specs, out_specs=out)(*arrays)
    """
    assert [line.count("1024") for line in changed(source)] == [1, 1, 1, 1]


@pytest.mark.parametrize(("kernel", "is_fixed"), [("double", True), ("center", False)])
def test_the_kernel_of_a_subclass_counts(kernel, is_fixed):
    method = indent(call(kernel="self.kernel").replace("run(x)", "__call__(self, x)"), "    ")
    source = f"{HEAD}class A:\n    kernel = staticmethod(double)\n{method}"
    source += f"class B(A):\n    kernel = staticmethod({kernel})\nA()(x)\n"
    assert (fix(source)[0] != source) == is_fixed


def test_a_decorator_that_launches_the_function_it_wraps():
    wrapper = indent(call(kernel="kernel"), "    ")
    assert changed(f"def op(kernel):\n{wrapper}    return run\n@op\ndef copy(x, o):\n    o[...] = x[...]\n")


def test_a_partial_that_nothing_calls_sets_a_size():
    source = call("b").replace("run(x)", "run(x, b)") + "small = jax.jit(functools.partial(run, b=100))\n"
    assert changed(source) == ["small = jax.jit(functools.partial(run, b=128))"]


def test_an_annotation_names_the_class_that_holds_the_size():
    source = "class Config:\n    b = 100\n" + call("config.b").replace("run(x)", "run(x, config: Config)")
    assert changed(source) == ["b = 128"]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("pl.BlockSpec((100,), ", "functools.partial(pl.BlockSpec, (100,))("),
        ("[spec]", "jax.tree.map(lambda _: spec, [x])"),
        ("x.size, 100", "x.size, spec.block_shape[0]"),
        ("    return ", "    specs = []\n    for _ in [x]:\n        specs.append(spec)\n    return "),
    ],
)
def test_other_ways_to_make_and_read_specs(old, new):
    source = call().replace(old, new).replace("[spec]", "specs" if "specs" in new else "[spec]")
    assert fix(HEAD + source)[0] == HEAD + source.replace("100", "128")


def test_a_shape_with_another_use_stays():
    source = "SHAPE = (100,)\nprint(SHAPE)\n" + call(grid="pl.cdiv(x.size, SHAPE[0])").replace(
        "(100,)", "SHAPE"
    )
    assert changed(source) == [
        "TPU_SHAPE = 128",
        "spec = pl.BlockSpec((TPU_SHAPE,), lambda i: (i,))",
        "steps = pl.cdiv(x.size, TPU_SHAPE)",
    ]


def test_a_size_written_in_a_kernel_ties_its_calls_together():
    kernel = "def ramp(x, o):\n    o[...] = pl.program_id(0) * 100 + jnp.arange(100)\n"
    narrow = call(kernel="ramp", dtype="jnp.int8").replace("run", "other")
    assert set(re.findall(r"\d{3}", "".join(changed(kernel + call(kernel="ramp") + narrow)))) == {"512"}


def test_a_parameter_of_rank_two_with_another_use_is_rounded_and_stays_in_use():
    source = call("rows, 128", grid="len(x) // rows", index="(i, 0)").replace(
        "run(x):", "run(x, rows=20):\n    assert len(x) % rows == 0"
    )
    assert changed(source)[0] == "tpu_rows = pl.cdiv(rows, 8) * 8"


@pytest.mark.parametrize("name", ["pltpu.BlockSpec", "jax.pallas.BlockSpec"])
def test_a_spelling_that_jax_never_had_is_named(name):
    fragment = f"{name}((100,), lambda i: i)\n"
    assert_declined(fragment, "misspelled-name", select=["core"])
    assert "1024" in fix(fragment, unsafe_fixes=True, select=["core"])[0]


def test_an_unknown_dtype_names_the_flag_that_changes_the_size():
    (finding,) = fix(HEAD + call(dtype=""))[1]
    assert "`--dtype float32` gives 128" in finding.message


@pytest.mark.parametrize(
    "fragment",
    [
        "BlockSpec(block_shape=(100,), index_map=lambda i: i)\n",
        "spec = pl.BlockSpec(lambda i: (i,), (100,))\n",
        "spec = pallas.BlockSpec((100,), lambda i: (i,))\n",
        "size = 100\nspec = pl.BlockSpec((size,), lambda i: (i,))\n",
    ],
)
def test_a_lone_spec_gets_an_unsafe_fix(fragment):
    assert_reported(fragment, "`--dtype float32` gives 128", select=["core"])
    for dtype, size in ((None, "1024"), ("float32", "128")):
        assert fix(fragment, unsafe_fixes=True, dtype=dtype, select=["core"])[0] == fragment.replace(
            "100", size
        )


def test_a_lone_spec_of_rank_two():
    fragment = "pl.BlockSpec((100, 100), lambda i, j: (i, j))\n"
    assert fix(fragment, unsafe_fixes=True)[0] == fragment.replace("100, 100", "104, 128")


def test_a_fragment_of_a_call_is_reported():
    fragment = "pl.pallas_call(kernel, grid=(10,), in_specs=[pl.BlockSpec((100,), lambda i: i)])\n"
    assert_reported(fragment, "`--dtype float32` gives 128")


def test_every_spelling_of_a_ceiling_division_is_one_size():
    n = Size.unknown("n")
    for b in (BLOCK, Size.of(100)):
        assert n.cdiv(b) == -(-n // b) == (n - ONE) // b + ONE != n // b
        assert n + -n % b == n + (b - n % b) % b == n.cdiv(b) * b


def test_arithmetic_that_doubles_at_each_line_ends_quickly():
    lines = "".join(f"a{i + 1} = a{i} * a{i} + a{i} // (a{i} + n)\n" for i in range(200))
    assert_silent(f"{HEAD}a0 = n\n{lines}{call('a200')}", tpu="v5e", select=["rank1-block-shape"])
