"""Which programs clash, and misspellings. The golden cases and the property tests ask real JAX."""

import pytest
from error_context_mesh_texts import (
    HEAD,
    USE,
    in_function,
    verdict,
)
from harness import fix

EXPLICIT = "axis_types=(AxisType.Explicit,)"


@pytest.mark.parametrize(
    ("one", "other", "release", "expected"),
    [
        ("A", "jax.make_mesh((8,), ('a',))", "0.12.1", "silent"),
        ("A", "B", "0.9.0", "safe"),
        ("A", "B", "0.8.2", "silent"),
        ("A", "B", "0.4.35", "silent"),
        ("A", "flag", "0.12.1", "silent"),
        ("A", "jax.make_mesh((flag,), ('a',))", "0.12.1", "silent"),
        ("A", "jax.make_mesh((flag,), ('b',))", "0.12.1", "safe"),
        ("A", "jax.make_mesh((8,), ('a',), axis_types=(AxisType.Auto,))", "0.12.1", "safe"),
        ("A", "jax.make_mesh((8,), ('a',), **flag)", "0.12.1", "silent"),
        ("A", "Mesh(jax.devices(), 'a')", "0.12.1", "safe"),
        ("A", f"Mesh(np.array(jax.devices()), ('a',), {EXPLICIT})", "0.12.1", "silent"),
        ("A", "jax.make_mesh((8,), ('a',), devices=jax.devices()[::-1])", "0.12.1", "safe"),
        ("A", "jax.make_mesh((4,), ('b',), devices=jax.devices()[:4])", "0.8.2", "safe"),
        ("A", f"jax.make_mesh((8,), ('b',), {EXPLICIT[:-1]}) * len(flag))", "0.7.1", "safe"),
        (
            "Mesh(jax.devices(), 'a')",
            "Mesh(np.array(jax.devices()).reshape(4, 2), ('a', 'b'))",
            "0.12.1",
            "silent",
        ),
        ("Mesh(jax.devices()[:flag], 'a')", "Mesh(jax.devices()[flag:], 'a')", "0.12.1", "safe"),
        ("Mesh(jax.devices()[:flag], 'a')", "Mesh(jax.devices()[:4], 'a')", "0.12.1", "silent"),
        ("jax.make_mesh((jax.device_count(), 1), 'ab')", "jax.make_mesh((1, flag), 'ab')", "0.12.1", "safe"),
        ("A", "A.update(axis_types=(AxisType.Auto,))", "0.12.1", "safe"),
        ("Mesh(jax.devices(), 'a')", "Mesh(jax.devices()[: jax.device_count() // 2], 'a')", "0.12.1", "safe"),
        ("A", "jax.make_mesh((jax.device_count() // 2,), ('a',))", "0.12.1", "silent"),
        ("Mesh(jax.devices(), 'a')", "Mesh(jax.devices()[:4], 'a')", "0.12.1", "safe"),
        ("A", "jax.device_put(x, jax.NamedSharding(B, jax.P())).sharding.mesh", "0.12.1", "safe"),
        ("None", "A", "0.8.2", "safe"),
        ("None", "A", "0.7.1", "silent"),
        ("None", "jax.make_mesh((1,), ('a',))", "0.12.1", "silent"),
    ],
)
def test_which_meshes_conflict(one, other, release, expected):
    assert verdict(in_function(f"use({one}, x)\nuse({other}, x)"), target_jax=release) == expected


