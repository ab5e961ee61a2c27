"""What the installed JAX really prints leads to the rule that answers it."""

import pytest
import real_jax
from harness import Tree, scratch_tree

HEAD = """\
import warnings
import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
warnings.simplefilter("error", DeprecationWarning)
x = jnp.ones(8)
def copy(a, b):
    b[...] = a[...]
"""
CALL = "pl.pallas_call(copy, x, interpret=True, {})(x)"
PROGRAMS = [  # the rule, the release from which the program fails, and the program
    ("shard-map", (0, 8, 0), "from jax.experimental.shard_map import shard_map\nshard_map(f, m, a, b)"),
    ("pjit", (0, 8, 0), "from jax.experimental.pjit import pjit\npjit(abs)"),
    ("mesh-context", (0, 10, 1), "with jax.sharding.Mesh(jax.devices(), 'x'):\n    pass"),
    (
        "mesh-context",
        (0, 4, 31),
        "from jax.experimental.maps import thread_resources\nthread_resources.env.shape",
    ),
    ("pallas-load-store", (0, 9, 0), "pl.load(x, (0,))"),
    ("pallas-dot", (0, 10, 2), "pl.dot(x, x)"),
    ("pallas-repeat", (0, 10, 2), "pltpu.repeat(x, 2, 0)"),
    ("pallas-grid-spec", (0, 12, 1), CALL.format("grid_spec=pl.GridSpec((1,))")),
    ("pallas-compiler-params", (0, 6, 1), CALL.format("compiler_params=dict(mosaic={})")),
    ("pallas-compiler-params", (0, 4, 26), CALL.format("num_warps=2")),
    (
        "block-spec-order",
        (0, 4, 34),
        "s = pl.BlockSpec(lambda i: i, (8,))\n" + CALL.format("grid=1, in_specs=[s]"),
    ),
    ("device-id-type", (0, 10, 0), "print(pltpu.DeviceIdType.MESH)"),
    ("index-update", (0, 3, 2), "from jax.ops import index_add\nindex_add(x, 0, 1)"),
    (
        "compute-on-signature",
        (0, 11, 1),
        "from jax.experimental.compute_on import compute_on\ncompute_on('device')",
    ),
    ("single-device-sharding", (0, 12, 1), "jax.sharding.SingleDeviceSharding(jax.devices()[0])"),
    ("jit-device", (0, 4, 2), "jax.jit(abs, backend='cpu')"),
    ("device-put-stacked", (0, 8, 1), "jax.device_put_replicated(x, jax.devices())"),
    ("xla-computation", (0, 4, 34), "jax.xla_computation(abs)(x)"),
    ("random-shuffle", (0, 4, 31), "jax.random.shuffle(k, x)"),
    ("removed-attribute", (0, 4, 27), "x.device()"),
    ("removed-attribute", (0, 10, 0), "jax.typeof(x).vma"),
    ("pallas-indexing-mode", (0, 6, 1), "pl.BlockSpec((8,), indexing_mode=pl.Unblocked())"),
    ("old-value", (0, 4, 30), "jax.jit(lambda v: len({v}))(x)"),
    ("old-value", (0, 2, 22), "jax.pmap(lambda v, s: v, static_broadcasted_argnums=1)(x, [1])"),
    ("old-value", (0, 2, 19), "x + 2**40"),
    ("old-value", (0, 3, 24), "jax.jit(abs, donate_argnums=0)(x)\nx + 1"),
    ("old-value", (0, 4, 24), "if x[:0]:\n    pass"),
    ("old-value", (0, 8, 0), "jax.pmap(jax.pmap(abs, 'j'), 'i')(x.reshape(2, 4))"),
    ("old-value", (0, 4, 32), "pl.pallas_call(lambda b: copy(x, b), x, interpret=True)()"),
    (
        "old-value",
        (0, 8, 2),
        "m = jax.sharding.Mesh(np.reshape(jax.devices(), (2, 4)), ('i', 'j'))\n"
        "total = lambda v: jax.lax.psum(v, ('i', 'j'))\n"
        "jax.shard_map(total, mesh=m, in_specs=jax.P('i'), out_specs=jax.P())(x)",
    ),
    ("array-flags", (0, 4, 14), "jax.config.update('jax_array', True)"),
    ("colab-tpu-setup", (0, 9, 2), "import jax.tools.colab_tpu\njax.tools.colab_tpu.setup_tpu()"),
]


DRIVER = """\
import pathlib, runpy, traceback
for path in sorted(pathlib.Path(__file__).parent.glob("*/main.py")):
    log = ""
    try:
        runpy.run_path(str(path))
    except Exception:
        log = traceback.format_exc()
    path.with_name("log").write_text(log)
"""


@pytest.fixture(scope="module")
def logged():
    """Every program, run in one process, each in a folder with its log."""
    files = {f"{index}/main.py": f"{HEAD}{entry[2]}\n" for index, entry in enumerate(PROGRAMS)}
    with scratch_tree({**files, "driver.py": DRIVER}) as tree:
        run = real_jax.run(tree.root / "driver.py", tree.root)
        assert run.status == 0, run.stderr
        yield tree


@pytest.mark.jax
@pytest.mark.parametrize("index", range(len(PROGRAMS)), ids=[entry[0] for entry in PROGRAMS])
def test_a_log_leads_to_its_rule(logged, index):
    (rule, since, _), tree = PROGRAMS[index], Tree(logged.root / str(index))
    log, is_due = tree.read("log"), since <= real_jax.RELEASE
    assert bool(log) == is_due, log
    found = tree.findings(*["--from-error", "-"] * is_due, jax=real_jax.VERSION, stdin=log)
    assert (rule in {finding["rule"] for finding in found}) == is_due, log
