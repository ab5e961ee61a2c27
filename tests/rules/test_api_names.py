"""moved-name, removed-name and changed-meaning, as text."""

import pytest
import real_jax
from harness import assert_becomes, assert_declined, assert_silent, fix


@pytest.mark.parametrize(
    "source",
    [
        "import jax\nx = jax.tree_util.tree_map(f, y)\n",
        'import jax\n"""See jax.tree_map."""  # https://jax.readthedocs.io\n',
        "def f(jax):\n    return jax.tree_map\n",
        "import polars as pl\npl.col('a')\n",
        "import jax\nf = getattr(jax, 'tree_map', None)\n",
        "import jax\nwith pytest.raises(AttributeError):\n    jax.tree_map(f, x)\n",
        "import jax\nNAMES = ['jax.tree_map']\n",
        "import jax\nf = jax.tree_map if hasattr(jax, 'tree_map') else jax.tree.map\n",
        "import jax\na = jax.typeof(x)\nb = a.new() if hasattr(a, 'new') else jax.core.raise_to_shaped(a)\n",
        "try:\n  from jax.extend import linear_util\nexcept ImportError:\n  from jax import linear_util\n",
        "import jax\njax.tree_map = jax.tree.map\njax.tree_map(f, x)\n",
        "import jax\nmock.patch('jax.tree_map', create=True)\n",
        "import jax\njax.host_id = lambda: jax.process_index()\n",
        "import jax\njax.config.x64_enabled, jax.config.jax_enable_x64, jax.memory.Space.Host\n",
        "import jax\njax.config.update('my_own_option', 1)\n",
        "import jax\njax.numpy.float32.dtype, jax.numpy.add.reduce, jax.__version__\n",
    ],
)
def test_left_alone(source):
    assert_silent(source)


@pytest.mark.parametrize(
    "statement",
    [
        "jax.tree_map(f, a) if hasattr(jax.typeof(a), 'vma') else a",
        "a if hasattr(jax.device_get(a), 'shape') else jax.tree_map(f, a)",
        "a if hasattr(a, 'shape') else jax.tree_map(f, a)",
    ],
)
def test_a_probe_of_an_object_spares_only_the_fallback_for_a_jax_object(statement):
    assert "jax.tree_map" not in fix(f"import jax\n{statement}\n")[0]


def test_silent_where_the_target_has_the_name():
    assert_silent("import jax\njax.tree_map(f, x)\njax.core.Primitive('p')\n", target_jax="0.4.20")