NO_COMMON_PATH = {
    "branches": "use(A, x) if flag else use(B, x)",
    "an early return": "if flag:\n    return use(A, x)\nuse(B, x)",
    "opposite tests": "if flag:\n    use(A, x)\nif not flag:\n    use(B, x)",
    "exclusive values": "if flag == 'a':\n    use(A, x)\nif flag == 'b':\n    use(B, x)",
    "a setting in a loop": "for y in x:\n    use(A if flag.wide else B, y)",
    "the environment in a loop": "for y in x:\n    use({'a': A, 'b': B}[os.getenv('MESH')], y)",
    "one choice, used twice": "mesh = A if flag else B\nuse(mesh, x)\nuse(mesh, x)",
    "rebound before any use": "def step():\n    use(mesh, x)\nmesh = A\nmesh = B\nstep()\nstep()",
    "a mesh from the caller": "check(jax.device_put(x, jax.NamedSharding(A, jax.P('a'))))\nuse(A, x)",
    "a dead case": "match 'a':\n    case 'a': use(A, x)\n    case 'b': use(B, x)\nuse(A, x)",
    "an exit": "if flag:\n    use(A, x)\n    raise SystemExit\nuse(B, x)",
    "a thread": "use(A, x)\nthreading.Thread(target=use, args=(B, x)).start()",
    "a mesh with no check": "use(A, x)\nwith jax.set_mesh(B):\n    print(jnp.log(x))",
    "a bare with": "with A:\n    check(x)\nwith B:\n    check(x)\nraise_if_error()",
    "is None, is not None": "if flag is None:\n    use(A, x)\nif flag is not None:\n    use(B, x)",
    "opposite bounds": "if flag >= 8:\n    use(A, x)\nif flag < 8:\n    use(B, x)",
    "disjoint sets": "if flag == 'a':\n    use(A, x)\nif flag in ('b', 'c'):\n    use(B, x)",
    "a conjunction": "if flag:\n    use(A, x)\nif x.ndim and not flag:\n    use(B, x)",
    "a filtered loop": "for n, m in ('a', A), ('b', B):\n    if n == flag:\n        use(m, x)",
    "a filtered comprehension": "[use(m, x) for n, m in (('a', A), ('b', B)) if n == 'a']",
    "the else of a loop": "for y in x:\n    if y:\n        use(A, y)\n        break\nelse:\n    use(B, x)",
    "a context as optional as the check": (
        "for m in A, B:\n"
        "    with jax.set_mesh(m), (error_checking_context() if flag else contextlib.nullcontext()):\n"
        "        if flag:\n            check(x)\n            raise_if_error()"
    ),
    "a subclass of the context": (
        "class Own(error_checking_context): ...\n"
        "for m in A, B:\n    with jax.set_mesh(m), Own():\n        check(x)\n        raise_if_error()"
    ),
    "a test of the error": "use(A, x)\nwith pytest.raises(ValueError, match='same mesh'):\n    use(B, x)",
    "listed devices": "d = jax.devices()\nuse(Mesh([d[0], d[1]], 'a'), x)\nuse(Mesh(d[:2], 'a'), x)",
    "one mesh for each device": "for d in jax.devices():\n    use(A, x[d])",
    "an array of unknown origin": "use(A, x)\ncheck(x)\nraise_if_error()",
}
ONE_PATH = {
    "a loop variable": "for mesh in (A, B):\n    use(mesh, x)",
    "a comprehension": "return [use(mesh, y) for mesh, y in zip([A, B], x)]",
    "a table": "for name, mesh in dict(a=A, b=B).items():\n    use(mesh, x[name])",
    "built in a comprehension": (
        "ms = {n: jax.make_mesh((8,), (n,)) for n in 'ab'}\nuse(ms['a'], x)\nuse(ms['b'], x)"
    ),
    "an appended list": "ms = [A]\nms.append(B)\nfor m in ms:\n    use(m, x)",
    "an enum": (
        "class Phase(enum.Enum):\n    ONE = enum.auto()\n    TWO = enum.auto()\n"
        "for phase in Phase:\n    use(A if phase is Phase.ONE else B, x)"
    ),
    "a rebound variable": "def step():\n    use(mesh, x)\nmesh = A\nstep()\nmesh = B\nstep()",
    "a with target": (
        "@contextlib.contextmanager\ndef second():\n    yield B\n"
        "use(A, x)\nwith second() as m:\n    use(m, x)"
    ),
    "overlapping sets": "if flag in ('a', 'b'):\n    use(A, x)\nif flag in ('b', 'c'):\n    use(B, x)",
    "a disjunction": "if flag:\n    use(A, x)\nif x.ndim or not flag:\n    use(B, x)",
    "map": "list(map(use, (A, B), x))",
    "alternating": "for i, y in enumerate(x):\n    use(A if i % 2 else B, y)",
    "a counter": "n = 0\nwhile flag:\n    if n % 2: use(A, x)\n    else: use(B, x)\n    n += 1",
    "a fallback": "try:\n    return use(A, x)\nexcept MemoryError:\n    return use(B, x)",
    "a memoized maker": (
        "make = functools.cache(lambda n: jax.make_mesh((8,), (n,)))\nuse(A, x)\nuse(make('b'), x)"
    ),
    "partial": "functools.partial(use, A)(x)\nfunctools.partial(use, x=x)(B)",
    "both in a thread": "def both():\n    use(A, x)\n    use(B, x)\nthreading.Thread(target=both).start()",
    "tracing only": "with jax.set_mesh(A):\n    jax.eval_shape(check, x)\nuse(B, x)",
    "only a raise": "use(A, x)\nwith jax.set_mesh(B):\n    raise_if_error()",
    "a test of a check": "use(A, x)\nwith pytest.raises(ValueError, match='negative'):\n    use(B, x)",
    "listed devices": "d = jax.devices()\nuse(Mesh([d[0], d[1]], 'a'), x)\nuse(Mesh([d[2], d[3]], 'a'), x)",
    "each device": "for d in jax.devices():\n    use(Mesh(np.array([d]), 'a'), x)",
    "each part": "for part in np.split(np.array(jax.devices()), 2):\n    use(Mesh(part, 'a'), x)",
    "rows": "p, q = np.array(jax.devices()).reshape(2, -1)\nuse(Mesh(p, 'a'), x)\nuse(Mesh(q, 'a'), x)",
    "a default": "def sweep(meshes=(A, B)):\n    for mesh in meshes:\n        use(mesh, x)\nreturn sweep",
}


