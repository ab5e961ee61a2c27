"""The rules that go by what a value is: they act on what the source shows, and are quiet otherwise."""

import pytest
from harness import assert_becomes, assert_declined, assert_silent, fix

HEAD = "import os\nimport jax\nimport jax.numpy as jnp\nfrom jax.sharding import PartitionSpec as P\n"
DATACLASS = "import dataclasses\n@dataclasses.dataclass\nclass S:\n    w: float\n    n: int = 0\n"


@pytest.mark.parametrize(
    "source",
    [
        "def f(x):\n    return jnp.sum(x), jnp.stack([x, x]), jnp.reshape(x, [2, -1]), float(x), x[[0]]",
        "jax.tree.map(max, {'a': None}, {'a': None})",
        "def f(a, b=None):\n    return jax.tree.map(max, b, a)\nf(1)\nf(1, 2)",
        "def f(x):\n    return x.shape, jnp.asarray(x)\nx = None if a else y\nf(x)\nx = [1, None]",
        "jax.jit(lambda x, **options: x, static_argnames='train')",
        "os.environ['LIBTPU_INIT_ARGS'] = '--xla_gpu_enable_async_collectives=true'\nos.getenv('XLA_FLAGS')",
        "[f for f in os.environ['XLA_FLAGS'].split() if not f.startswith(('--xla_gpu_graph_level', '--a'))]",
        "is_set = '--xla_gpu_graph_level=0' in os.environ['XLA_FLAGS']",
        "with pytest.raises(TypeError):\n    jnp.sum([1, 2])",
        "with t.assertRaises(ValueError):\n    x = jnp.array([1.0, None])",
        "try:\n    jnp.sum([1, 2])\nexcept TypeError as error:\n    print(error)",
        "class A:\n    dims = None\n    def f(self):\n        return jnp.array(self.given)\n    @property\n"
        "    def given(self):\n        return load() if self.dims is None else self.dims",
        "import numpy as np\nrows = [[1], [2, 3]]\nfor row in rows:\n    pad(row)\nnp.array(rows)",
        "jnp.ones(2).shape == (2,), P('x') == P('x')",
        "jax.random.key(0), jnp.empty(2), jax.jit(abs, donate_argnums=0)",
    ],
)
def test_left_alone(source):
    assert_silent(f"{HEAD}{source}\n")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("jnp.hstack([[1], x])", "jnp.hstack([jnp.asarray([1]), x])"),
        ("jax.tree.map(max, [None], [1])", "None if x is None else max(x, *rest)"),
        ("jax.jit(lambda x: x, static_argnums=1, static_argnames='x')", "static_argnums=()"),
        ("jax.tree_map(lambda a, /, b: b, [None], [1])", "None if a is None else b"),
        ("os.environ['XLA_FLAGS'] = '--a --xla_gpu_enable_custom_fusions_re=(x|y).* --b'", "'--a --b'"),
        ("os.environ['XLA_FLAGS'] = '--a --xla_gpu_enable_async_collectives'", "'--a '"),
        ("with pytest.raises(KeyError):\n    look_up(jnp.sum([1, 2]))", "jnp.sum(jnp.asarray([1, 2]))"),
        ("same = ('x',) == P('x')", "== tuple(P('x'))"),
        (
            "jax.scipy.linalg.solve_triangular(jnp.tile(jnp.eye(2), (3, 1, 1)), jnp.ones((3, 2)))",
            "[..., None]",
        ),
        ("isinstance(x, (jax.sharding.SingleDeviceSharding, *more))", "isinstance(x, (*more,)) or"),
        ("x = jax.config.jax_array and n > 1", "x = n > 1"),
        ("x = jax.config.jax_array and (a or b)", "x = True and (a or b)"),
        ("x = given or jax.config.jax_array", "x = given or True"),
        ("x = a if given or jax.config.jax_array else b", "x = a\n"),
        ("bool(jnp.array([]))", ".size > 0 and"),
        (DATACLASS + "jax.tree_util.register_dataclass(S, ['w'], meta_fields=[])", "drop_fields=['n']"),
    ],
)
def test_rewritten(before, after):
    assert after in fix(f"{HEAD}{before}\n")[0]


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("jax.tree.map(make(), [None], [1])", "not-written-out"),
        ("names = ('train',)\njax.jit(lambda x: x, static_argnames=names)", "not-written-out"),
        ("os.environ['XLA_FLAGS'] = f'--xla_gpu_graph_level={n}'", "not-written-out"),
        ("export('XLA_FLAGS', {'--xla_gpu_graph_level': '0'})", "not-written-out"),
        ("s = jax.ShapeDtypeStruct((1,), int)\nkeep(s)\ns.shape = (2,)", "object-shared"),
        ("def f(spec):\n    return spec == ('x',)\nf(P('x')), f(None)", "value-varies"),
        ("same = jnp.ones(2) == [1, 1]", "needs-judgement"),
    ],
)
def test_declined(source, reason):
    assert_declined(f"{HEAD}{source}\n", reason)


def test_streams_that_a_library_seeds_change_too(tree):
    seeded = "import jax\nfrom flax import nnx\nnnx.Rngs(0)\n"
    tree.write({"requirements.txt": "jax==0.4.35\n", "a.py": seeded})
    assert len(tree.findings("--select", "changed-meaning")) == 1


def test_a_silent_change_is_one_finding_for_a_project_that_crosses_it(tree):
    seeded = "import jax\njax.random.key(0), jax.random.PRNGKey(1)\n"
    tree.write({"requirements.txt": "jax==0.4.35\n", "a.py": seeded, "b.py": seeded})
    assert len(tree.findings("--select", "changed-meaning")) == 1


def test_a_fix_that_another_makes_safe_is_applied_in_the_same_run():
    assert_becomes(
        "import jax\ndef place(x: jax.Array):\n    return x.device_buffer.device()\n",
        "import jax\ndef place(x: jax.Array):\n    return next(iter(x.addressable_data(0).devices()))\n",
    )


def test_a_test_for_a_removed_attribute_of_an_unknown_value_is_only_warned_of(tree):
    source = "import jax\ndef f(x):\n    return x.device_buffer if hasattr(x, 'device_buffer') else x\n"
    found = tree.write({"a.py": source}).findings()
    assert [(each["severity"], each["reason"]) for each in found] == [("warning", "value-unknown")]


@pytest.mark.parametrize(("target", "severity"), [("0.4.33", "warning"), ("0.4.34", "error")])
def test_what_still_runs_on_the_target_is_a_warning(target, severity):
    source = "import jax\njax.tree.map(max, [None], [1])\npl.BlockSpec(lambda i: (i,), (128,))\n"
    assert [finding.severity for finding in fix(source, target_jax=target)[1]] == [severity] * 2


@pytest.mark.parametrize(
    ("head", "heir", "is_converted"),
    [
        ("@dataclasses.dataclass\nclass Box:", "", True),
        ("@flax.struct.dataclass\nclass Box:", "", False),
        ("class Box(equinox.Module):", "", False),
        ("class Box(abc.ABC):", "@flax.struct.dataclass\nclass Heir(Box): ...", False),
    ],
)
def test_a_pytree_was_never_converted_with_jax_array(head, heir, is_converted):
    methods = "    def __jax_array__(self): ...\n    def get(self):\n        return jax.jit(abs)(self)\n"
    result, _ = fix(f"import abc, dataclasses, equinox, flax\n{HEAD}{head}\n{methods}{heir}\n")
    assert ("jnp.asarray(self)" in result) == is_converted