CHANGES = {
    "private alias of a type": (
        "import jax\nfrom haiku._src.typing import PRNGKey\ndef f(key: PRNGKey): ...\n",
        "import jax\ndef f(key: jax.Array): ...\n",
    ),
    "renamed by-name import": (
        "from jax import tree_multimap\ntree_multimap(f, x)\n",
        "from jax.tree_util import tree_map\ntree_map(f, x)\n",
    ),
    "successor already imported": (
        "from jax.tree_util import tree_map, tree_multimap\ntree_multimap(f, tree_map(g, x))\n",
        "from jax.tree_util import tree_map\ntree_map(f, tree_map(g, x))\n",
    ),
    "successor's name is taken": (
        "import jax\nfrom jax import host_id\ndef f(process_index):\n    return host_id()\n",
        "import jax\ndef f(process_index):\n    return jax.process_index()\n",
    ),
    "exported name is kept": (
        "from jax import tree_multimap\n__all__ = ['tree_multimap']\n",
        "from jax.tree_util import tree_map as tree_multimap\n__all__ = ['tree_multimap']\n",
    ),
    "alias by assignment": (
        "import jax\nm = jax.tree_map\nm(f, x)\n",
        "import jax\nm = jax.tree_util.tree_map\nm(f, x)\n",
    ),
    "module by name": (
        "from jax.experimental import optimizers\noptimizers.adam(1.0)\n",
        "from jax.example_libraries import optimizers\noptimizers.adam(1.0)\n",
    ),
    "module with an alias": (
        "import jax.experimental.stax as s\ns.Dense(1)\n",
        "from jax.example_libraries import stax as s\ns.Dense(1)\n",
    ),
    "module imported plainly": (
        "import jax\nimport jax.linear_util\njax.linear_util.cache(f)\n",
        "import jax\nimport jax.extend.linear_util\njax.extend.linear_util.cache(f)\n",
    ),
    "star import of a moved module": (
        "from jax.experimental.stax import *\nDense(1)\n",
        "from jax.example_libraries.stax import *\nDense(1)\n",
    ),
    "name from a star import": (
        "from jax.numpy import *\nalltrue(x)\n",
        "import jax.numpy as jnp\nfrom jax.numpy import *\njnp.all(x)\n",
    ),
    "members of a module that has gone": (
        "import jax\nfrom jax.experimental import maps\nm = maps.Mesh(d, n)\n",
        "import jax\nm = jax.sharding.Mesh(d, n)\n",
    ),
    "unused import of a name that has gone": (
        "import os\nfrom jax.experimental.maps import xmap\n",
        "import os\n",
    ),
    "configuration object": (
        "from jax.config import config\nconfig.update('jax_enable_x64', config.FLAGS.jax_debug_nans)\n",
        "from jax import config\nconfig.update('jax_enable_x64', config.jax_debug_nans)\n",
    ),
    "configuration module": (
        "import jax.config\njax.config.update('a', 1)\n",
        "import jax\njax.config.update('a', 1)\n",
    ),
    "alias of the flags": (
        "from jax import config\nF = config.FLAGS\nF.jax_enable_x64, config.FLAGS.jax_platform_name\n",
        'from jax import config\nF = config\nF.jax_enable_x64, config.values["jax_platform_name"]\n',
    ),
    "assignment to a flag": (
        "import jax\njax.config.FLAGS.jax_enable_x64 = True\n",
        'import jax\njax.config.update("jax_enable_x64", True)\n',
    ),
    "option that is always on": (
        "import jax\njax.config.update('jax_enable_memories', True)\njax.jit(f)\n",
        "import jax\njax.jit(f)\n",
    ),
    "renamed option": (
        "import jax\njax.config.update('jax_cpu_enable_gloo_collectives', True)\n",
        "import jax\njax.config.update('jax_cpu_collectives_implementation', 'gloo')\n",
    ),
    "chain of moves": (
        "import jax\njax.api.tree_multimap(f, x)\n",
        "import jax\njax.tree_util.tree_map(f, x)\n",
    ),
    "namespace that now means something else": (
        "import jax\njax.ad.primitive_jvps\n",
        "import jax\njax.interpreters.ad.primitive_jvps\n",
    ),
    "member of a renamed enumeration": (
        "from jax.experimental import pallas as pl\nfrom jax.experimental.pallas import tpu as pltpu\n"
        "a = pltpu.TPUMemorySpace.ANY, pltpu.TPUMemorySpace.VMEM\n",
        "from jax.experimental import pallas as pl\nfrom jax.experimental.pallas import tpu as pltpu\n"
        "a = pl.ANY, pltpu.MemorySpace.VMEM\n",
    ),
    "standard library": (
        "import jax\nf = jax.partial(g, 1)\njax.jit(f)\n",
        "from functools import partial\n\nimport jax\nf = partial(g, 1)\njax.jit(f)\n",
    ),
    "private name that moved": (
        "from jax._src.lib import xla_bridge as xb\nxb.get_backend()\n",
        "from jax._src import xla_bridge as xb\nxb.get_backend()\n",
    ),
    "keyword of a renamed function": (
        "import jax\njax.lax.zeros_like_array(x=y)\n",
        "import jax.numpy as jnp\njnp.zeros_like(a=y)\n",
    ),
    "added keyword": (
        "import jax.numpy as jnp\njnp.msort(x)\n",
        "import jax.numpy as jnp\njnp.sort(x, axis=0)\n",
    ),
    "added keyword in a partial": (
        "import functools, jax\nfunctools.partial(jax.random.rbg_key, 0)\n",
        'import functools, jax\nfunctools.partial(jax.random.PRNGKey, 0, impl="rbg")\n',
    ),
    "other arguments": (
        "import jax.numpy as jnp\n~jnp.in1d(a, ar2=b, invert=True)\n",
        "import jax.numpy as jnp\n~jnp.isin(a, b, invert=True).ravel()\n",
    ),
    "one call inside another": (
        "import jax.numpy as jnp\nfrom jax.numpy import in1d\nin1d(in1d(a, b), c)\n",
        "import jax.numpy as jnp\njnp.isin(jnp.isin(a, b).ravel(), c).ravel()\n",
    ),
    "argument that stands alone": (
        "from jax import lax\nlax.neg(2 * lax.tie_in(x, a + b))\n",
        "from jax import lax\nlax.neg(2 * (a + b))\n",
    ),
    "default argument": (
        "import jax\nwith jax.experimental.enable_x64():\n    pass\n",
        "import jax\nwith jax.enable_x64(True):\n    pass\n",
    ),
    "key test": (
        "import jax\nnot isinstance(k, jax.random.PRNGKeyArray)\n",
        "import jax\n"
        "not (isinstance(k, jax.Array) and jax.dtypes.issubdtype(k.dtype, jax.dtypes.prng_key))\n",
    ),
    "key test among others": (
        "import jax\nt.assertIsInstance(k, int | jax.random.KeyArray)\n",
        "import jax\nt.assertTrue(isinstance(k, int) or isinstance(k, jax.Array) "
        "and jax.dtypes.issubdtype(k.dtype, jax.dtypes.prng_key))\n",
    ),
    "None in both trees": (
        "import jax\njax.tree_map(f, [a, None], [b, None])\n",
        "import jax\njax.tree_util.tree_map(f, [a, None], [b, None])\n",
    ),
    "alias of the flags that sets one": (
        "from jax import config\nF = config.FLAGS\nF.jax_enable_x64 = True\n",
        'from jax import config\nconfig.update("jax_enable_x64", True)\n',
    ),
    "patched member of a module that has gone": (
        "import jax\nfrom jax.lib import xla_bridge\npatch.object(xla_bridge, 'host_id')\n",
        "import jax\npatch.object(jax, 'process_index')\n",
    ),
    "function that is passed on": (
        "import jax.numpy as jnp\nmap(jnp.in1d, a, b)\n",
        "import jax.numpy as jnp\n"
        "map(\n"
        "    lambda ar1, ar2, assume_unique=False, invert=False: jnp.isin(\n"
        "        ar1, ar2, assume_unique=assume_unique, invert=invert\n"
        "    ).ravel(),\n"
        "    a,\n"
        "    b,\n"
        ")\n",
    ),
    "patched by keyword": (
        "import jax\npatch.multiple(jax, host_id=f)\npatch.object(target=jax, attribute='host_count')\n",
        "import jax\npatch.multiple(jax, process_index=f)\n"
        "patch.object(target=jax, attribute='process_count')\n",
    ),
    "patched attribute": (
        "import jax\nmock.patch.object(jax, 'tree_map')\nmonkeypatch.setattr(jax, 'host_id', f)\n",
        "import jax\nmock.patch.object(jax.tree_util, 'tree_map')\n"
        "monkeypatch.setattr(jax, 'process_index', f)\n",
    ),
    "patched through another module": (
        "mock.patch('app.train.jax.tree_map')\n",
        "mock.patch('app.train.jax.tree_util.tree_map')\n",
    ),
}


