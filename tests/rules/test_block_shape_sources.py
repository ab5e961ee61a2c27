"""Sizes of rank-2 blocks that are written far from their `BlockSpec`, or are one of several."""

import pytest
from block_shape_programs import HEAD, call, changed, rows
from harness import assert_declined, assert_silent, code, fix

OPTIONS = {"tpu": "v5e", "select": ["core"]}


@pytest.mark.parametrize(
    "source",
    [
        "T = {'a': 8, 'b': 100}\n" + rows("T[key]", "x, key"),
        "T = {'a': 8, 'b': 100}\n" + rows("T[key]", "x, key", "assert key in T, sorted(T)"),
        "T = {'a': 8}\n" + rows("T.get(key, 100)", "x, key"),
        "T = [(8, 1), (100, 2)]\n" + rows("T[level][0]", "x, level"),
        "T = {1: {'m': 8}, 2: dict(m=100)}\n" + rows("T[key]['m']", "x, key"),
        "class C(NamedTuple):\n    m: int\nT = {1: C(8), 2: C(m=100)}\n" + rows("T[key].m", "x, key"),
        "class C(NamedTuple):\n    m: int\ndef pick(key):\n    found = T.get(key)\n    if found is None:\n"
        "        return C(100)\n    else:\n        return found\nT = {1: C(8)}\n"
        + rows("c.m", "x, key, c=None", "if c is None:\n        c = pick(key)"),
        rows("100 if x.shape[1] > 512 else 256"),
        rows("size or 100", "x, size=None"),
        rows("size", "x, size=None", "if size is None:\n        size = 100"),
        rows("100 if size is None else size", "x, size=None") + "run(x, 64)\nrun(x, other)\n",
        rows("min(size, x.shape[0])", "x, size=100"),
        rows("min(size, 512, len(x))", "x, size=100")
        + "run(jnp.ones((30, 128)))\nrun(jnp.ones((300, 128)))\n",
        rows("min(100, x.shape[0])") + "run(x)\n",
        rows("size", "x, size") + "for size in (64, 100):\n    run(x, size)\n",
        rows("int(os.environ.get('ROWS', 100))"),
        "p = argparse.ArgumentParser()\np.add_argument('--tile-rows', type=int, default=100)\n"
        + rows("size", "x, size")
        + "run(x, p.parse_args().tile_rows)\n",
        "from absl import flags\nB = flags.DEFINE_integer('rows', 100, '')\n" + rows("B.value"),
        "from absl import flags\nflags.DEFINE_integer('rows', 100, '')\n" + rows("flags.FLAGS.rows"),
        rows("getattr(config, 'rows', 100)", "x, config"),
        rows("options.get('rows', 100)", "x, **options"),
        "c = types.SimpleNamespace(m=8)\nc.m = 100\n" + rows("c.m"),
        "c = ml_collections.ConfigDict()\nc.m = 100\n" + rows("c.m"),
        rows("size", "x, size=100", "if not 0 < size <= 4096:\n        raise ValueError(f'{size}')"),
        rows("size", "x, size=100", "flops = 2 * size", extra=", cost_estimate=pl.CostEstimate(flops, 0, 0)"),
    ],
)
def test_the_number_changes_and_nothing_else(source):
    source = "import argparse, os, types, ml_collections\n" + HEAD + source
    result, (finding,) = fix(source, **OPTIONS)
    assert result == source.replace("100", "104")
    assert source.splitlines()[finding.line - 1][finding.column - 1 :].startswith("100")


@pytest.mark.parametrize(
    "source",
    [
        "T = {100: 100, 200: 8}\n" + rows("T[len(x)]"),
        "T = {'gpu': 100, 'tpu': 8}\n" + rows("T[key]", "x, key"),
        "T = {'a': 100, 'b': 8}\n" + rows("T['b']"),
        rows("1 if is_decoding else 8", "x, is_decoding"),
        rows("100 if len(x) == 100 else 8"),
        rows("8 if jax.default_backend() == 'tpu' else 100"),
        rows("100 if interpret else 8", "x, interpret"),
        rows("min(100, 64, len(x))"),
        rows("max(12, len(x) // 8 * 8)"),
        rows("min(size, len(x))", "x, size") + "run(jnp.ones((30, 128)), 100)\n",
        rows("size", "x", "size = 100\n    while size % 8:\n        size += 1"),
        rows("100") + "with pltpu.force_tpu_interpret_mode():\n    run(x)\n",
        rows("100").replace("(i, 0))", "(i, 0))  # jaxfix: ignore[block-shape]"),
    ],
)
def test_a_number_that_no_tpu_gets_is_no_finding(source):
    assert_silent(HEAD + source, **OPTIONS)


@pytest.mark.parametrize("check", ["assert len(x) % size == 0", "assert size <= 100", "save(x[::size])"])
def test_a_parameter_that_other_code_relies_on_is_rounded(check):
    assert "pl.cdiv(size, 8) * 8" in "".join(changed(rows("size", "x, size=100", check)))
    rank1 = call("size").replace("run(x):", f"run(x, size=100):\n    {check}")
    assert changed(rank1)[0] == "tpu_size = pl.cdiv(size, 1024) * 1024"