@pytest.mark.parametrize("statements", NO_COMMON_PATH.values(), ids=NO_COMMON_PATH)
def test_silent_without_a_path_through_two_meshes(statements):
    assert verdict(in_function(statements)) == "silent"


@pytest.mark.parametrize("statements", ONE_PATH.values(), ids=ONE_PATH)
def test_fixed_on_a_path_through_two_meshes(statements):
    assert verdict(in_function(statements)) == "safe"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (
            "from jax import error_check as ec\nec.raise_if_error()\n",
            "from jax._src import error_check as ec\n",
        ),
        (
            "from jax import set_error_if\nset_error_if(x, '')\n",
            "from jax._src.error_check import set_error_if\n",
        ),
        ("import jax\njax.raise_if_error()\n", "from jax._src import error_check\n"),
        ("import jax.error_check as ec\nec.raise_if_error()\n", "import jax._src.error_check as ec\n"),
        (
            "from jax.experimental.error_check import set_error_if\n",
            "from jax._src.error_check import set_error_if\n",
        ),
        ("import jax.error_check\njax.error_check.raise_if_error()\n", "from jax._src import error_check\n"),
    ],
)
def test_an_invented_module_is_named_and_mended(before, after):
    result, findings = fix(before)
    assert result.startswith(after) and "jax._src.error_check" in findings[0].message


@pytest.mark.parametrize(
    ("fragment", "phrase"),
    [
        ("jax.error_check.set_error_if(x < 0, 'negative')\n", "JAX has no `jax.error_check`"),
        (
            "with error_checking_context(mesh):\n    set_error_if(x < 0, 'negative')\n",
            "would discard its errors",
        ),
        ("@error_checking_context()\ndef f(x):\n    set_error_if(x < 0, 'negative')\n", "no decorator"),
        ("with error_checking_context:\n    pass\n", "is a class"),
        ("with error_check.error_checking_context(mesh):\n    pass\n", "takes no argument"),
        ("stack.enter_context(error_checking_context(mesh))\n", "takes no argument"),
        ("from jax.error_check import enable\n", "has no enable"),
    ],
)
def test_a_fragment_is_never_met_with_silence(fragment, phrase):
    assert any(phrase in finding.message for finding in fix(fragment)[1])


def test_a_fallback_import_is_left_alone():
    shim = (
        "try:\n    from jax import error_check\nexcept ImportError:\n    from jax._src import error_check\n"
    )
    assert fix(shim) == (shim, ())


def test_a_mesh_that_an_import_sets_is_in_force(tree):
    job = (
        "import setup\nfrom lib import *\ndef main(x):\n    check(x)\n    raise_if_error()\n    use({}, x)\n"
    )
    tree.write(
        {
            "lib.py": HEAD + USE,
            "setup.py": "import jax, lib\njax.set_mesh(lib.A)\n",
            "job.py": job.format("A"),
        }
    )
    assert not tree.findings()
    assert [finding["fix"] for finding in tree.write({"job.py": job.format("B")}).findings()] == ["safe"]


def test_a_file_that_only_enters_meshes_is_checked_when_named_alone(tree):
    job = "import jax, lib\nfor m in lib.A, lib.B:\n    with jax.set_mesh(m):\n"
    job += "        lib.check(x)\n        lib.flush()\n"
    tree.write({"lib.py": HEAD + "def flush():\n    raise_if_error()\n", "job.py": job})
    assert [finding["path"] for finding in tree.findings("job.py")] == ["job.py"]


def test_a_long_chain_of_compound_tests_ends():
    chain = "".join(f"elif x[{n}] and flag[{n}]:\n    use(A, x)\n" for n in range(40))
    assert verdict(in_function(chain.removeprefix("el") + "use(B, x)")) in ("safe", "unsafe")


def test_many_paths_and_long_chains_end():
    doubling = "".join(f"def f{n + 1}(m, x):\n    f{n}(m, x)\n    f{n}(m, x)\n" for n in range(25))
    branches = "".join(f"    if x[{n}]:\n        use(A, x)\n" for n in range(20))
    body = f"{USE}f0 = use\n{doubling}def main(x):\n{branches}    f25(A, x)\n    use(B, x)\n    main(x)\n"
    assert verdict(body) in ("safe", "unsafe")
