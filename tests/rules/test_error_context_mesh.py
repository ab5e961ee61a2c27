"""The rule on text. What real JAX does with such programs is in the golden cases and the property tests."""

from textwrap import indent

import pytest
from error_context_mesh_texts import (
    CLEAR,
    HEAD,
    USE,
    after_a,
    analysed,
    in_function,
    reasons,
    under_b,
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
    ("statement", "reason"),
    [
        ("set_error_if((x < 0).any(), '')", "predicate-rank"),
        ("set_error_if(x.sum() > 9, '')", "predicate-rank"),
        ("set_error_if(jnp.ones((8, 2)) < 0, '')", "predicate-rank"),
        ("check(jnp.ones(8).sum(axis=0))", "predicate-rank"),
        ("check(jax.random.normal(x, (8, 4)))", "predicate-rank"),
        ("check(jax.device_put(x, jax.P('b', None)))", "predicate-rank"),
        ("loss, _ = jax.value_and_grad(jnp.sum)(x); check(loss)", "predicate-rank"),
        ("check(np.random.default_rng(0).uniform(size=8))", "numpy-predicate"),
        ("set_error_if(np.isnan(x), '')", "numpy-predicate"),
        ("check(jax.device_put(x, jax.NamedSharding(A, jax.P('a'))))", "predicate-elsewhere"),
        ("jax.vmap(check)(x)", "check-in-vmap"),
        ("jax.shard_map(check, out_specs=None)(x)", "check-in-shard-map"),
        ("jax.jit(lambda: raise_if_error())()", "traced-raise"),
    ],
)
def test_what_fails_in_a_fresh_context_too_is_only_reported(statement, reason):
    body = under_b("check(x)", statement, "raise_if_error()")
    result, findings = analysed(body, unsafe_fixes=True)
    assert result == body and reason in [finding.reason for finding in findings]


@pytest.mark.parametrize(
    "statement",
    [
        "set_error_if(x.sum(axis=0) > 9, '')",
        "set_error_if(x > 3 * jnp.std(x), '')",
        "check(jax.device_put(x, jax.P('b', None)).sum(axis=1))",
        "jitted(np.ones(8))",
        "jax.grad(check)(np.ones(8))",
        "jax.vmap(lambda a, b: check(b), in_axes=(0, None))(x, x)",
        "check(jax.device_put(jax.device_put(x, jax.NamedSharding(A, jax.P('a'))), jax.P('b')))",
    ],
)
def test_near_misses_of_those_are_fixed(statement):
    assert verdict(under_b(statement, "raise_if_error()")) == "safe"


def test_an_array_of_the_previous_global_mesh_is_reported():
    phase = "check(y)\nraise_if_error()\n"
    body = f"jax.set_mesh(A)\ny = jax.device_put(x, jax.P('a'))\n{phase}jax.set_mesh(B)\n{phase}"
    assert verdict(body) == "reported"


ON_B = "y = jax.device_put(x, jax.NamedSharding(B, jax.P('b')))\n"
ENTER_B = "with jax.set_mesh(B), error_checking_context():\n"
RAISE = "raise_if_error()\n"


@pytest.mark.parametrize(
    ("setup", "moved", "header"),
    [
        (ON_B, f"check(y)\n{RAISE}", ENTER_B),
        (f"{ON_B}bad = y < 0\n", f"set_error_if(bad, '')\nz = y + 1\nprint(z)\n{RAISE}", ENTER_B),
        (ON_B, f"for _ in range(3):\n    check(y)\n{RAISE}", ENTER_B),
        (ON_B, f"z = jitted(y)\n{RAISE}", f"{ENTER_B}    {CLEAR}\n"),
        (f"jax.set_mesh(A)\n{ON_B}", f"bad = y < 0\nset_error_if(bad, '')\n{RAISE}", ENTER_B),
        (
            ON_B.replace("B,", "jax.make_mesh((8,), ('b',)),"),
            f"check(y)\n{RAISE}",
            ENTER_B.replace("B", "y.sharding.mesh"),
        ),
    ],
)
def test_an_array_on_a_second_mesh_gets_a_block(setup, moved, header):
    before, after = (
        in_function(f"use(A, x)\n{setup}{end}") for end in (moved, header + indent(moved, "    "))
    )
    assert analysed(before)[0] == after


def test_the_block_goes_where_the_array_is_placed():
    helper = f"def audit(v):\n    check(v)\n    {RAISE}"
    result, _ = analysed(helper + after_a(f"{ON_B}audit(y)"))
    assert result.startswith(helper) and f"{ENTER_B}        audit(y)" in result