@pytest.mark.parametrize(("before", "after"), CHANGES.values(), ids=CHANGES)
def test_fixed(before, after):
    assert_becomes(before, after)


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("import jax\njax.core.NamedShape(1)\n", "no-successor"),
        ("import jax\njax.util.toposort(a)\n", "behaviour-differs"),
        ("import jax.numpy as jnp\ntype(x) is jnp.DeviceArray\n", "abstract-class"),
        ("import jax.numpy as jnp\nclass A(jnp.DeviceArray): pass\n", "abstract-class"),
        ("import jax\nisinstance(f(), jax.random.KeyArray)\n", "evaluated-twice"),
        ("import jax\nKINDS = int, jax.random.KeyArray\nt.assertIsInstance(x, KINDS)\n", "behaviour-differs"),
        ("import jax\nsetattr(jax, 'host_id', lambda: jax.process_index())\n", "patch-needs-rework"),
        (
            "import jax.experimental.compilation_cache.compilation_cache as c\nc.initialize_cache(p, 1)\n",
            "other-arguments",
        ),
        ("import jax\nKey = jax.random.KeyArray\nisinstance(x, Key)\n", "behaviour-differs"),
        ("import jax\nFLAGS = jax.config.FLAGS\nFLAGS.num_cases\n", "no-successor"),
        ("import jax\n@jax.jit\ndef f():\n    with jax.sharding.use_mesh(m): pass\n", "under-transform"),
        (
            "import jax\nisinstance(x, jax.Array) and not isinstance(x, jax.pxla.ShardedDeviceArray)\n",
            "behaviour-differs",
        ),
        ("import jax.numpy as jnp\njnp.in1d(*pair)\n", "other-arguments"),
        ("from jax import lax\nlax.tie_in(log(x), y)\n", "evaluation-order"),
        ("from jax.numpy import NINF\n__all__ = ['NINF']\n", "import-shared"),
        ("import jax\njax.config.update('jax_enable_memories', False)\n", "no-successor"),
        (
            "from jax.experimental.layout import DeviceLocalLayout, Layout\nLayout(DeviceLocalLayout(o))\n",
            "name-taken",
        ),
        (
            "from jax.core import find_top_trace\ndef top(): return find_top_trace(())\ntop().level\n",
            "result-differs",
        ),
    ],
)
def test_declined(source, reason):
    assert_declined(source, reason)


