"""`with mesh:`, its readers and `pjit`: who belongs to the family, and what holds it back."""

import pytest
from harness import assert_becomes, assert_declined, assert_silent, fix

HEAD = """\
import jax
import jax.numpy as jnp
from jax.sharding import Mesh, PartitionSpec as P
M = Mesh(jax.devices(), ("x",))
"""
PJIT = "from jax.experimental.pjit import pjit\n"
READER = (
    "from jax.interpreters import pxla\n"
    "def size():\n    return pxla.thread_resources.env.physical_mesh.size\n"
)
OPTIONS = {"select": ["upgrade"], "unsafe_fixes": True}


@pytest.mark.parametrize(
    "source",
    [
        "with jax.set_mesh(M): ...",
        "import trimesh\nmesh = trimesh.Trimesh()\nwith mesh: ...",
        "import fenics\ndef f(mesh: fenics.Mesh):\n    with mesh: ...",
        "with jax.set_mesh(M) if hasattr(jax, 'set_mesh') else M: ...",
        "def scope(m):\n    return jax.set_mesh(m) if hasattr(jax, 'set_mesh') else m\nwith scope(M): ...",
    ],
)
def test_left_alone(source):
    assert_silent(f"{HEAD}{source}\n", **OPTIONS)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("with (\n    open(p),\n    M,\n): ...", "    jax.set_mesh(M),\n"),
        ("with open(p), M as m: ...", "jax.set_mesh(m := M)"),
        ("def f(m):\n    with m: ...\nf(M)", "with jax.set_mesh(m):"),
        ("def f(t):\n    with t.mesh if t.on else other(): ...", "with jax.set_mesh(t.mesh) if"),
        (
            "class T:\n    def mesh(self):\n        return M\ndef f(t):\n    with t.mesh(): ...",
            "set_mesh(t.mesh())",
        ),
        (PJIT + "f = pjit(g, P('x'))\nwith M:\n    f(jnp.ones(8))", "f(jax.device_put(jnp.ones(8), P('x')))"),
        (
            READER.replace(".size", ".devices.shape != ()") + "jax.jit(size)()",
            "get_abstract_mesh().axis_sizes != ()",
        ),
        (PJIT + "pjit(g, None, None, (), 0)", "out_shardings=None, static_argnums=(), donate_argnums=0)"),
        (
            "from jax.experimental import maps\nmaps.thread_resources.env = maps.ResourceEnv(M, ())",
            "\njax.set_mesh(M)\n",
        ),
        (
            "from jax._src import mesh\nwith M:\n    n = mesh.thread_resources.env.shape",
            "n = jax.sharding.get_abstract_mesh().shape",
        ),
    ],
)
def test_rewritten(before, after):
    assert after in fix(f"{HEAD}{before}\n", **OPTIONS)[0]


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("def f(x):\n    with M: ...\ng = jax.grad(f)", "under-transform"),
        ("def f(c, x):\n    with M: ...\njax.lax.scan(lambda c, x: f(c, x), 0, xs)", "under-transform"),
        ("with M:\n    jax.pmap(f)(x)", "pmap-under-mesh"),
        (READER + "mesh = M\nmesh.__enter__()", "entered-otherwise"),
        (READER + "with M: ...  # jaxfix: ignore", "member-ignored"),
        (READER + "mesh = M if on else open(p)\nwith mesh: ...", "may-not-be-mesh"),
        (READER.replace(".size", ".devices") + "jax.jit(size)\nwith M: ...", "under-transform"),
    ],
)
def test_one_place_holds_back_all(source, reason):
    assert_declined(f"{HEAD}{source}\n", reason, **OPTIONS)


def test_it_waits_for_set_mesh():
    assert_declined(HEAD + "with M: ...\n", "needs-newer-jax", min_jax="0.6.2", **OPTIONS)


def test_a_removed_reader_only_moves_while_the_old_context_is_current():
    source = "import jax\nfrom jax.experimental.maps import thread_resources\nprint(thread_resources.env)\n"
    result, _ = fix(source, target_jax="0.6.2")
    assert "pxla.thread_resources.env" in result
    assert "maps" not in result


@pytest.mark.parametrize("place", ["{0}/{1}.py", "projects/{0}/{0}/{1}.py"])
def test_only_packages_tied_by_imports_hold_each_other_back(tree, place):
    traced = HEAD + READER + "@jax.jit\ndef f():\n    with M: ...\n"
    block = HEAD + "with M: ...\n"
    names = [place.format(*pair) for pair in ("ax", "by", "cz")]
    tree.write(dict(zip(names, (traced, "import a.x\n" + block, block), strict=True)))
    tree.write({f"projects/{name}/setup.py": "" for name in "abc"}).run("--unsafe-fixes")
    assert ["set_mesh" in tree.read(name) for name in names] == [False, False, True]


@pytest.mark.parametrize("table", ["dict(in_axis_resources=spec)", '{"in_axis_resources": spec}'])
def test_an_old_keyword_of_pjit_is_renamed_in_a_dict_that_only_the_call_reads(table):
    source = f"""
        from jax.experimental.pjit import pjit
        def build(f, spec, is_placed):
            extra = {table}
            if not is_placed:
                extra = {{}}
            return pjit(f, out_axis_resources=spec, **extra)
        """
    assert_becomes(source, source.replace("_axis_resources", "_shardings"), target_jax="0.4.35")
    shared = source.replace("**extra)", "**extra), extra")
    assert_declined(shared, "arguments-out-of-sight", target_jax="0.4.35")