def test_a_script_that_enters_no_mesh_at_all():
    phase = f"{ON_B}check(y)\n{RAISE}"
    assert (
        analysed(phase.replace("B", "A").replace("'b'", "'a'") + phase)[0].count("error_checking_context()")
        == 2
    )


@pytest.mark.parametrize(
    ("statements", "reason"),
    [
        (f"{ON_B}check(y)\nflag.update(x)\n{RAISE}", "other-code-in-block"),
        (f"{ON_B}check(y)", "no-block"),
        (f"{ON_B}check(y.sum())\n{RAISE}", "fails-in-context"),
        (f"with jax.set_mesh(B), flag:\n    check(x)\n{RAISE}", "unknown-manager"),
    ],
)
def test_what_keeps_a_fix_from_being_safe(statements, reason):
    first = f"with jax.set_mesh(A):\n    check(x)\n    {RAISE}    x()\n"
    assert reason in reasons(in_function(first + statements))


def test_meshes_that_other_callers_may_make_equal_leave_the_default_state_together():
    site = f"def {{}}(mesh, x):\n    with jax.set_mesh(mesh):\n        jitted(x)\n        {RAISE}"
    body = site.format("train") + site.format("test") + "train(A, x)\ntest(B, x)\n"
    assert analysed(body)[0].count(CLEAR) == 2
    assert analysed(body.replace("jitted", "check"))[0].count("error_checking_context()") == 1


def test_a_block_on_one_line():
    result, _ = analysed(after_a(f"with jax.set_mesh(B): jitted(x)\n{RAISE}"))
    assert result.endswith(indent(f"{ENTER_B}    {CLEAR}\n    jitted(x)\n    {RAISE}", "    ") + "\n")


def test_a_predicate_made_before_the_mesh_is_reported():
    body = after_a(
        "bad = jnp.arange(8) < 0\nwith jax.set_mesh(B):\n    set_error_if(bad, '')\n    raise_if_error()"
    )
    assert verdict(body) == "reported"


@pytest.mark.parametrize(
    "statements",
    [
        ("set_error_if(jnp.sum(x) > flag, '')", "raise_if_error()"),
        ("check(np.arange(8) + flag)", "raise_if_error()"),
        ("check(x)", "raise_if_error()", "flag(x)"),
        ("check(x)",),
        ("check(x)", "if flag:", "    raise_if_error()"),
    ],
)
def test_a_fix_that_rests_on_a_guess_is_not_safe(statements):
    body = (
        "def first(x):\n    with jax.set_mesh(A):\n        check(x)\n        raise_if_error()\n        x()\n"
    )
    body += "def main(x, flag):\n    first(x)\n    with jax.set_mesh(B):\n" + indent(
        "\n".join(statements), " " * 8
    )
    assert verdict(body + "\n") == "unsafe"


LOSING = {
    "raised by the next mesh": "with jax.set_mesh(A):\n    check(x)\nuse(B, x)",
    "raised once, right after": (
        "with jax.set_mesh(A):\n    check(x)\nwith jax.set_mesh(B):\n    check(x)\nraise_if_error()"
    ),
    "checked after the raise": (
        "for m in A, B:\n    with jax.set_mesh(m):\n        raise_if_error()\n        check(x)"
    ),
    "skipped by continue": (
        "for m in A, B:\n    with jax.set_mesh(m):\n        check(x)\n        if flag:\n"
        "            continue\n    raise_if_error()"
    ),
    "an implicit check after the raise": (
        "for m in A, B:\n    with jax.set_mesh(m), error_checking_behavior(nan='raise'):\n"
        "        raise_if_error()\n        print(jnp.log(x))"
    ),
    "a traced block": "jax.jit(lambda y: (use(A, y), use(B, y)))(x)",
}


@pytest.mark.parametrize("statements", LOSING.values(), ids=LOSING)
def test_no_fix_where_a_context_would_lose_an_error(statements):
    losing = {"traced-block"} if "jit" in statements else {"raise-outside-block", "raised-under-other-mesh"}
    assert losing & reasons(in_function(statements), unsafe_fixes=True)