def test_a_misspelt_name_gets_the_nearest():
    (finding,) = fix("import jax\njax.numpy.arrange(3)\n")[1]
    assert finding.reason == "no-successor" and "jax.numpy.arange" in finding.message


def test_name_newer_than_the_target():
    assert_declined("import jax\njax.set_mesh(m)\n", "no-successor", target_jax="0.6.2")


def test_minimum_picks_a_spelling_that_both_have():
    before = "import jax.numpy as jnp\njnp.trapz(y)\n"
    assert "jnp.trapezoid(y)" in fix(before)[0]
    assert "integrate.trapezoid(y)" in fix(before, min_jax="0.4.20")[0]
    assert_declined(before, "needs-newer-jax", min_jax="0.4.1")


@pytest.mark.parametrize("line", ["jax.core.Primitive('p')", "jax.numpy.clip(x, a_min=0)"])
def test_summary_says_which_release_the_fix_needs(tree, line):
    project = '[project]\nname = "app"\ndependencies = ["jax>=0.4.1"]\n'
    run = tree.write({"pyproject.toml": project, "app.py": f"import jax\n{line}\n"}).run()
    assert "0.4.27" in run.stderr


def test_name_reached_through_a_re_export(tree):
    tree.write(
        {
            "compat.py": "import jax.numpy as xp\nfrom jax import tree_multimap\n",
            "use.py": "import compat\nfrom compat import tree_multimap, xp\n"
            "tree_multimap(xp.product, compat.xp.round_)\n",
        }
    ).run()
    assert (
        tree.read("compat.py")
        == "import jax.numpy as xp\nfrom jax.tree_util import tree_map as tree_multimap\n"
    )
    assert tree.read("use.py").endswith("tree_multimap(xp.prod, compat.xp.round)\n")


def test_a_packages_own_export_stays(tree):
    tree.write({"lib/__init__.py": "from jax import tree_map\n"}).run()
    assert tree.read("lib/__init__.py") == "from jax.tree_util import tree_map\n"


@pytest.mark.parametrize("test", ["patch('app.host_id')", "import app as a\npatch.object(a, 'host_id')"])
def test_import_that_a_test_patches_keeps_its_name(tree, test):
    files = {"app.py": "from jax import host_id\nhost_id()\n", "test_app.py": test}
    tree.write(files).run()
    assert tree.read("app.py") == "from jax import process_index as host_id\nhost_id()\n"


