"""The structural upgrade rules on text: what is left alone, what is reported, and what is rewritten."""

import pytest
from harness import assert_declined, assert_silent, fix

PALLAS = """\
import functools
import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
"""
SHARD_MAP = "from jax.experimental.shard_map import shard_map\n"
COMPUTE_ON = "from jax.experimental.compute_on import compute_on\n"
PLACED = "compute_on(compute_type='device_host', out_memory_spaces=jax.memory.Space.Device)"
UPGRADE = {"select": ["upgrade"]}


@pytest.mark.parametrize(
    ("source", "target"),
    [
        (SHARD_MAP + "shard_map(f, m, a, b)", "0.7.1"),
        ("if not hasattr(jax, 'shard_map'):\n    " + SHARD_MAP + "    shard_map(f, m, a, b)", "0.12.1"),
        ("pl.load(r, (0,))", "0.6.2"),
        ("pl.dot(a, b)", "0.10.0"),
        ("pl.BlockSpec((8, 128), index_map)", "0.12.1"),
        ("pl.BlockSpec(None, lambda i: i)", "0.12.1"),
        ("def f(a, b):\n    return pl.BlockSpec(a, b)", "0.12.1"),
        ("pl.pallas_call(k, s, compiler_params=pltpu.CompilerParams())", "0.12.1"),
        ("pl.pallas_call(k, s, grid_spec=pl.GridSpec((1,)))", "0.10.2"),
        ("pl.semaphore_signal(s, device_id=1, device_id_type=pl.DeviceIdType.MESH)", "0.11.1"),
        (COMPUTE_ON + "with compute_on('device_host'):\n    y = x", "0.11.0"),
        ("jax.jit(f, backend=None)", "0.12.1"),
        ("def f(s):\n    return s.split(','), jax.lax.split(s, axis=0), s.vma", "0.12.1"),
        ("import torch\ntorch.ones(1).device(), jnp.ones(1).device", "0.12.1"),
        ("class A:\n    def device(self): ...\ndef f(a):\n    return a.device(), a.vma", "0.12.1"),
        ("def compile(f, backend=None):\n    return jax.jit(f, backend=backend)", "0.12.1"),
        ("jax_array = jnp.ones(2)\nprint(jax_array, {'jax_array': 1})", "0.12.1"),
        ("jax.sharding.SingleDeviceSharding(d)", "0.11.1"),
    ],
)
def test_left_alone(source, target):
    assert_silent(f"{PALLAS}{source}\n", target_jax=target, **UPGRADE)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (
            SHARD_MAP + "def g(m):\n    return shard_map(f, m, a, b, auto={'x'})",
            "jax.shard_map(f, mesh=m, in_specs=a, out_specs=b, axis_names=frozenset(m.axis_names) - {'x'})",
        ),
        (SHARD_MAP + "shard_map(f, m, a, b, True, frozenset())", "out_specs=b, check_vma=True)"),
        (
            SHARD_MAP + "shard_map(mesh=m, f=f, in_specs=a, out_specs=b)",
            "jax.shard_map(f, mesh=m, in_specs=a,",
        ),
        (
            SHARD_MAP
            + "s = functools.partial(shard_map, mesh=m)\ns(f, in_specs=a, out_specs=b, check_rep=0)",
            "partial(jax.shard_map, mesh=m)\ns(f, in_specs=a, out_specs=b, check_vma=0)",
        ),
        (
            SHARD_MAP + "o = dict(check_rep=False)\nshard_map(f, m, a, b, **o)\nshard_map(g, m, a, b, **o)",
            "o = dict(check_vma=False)\njax.shard_map(f, mesh=m, in_specs=a, out_specs=b, **o)\njax.",
        ),
        (SHARD_MAP + "s = shard_map\ns(f, m, a, b)", "s = jax.shard_map\njax.shard_map(f, mesh=m,"),
        (
            "from unittest import mock\nmock.patch('jax.experimental.shard_map.shard_map')",
            "('jax.shard_map')",
        ),
        ("NAME = 'jax.experimental.shard_map.shard_map'\npatch(target=NAME)", "= 'jax.shard_map'"),
        ("pl.load(r, (0, slice(1, None, 2)), mask=None)", "\nr[0, 1::2]\n"),
        (
            SHARD_MAP + "def g(f, **o):\n    return shard_map(f, m, **o)\ng(f, check_rep=0)",
            "g(f, check_vma=0)",
        ),
        (
            SHARD_MAP + "def g():\n    return functools.partial(shard_map, mesh=m)\ng()(f, check_rep=0)",
            "(f, check_vma=0)",
        ),
        (SHARD_MAP + "o = {}\no['check_rep'] = 0\nshard_map(f, m, a, b, **o)", "o['check_vma'] = 0"),
        (
            "def p():\n    return dict(mosaic={})\npl.pallas_call(k, s, compiler_params=p())",
            "return pltpu.Comp",
        ),
        ("pl.load(r, i, mask=m)", "pltpu.load(r.at[i], mask=m)"),
        ("old = pl.swap(r, (0,), v, mask=m)", "old = _pallas_swap(r, (0,), v, mask=m)"),
        ("functools.partial(pl.load, r)", "functools.partial(_pallas_load, r)"),
        ("def f(index_map, s):\n    return pl.BlockSpec(index_map, s)", "pl.BlockSpec(s, index_map)"),
        ("pl.BlockSpec((n,), f, indexing_mode=pl.Unblocked(((1, 0),)))", "((pl.Element(n, (1, 0)),), f)"),
        ("pl.pallas_call(k, s, backend='mosaic_tpu')", "(k, s, compiler_params=pltpu.CompilerParams())"),
        ("jnp.ones((2, 6)).split([1, 2], axis=-1)", "jnp.split(jnp.ones((2, 6)), [1, 2], axis=-1)"),
        ("axes = jax.typeof(x).vma", "jax.typeof(x).manual_axis_type.varying"),
        ("rows = [0, 2]\njax.ops.index_add(x, rows, 1)", ".at[jnp.array(rows)].add(1)"),
        ("Where = jax.sharding.SingleDeviceSharding | None", "Where = jax.sharding.Sharding | None"),
        ("jax.xla_computation(f, backend='cpu')(x)", "\n_xla_computation(f, backend='cpu')(x)"),
        ("pl.store(r, val=v, idx=(0,), mask=m)", "pltpu.store(r.at[0], v, mask=m)"),
        ("pl.store(\n    r,  # why\n    (0,),\n    a\n    + b,\n)", "# why\nr[0] = (a\n    + b)\n"),
        ("pltpu.repeat(x, n, -2)", "jnp.concatenate([x] * n, axis=-2)"),
        ("pltpu.repeat(x, a // b, axis=1)", "jnp.concatenate([x] * (a // b), axis=1)"),
        (
            "g = pl.GridSpec((2,))\npl.pallas_call(k, s, grid_spec=g)",
            "dict(grid=(2,))\npl.pallas_call(k, s, **g)",
        ),
        ("def at(i):\n    return i\npl.BlockSpec(at, shape, pl.ANY)", "(shape, at, memory_space=pl.ANY)"),
        (
            "pl.pallas_call(k, s, num_warps=4, name='a', num_stages=2)",
            "(num_warps=4, num_stages=2), name='a')",
        ),
        (
            "p = {'triton': {'num_warps': 2}}\npl.pallas_call(k, s, compiler_params=p)",
            "p = plgpu.CompilerParams(",
        ),
        (
            "pl.pallas_call(k, s, compiler_params=dict(mosaic=dict(collective_id=0, cost_estimate=c)))",
            "compiler_params=pltpu.CompilerParams(collective_id=0), cost_estimate=c)",
        ),
        (
            "M = pl.DeviceIdType.MESH\npl.semaphore_signal(s, device_id=d, device_id_type=M)",
            "pl.semaphore_signal(s, device_id=d)\n",
        ),
        ("jax.ops.index_mul(jnp.ones(3), [0, 2], 2)", "jnp.ones(3).at[jnp.array([0, 2])].multiply(2)"),
        ("jax.vmap(jax.ops.index_add)", "jax.vmap(lambda x, idx, y: jnp.asarray(x).at[idx].add(y))"),
        ("def f(x: jnp.ndarray):\n    return jax.ops.index_add(x, 0, 1)", "jnp.asarray(x).at[0].add(1)"),
        ("edge = jax.ops.index[0, :]", "edge = jnp.s_[0, :]"),
        ("from jax.experimental.compute_on import compute_on2\ncompute_on2(f, **o)", "\ncompute_on(f, **o)"),
        (COMPUTE_ON + "g = compute_on('device_host')(jax.jit(f))", f"g = {PLACED}(jax.jit(f))"),
        (COMPUTE_ON + "@compute_on('device_host')\ndef f(x):\n    return x * 2", f"@{PLACED}\ndef f(x):"),
        (
            COMPUTE_ON + "@compute_on('device_host')\ndef f(n):\n    return jnp.zeros(n)",
            f"def f(n):\n    @{PLACED}\n    def placed():",
        ),
        (
            COMPUTE_ON + "def f(x):\n    with compute_on('device_host'):  # big\n        return x + 1",
            f"    # big\n    @{PLACED}\n    def placed():\n        return x + 1\n\n    return placed()\n",
        ),
        (
            "t.assertIsInstance(s, jax.sharding.SingleDeviceSharding)",
            "True(jax.sharding.is_single_device_sharding(s))",
        ),
        ("c = jax.xla_computation(f)\nc(x)", "c = _xla_computation(f)\nc(x)"),
        ("jax.vmap(jax.random.shuffle)", "functools.partial(jax.random.permutation, independent=True)"),
        ("x = a if not jax.config.jax_array else b", "x = b\n"),
        ("with jax.jax_array(True):\n    # note\n    f()", "pltpu\n# note\nf()\n"),
        (
            "@jax.jit(backend='cpu')\ndef f(x):\n    return x",
            "@functools.partial(_jit_on_device, backend='cpu')",
        ),
        ("def _device_put_sharded():\n    jax.device_put_sharded(a, d)", "    _device_put_sharded_2(a, d)"),
    ],
)
def test_rewritten(before, after):
    result, _ = fix(f"{PALLAS}{before}\n", **UPGRADE)
    assert after in result


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        (SHARD_MAP + "shard_map(f, *rest)", "arguments-out-of-sight"),
        (SHARD_MAP + "shard_map(f, mesh(), a, b, auto=axes)", "mesh-axes-unknown"),
        ("def spec(s):\n    return pl.BlockSpec(s, f, indexing_mode=pl.unblocked)", "not-written-out"),
        ("mode = pl.Unblocked()", "not-written-out"),
        (SHARD_MAP + "register(functools.partial(shard_map, mesh=m))", "arguments-out-of-sight"),
        ("def f(x):\n    return x.device()", "value-unknown"),
        (
            SHARD_MAP + "def g(f, **o):\n    return shard_map(f, m, **o)\ng(f, auto=a)",
            "arguments-out-of-sight",
        ),
        ("def f():\n    return pl.GridSpec((1,))", "used-otherwise"),
        ("pl.pallas_call(k, s, compiler_params=dict(mosaic={}, triton={}))", "several-backends"),
        ("pl.pallas_call(k, s, compiler_params=dict(triton=dict(other=1)))", "unknown-option"),
        ("def f(t):\n    pl.semaphore_signal(s, device_id=1, device_id_type=t)", "id-type-unknown"),
        (COMPUTE_ON + "def f(x, o):\n    with compute_on('device'):\n        o.append(x)", "side-effect"),
        (
            COMPUTE_ON + "def f(x):\n    with compute_on('device'):\n        n = x.shape[0]\n    return n",
            "may-not-be-array",
        ),
        (
            COMPUTE_ON
            + "def f(x):\n    with compute_on('device'):\n        y = x / float(jnp.sum(x))\n    return y",
            "needs-python-value",
        ),
        ("class S(jax.sharding.SingleDeviceSharding): ...", "used-as-class"),
        ("f = jax.jit(g, device=d)\nf.lower(x)", "jit-methods-used"),
        ("jax.xla_computation(f, axis_env=e)(x)", "option-has-no-successor"),
        ("c = jax.xla_computation(f)\nget_backend().compile(c(x))", "compiled-by-hand"),
        ("c = jax.xla_computation(f)(x)\nwhile state:\n    b.compile(c)", "compiled-by-hand"),
    ],
)
def test_declined(source, reason):
    assert_declined(f"{PALLAS}{source}\n", reason, **UPGRADE)