def test_implicit_checks_need_their_release_and_category():
    body = """
    def main(x):
        for axis in "a", "b":
            mesh = Mesh(jax.devices(), axis, axis_types=AxisType.Explicit)
            with jax.set_mesh(mesh), error_checking_behavior({}):
                jnp.log(x)
                raise_if_error()
    """
    assert verdict(body.format("nan='raise'"), target_jax="0.6.2") == "unsafe"
    assert verdict(body.format("nan='raise'"), target_jax="0.5.3") == "silent"
    assert verdict(body.format("divide='raise'")) == "silent"
    assert verdict(body.format("all='raise', nan='ignore'")) == "silent"


def test_the_mesh_in_the_loop_stays_on_the_default_state():
    result, _ = analysed(
        after_a("for y in x:\n    with jax.set_mesh(B):\n        jitted(y)\n        raise_if_error()")
    )
    assert "set_mesh(A), error_checking_context():" in result and "set_mesh(B):" in result


def test_module_level_code_clears_caches_only_for_a_shared_trace():
    site = "with jax.set_mesh({}):\n    jitted(x)\n    raise_if_error()\n"
    assert CLEAR not in analysed(site.format("A") + site.format("B"))[0]
    assert analysed(site.format("A") + site.format("B") * 2)[0].count(CLEAR) == 2


def test_every_site_of_a_mesh_is_wrapped_even_on_another_path():
    other = "def other(x):\n    with jax.set_mesh(B):\n        jitted(x)\n        raise_if_error()\n"
    assert analysed(under_b("jitted(x)", "raise_if_error()") + other)[0].count(CLEAR) == 2


def test_an_inner_block_of_the_same_mesh_uses_the_outer_context():
    result, _ = analysed(
        under_b("check(x)", "with jax.set_mesh(B):", "    jitted(x)", "jitted(x)", "raise_if_error()")
    )
    assert result.count("error_checking_context()") == result.count(CLEAR) == 1


def test_a_manager_that_does_not_raise_is_left_to_its_other_users():
    manager = "@contextlib.contextmanager\ndef on(mesh):\n    with jax.set_mesh(mesh):\n        yield\n"
    result, _ = analysed(manager + after_a("with on(B) as _:\n    check(x)\n    raise_if_error()"))
    assert result.startswith(manager) and "with on(B) as _, error_checking_context():" in result


def test_a_class_that_enters_a_context_counts():
    body = """
    class On:
        def __init__(self, mesh):
            self.mesh, self.stack = mesh, contextlib.ExitStack()
        def __enter__(self):
            self.stack.enter_context(jax.set_mesh(self.mesh))
            self.stack.enter_context(error_checking_context())
        def __exit__(self, *_):
            raise_if_error()
            self.stack.close()
    for mesh in A, B:
        with On(mesh):
            check(x)
    """
    assert verdict(body) == "silent"
    assert verdict(body.replace("error_checking_context()", "open(x)")) == "reported"


@pytest.mark.parametrize(
    ("before", "after", "release"),
    [
        ("error_checking_context(mesh=A)", "jax.set_mesh(A), error_checking_context()", "0.12.1"),
        ("error_checking_context(A)", "jax.sharding.use_mesh(A), error_checking_context()", "0.6.2"),
        (
            "error_checking_context(A) as c, jax.set_mesh(A)",
            "jax.set_mesh(A), error_checking_context() as c",
            "0.12.1",
        ),
        (
            "error_checking_context(), open(x), jax.set_mesh(A)",
            "open(x), jax.set_mesh(A), error_checking_context()",
            "0.12.1",
        ),
    ],
)
def test_the_context_ends_up_after_the_mesh(before, after, release):
    block = "with {}:\n    check(x)\n    raise_if_error()\n"
    assert analysed(block.format(before), target_jax=release)[0] == block.format(after)


def test_blank_lines_stay_blank_in_a_new_block():
    phase = "jax.set_mesh({})\ncheck(x)\n\nraise_if_error()\n"
    assert analysed(phase.format("A") + phase.format("B"))[0].endswith(
        "    check(x)\n\n    raise_if_error()\n"
    )


def test_the_layout_is_kept():
    before = (
        "with (\n\tjax.set_mesh(B),  # why\n):\n\t# first\n\tjitted(x)\n\n# now\nraise_if_error()  # here"
    )
    after = (
        f"with (\n\tjax.set_mesh(B),  # why\n\terror_checking_context(),\n):\n\t{CLEAR}\n"
        "\t# first\n\tjitted(x)\n\n\t# now\n\traise_if_error()  # here"
    )
    before, after = (HEAD + USE + "def f(x):\n\tuse(A, x)\n" + indent(text, "\t") for text in (before, after))
    assert fix(before.replace("\n", "\r\n"))[0] == after.replace("\n", "\r\n")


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