def test_a_subpackage_called_jax_is_not_jax(tree):
    patches = "patch('app.jax.util.load')\npatch('other.jax.llama.Model')\n"
    assert tree.write({"app/jax/util.py": "", "test_app.py": patches}).findings() == []


MEANINGS = """
    import jax
    import jax.numpy as jnp
    a = jax.make_mesh((2,), ("x",))
    b = jax.make_mesh((2,), ("x",), axis_types=kinds)
    c = jnp.empty(3)
    d = jax.random.key(0), jax.random.PRNGKey(1)
"""


@pytest.mark.parametrize(
    ("minimum", "target", "lines"),
    [
        ("0.12.1", "0.12.1", []),
        ("0.4.35", "0.12.1", [3, 5, 6]),
        ("0.8.2", "0.10.2", [3]),
        ("0.9.0", "0.11.0", [5]),
    ],
)
def test_new_meaning_is_reported_only_when_its_release_is_crossed(minimum, target, lines):
    findings = fix(MEANINGS, min_jax=minimum, target_jax=target)[1]
    assert sorted((f.rule, f.line) for f in findings) == [("changed-meaning", line) for line in lines]


@pytest.mark.jax
@pytest.mark.parametrize(
    ("source", "mended"),
    [
        ("import jax\nprint(jax.tree_map(abs, -1))\n", "jax.tree_util.tree_map"),
        ("from jax.experimental import stax\nprint(stax.Dense)\n", "jax.example_libraries"),
        ("from jax.experimental import maps\nprint(maps.Mesh)\n", "sharding.Mesh"),
        ("import jax\njax.config.update('jax_enable_memories', True)\nprint(jax.jit)\n", "import jax\nprint"),
        ("import jax\nprint(jax.numpy.clip(1, a_min=2))\n", "(1, min=2)"),
        ("import jax\nprint(jax.jit(abs, (0,)))\n", "static_argnums=(0,)"),
        ("import jax, warnings\nwarnings.simplefilter('error')\nprint(jax.host_id())\n", "process_index()"),
    ],
)
def test_from_the_log_of_a_real_crash(tree, source, mended):
    unseen = "def never_called():\n    import jax\n    return jax.tree_leaves\n"
    crashed = real_jax.run("app.py", tree.write({"app.py": source + unseen}).root)
    assert crashed.status
    tree.run("--from-error", "-", stdin=crashed.stderr, jax=real_jax.VERSION)
    assert mended in tree.read("app.py")
    assert tree.read("app.py").endswith(unseen)
    real_jax.assert_passes("app.py", tree.root)


def test_an_invented_collective_is_reported_by_one_rule(tree):
    tree.write({"a.py": "import jax\njax.lax.parallel.unreduced_psum(x, 'i')\n"})
    assert [finding["rule"] for finding in tree.findings()] == ["typed-collective"]


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_the_last_name_of_a_continued_import_goes_with_its_backslash(newline):
    before = "from jax import jit, \\\n    tree_multimap\njit(f)\n".replace("\n", newline)
    assert fix(before)[0] == f"from jax import jit{newline}jit(f){newline}"


def test_a_module_that_passes_names_on_keeps_the_one_that_nothing_here_takes(tree):
    imports = "from jax.nn import relu\nfrom jax.nn import normalize\n"
    tree.write({"pkg/__init__.py": "from .nn import relu\n", "pkg/nn.py": imports, "pkg/own.py": imports})
    tree.run(".")
    assert tree.read("pkg/nn.py") == "from jax.nn import relu\nfrom jax.nn import standardize as normalize\n"
    assert tree.read("pkg/own.py") == "from jax.nn import relu\n"


def test_a_member_of_a_class_is_not_offered_for_a_name_of_a_module():
    (finding,) = fix("from jax.experimental import pjit\npjit.AUTO\n")[1]
    assert "Inline" not in finding.message