def test_the_oldest_release_decides_the_spelling():
    old = {"min_jax": "0.4.30", **UPGRADE}
    assert_declined(PALLAS + SHARD_MAP + "shard_map(jnp.sin, m, a, b)\n", "needs-newer-jax", **old)
    assert_declined(PALLAS + "pl.load(r, i, mask=m)\n", "needs-newer-jax", **old)
    assert "index_map=lambda i: i, block_shape=s" in fix(PALLAS + "pl.BlockSpec(lambda i: i, s)\n", **old)[0]
    assert "\n_pallas_dot(a, b, True)" in fix(PALLAS + "pl.dot(a, b, True)\n", **old)[0]


def test_a_re_export_changes_after_its_users(tree):
    tree.write(
        {
            "compat.py": SHARD_MAP + "__all__ = ['shard_map']\n",
            "use.py": "from compat import shard_map\n\nshard_map(f, m, a, b, check_rep=False)\n",
        }
    )
    assert tree.run().status == 0
    assert tree.read("compat.py").startswith("from jax import shard_map\n")
    assert "jax.shard_map(f, mesh=m, in_specs=a, out_specs=b, check_vma=False)" in tree.read("use.py")


def test_a_package_is_patched_by_its_folders_name_and_no_longer_one(tree):
    files = dict.fromkeys(["app/__init__.py", "pp.py"], SHARD_MAP + "shard_map(f, m, a, b)\n")
    tree.write(files | {"test_app.py": "patch('app.shard_map')\n"}).run()
    assert ["from jax import shard_map" in tree.read(name) for name in files] == [True, False]