@pytest.mark.parametrize(
    ("parameters", "size", "before"),
    [
        ("x, size=None", "size", "if size is None:\n        size = 100\n    save(x[::size])"),
        ("x, config=C()", "config.rows", "save(x[:: config.rows])"),
        ("x, size=100", "size", "while size * x.shape[1] > LIMIT:\n        size //= 2"),
    ],
)
def test_a_setting_is_never_replaced_by_a_number(parameters, size, before):
    source = "class C:\n    rows = 100\n" + rows(size, parameters, before)
    assert changed(source)[0].endswith(f" = pl.cdiv({size}, 8) * 8")


def test_a_size_in_bytes():
    source = call("b").replace("    spec", "    b = 400 // x.dtype.itemsize\n    spec")
    assert changed(source) == ["b = 128"]


def test_a_tile_after_leading_dimensions():
    source = call(grid="pl.cdiv(x.shape[1], TILE[0])", index="(0, i, 0)").replace("(100,)", "(1,) + TILE")
    assert changed(f"TILE = (100, 128)\n{source}") == ["TILE = (104, 128)"]


def test_a_table_that_other_code_reads_stays():
    source = "T = {'a': 8, 'b': 100}\ndef frames(x, key):\n    return x[:: T[key]]\n" + rows(
        "T[key]", "x, key"
    )
    assert changed(source) == ["b = pl.cdiv(T[key], 8) * 8"]


def test_each_row_of_a_table_by_dtype_is_judged_by_its_own():
    table = "T = {jnp.float32: 128, jnp.bfloat16: 128, jnp.int8: 300}\n"
    assert changed(table + call("T[x.dtype]", dtype="").replace("x = +x", "pass")) == [
        "T = {jnp.float32: 128, jnp.bfloat16: 256, jnp.int8: 512}"
    ]


@pytest.mark.parametrize(
    ("kernel", "files"),
    [
        ("import sizes\n" + rows("sizes.TILE[0]"), {"sizes.py": "TILE = (100, 128)\n"}),
        ("B = 8\n" + rows("B"), {"main.py": "import ops\nops.B = 100\n"}),
        (rows("size", "x, size"), {"main.py": "from ops import run\nrun(x, 100)\n"}),
        (
            rows("config.rows", "x, config"),
            {
                "config.py": "import dataclasses\n@dataclasses.dataclass\nclass C:\n    rows: int = 100\n",
                "layer.py": "import ops\ndef layer(x, settings):\n    return ops.run(x, settings)\n",
                "main.py": "from config import C\nfrom layer import layer\nlayer(x, C())\n",
            },
        ),
    ],
)
def test_a_number_in_another_module(tree, kernel, files):
    before = tree.write({"ops.py": HEAD + kernel, **files}).files()
    (finding,) = tree.findings("--tpu", "v5e", "--select", "core")
    (number,) = finding["related"]
    assert finding["path"] == "ops.py"
    assert before[number["path"]].splitlines()[number["line"] - 1][number["column"] - 1 :].startswith(b"100")
    assert tree.run("--tpu", "v5e", "--select", "core").status == 0
    assert tree.files() == {name: text.replace(b"100", b"104") for name, text in before.items()}


def test_a_length_that_only_happens_to_be_equal_does_not_make_the_grid():
    source = """
        def run(x):
            spec = pl.BlockSpec((8, 200), lambda i, j: (i, j))
            out = jax.ShapeDtypeStruct((x.shape[0], x.shape[1]), x.dtype)
            return pl.pallas_call(double, out, grid=(50, 2), in_specs=[spec], out_specs=spec)(x)
        run(jnp.ones((400, 400)))
    """
    assert "grid=(50, pl.cdiv(x.shape[1], 256))" in changed(source)[-1]


def test_a_squeeze_that_drops_the_one_row_is_reported():
    kernel = "def drop(x, o):\n    o[...] = jnp.squeeze(x[...])[None, :]\n"
    assert_declined(HEAD + kernel + rows("1", kernel="drop"), "result-depends-on-size", **OPTIONS)


def test_a_setting_of_a_kernel_that_cannot_be_read_gets_an_unsafe_fix():
    source = HEAD + rows("size", "x, size=100", kernel="elsewhere.kernel")
    assert_declined(source, "unproved-kernel", **OPTIONS)
    assert fix(source, unsafe_fixes=True, **OPTIONS)[0] == source.replace("100", "104")


def test_the_advice_suits_every_block_of_that_size():
    source = call("100, 100", index="(i, i)", shape="(6400, 6400)", grid="64", kernel="center")
    (finding,) = fix(HEAD + code(source), **OPTIONS)[1]
    assert "A size of 128 or 640 would lower" in finding.message
