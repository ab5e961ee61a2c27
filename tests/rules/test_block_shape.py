"""When the block shape rules fire, which size they choose, and what becomes of the grid."""

import re

import pytest
from block_shape_programs import HEAD, call, changed
from harness import assert_declined, assert_silent, fix

from jaxfix.codemods.analysis.arrays.sizes import BLOCK, ONE, Size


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


@pytest.mark.parametrize("name", ["pltpu.BlockSpec", "jax.BlockSpec"])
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
    assert_declined(fragment, "unresolved-call", select=["core"])
    for dtype, size in ((None, "1024"), ("float32", "128")):
        assert fix(fragment, unsafe_fixes=True, dtype=dtype, select=["core"])[0] == fragment.replace(
            "100", size
        )


def test_a_lone_spec_of_rank_two():
    fragment = "pl.BlockSpec((100, 100), lambda i, j: (i, j))\n"
    assert fix(fragment, unsafe_fixes=True)[0] == fragment.replace("100, 100", "104, 128")


def test_a_fragment_of_a_call_is_reported():
    fragment = "pl.pallas_call(kernel, grid=(10,), in_specs=[pl.BlockSpec((100,), lambda i: i)])\n"
    assert_declined(fragment, "unresolved-call")


def test_every_spelling_of_a_ceiling_division_is_one_size():
    n = Size.unknown("n")
    for b in (BLOCK, Size.of(100)):
        assert n.cdiv(b) == -(-n // b) == (n - ONE) // b + ONE != n // b
        assert n + -n % b == n + (b - n % b) % b == n.cdiv(b) * b


def test_arithmetic_that_doubles_at_each_line_ends_quickly():
    lines = "".join(f"a{i + 1} = a{i} * a{i} + a{i} // (a{i} + n)\n" for i in range(200))
    assert_silent(f"{HEAD}a0 = n\n{lines}{call('a200')}", tpu="v5e", select=["rank1-block-shape"])