def test_an_import_that_a_test_patches_keeps_its_name(tree):
    tree.write(
        {"app.py": SHARD_MAP + "shard_map(f, m, a, b)\n", "test_app.py": "patch('app.shard_map')\n"}
    ).run()
    assert tree.read("app.py") == "from jax import shard_map\nshard_map(f, mesh=m, in_specs=a, out_specs=b)\n"


def test_an_added_function_imports_jax_as_late_as_the_module_does():
    result, _ = fix("def f(x, d):\n    import jax\n    return jax.device_put_replicated(x, d)\n")
    assert result.startswith("def _device_put_replicated") and '"""\n    import jax\n' in result


def test_line_endings_are_kept_in_added_code(tree):
    source = "import jax\n" + COMPUTE_ON + "y = jax.device_put_replicated(x, d)\n"
    source += "def f(x):\n\twith compute_on('device'):\n\t\tx = x + 1\n\treturn x\n"
    tree.write({"a.py": source.replace("\n", "\r\n").encode()})
    assert tree.run().status == 0
    assert "\n" not in tree.read("a.py").replace("\r\n", "")
    assert "    " not in tree.read("a.py")


@pytest.mark.parametrize(
    ("fragment", "rule"),
    [
        ("@compute_on('device')\ndef f(x):\n    return x * 2\n", "compute-on-signature"),
        ("BlockSpec(lambda i: (i,), (128,))\n", "block-spec-order"),
        ("pallas_call(k, s, compiler_params=dict(triton=dict(num_warps=4)))\n", "pallas-compiler-params"),
    ],
)
def test_a_fragment_without_imports_is_answered(tree, fragment, rule):
    assert [
        finding["rule"] for finding in tree.write({"a.py": fragment}).findings("--select", "upgrade")
    ] == [rule]
