"""Where a context goes, and what keeps it from going there."""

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
    assert verdict(body.format("nan='raise'"), target_jax="0.6.2") == "safe"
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


LOGGER = "def log(name, value):\n    raise_if_error()\n    open(name).write(value)\n"


@pytest.mark.parametrize(
    ("following", "is_copied"),
    [
        ("return log('loss', float(jnp.sum(y)))", True),
        (f"print(y)\nz = y.mean()\n{RAISE}", True),
        (f"flag.save(y)\n{RAISE}", False),
        (f"flag.append(y)\n{RAISE}", False),
        ("flag and log('loss', y)", False),
        (f"if flag:\n    {RAISE}", False),
    ],
)
def test_a_raise_that_comes_next_is_copied_into_the_block(following, is_copied):
    first = f"with jax.set_mesh(A):\n    check(x)\n    {RAISE}    x()\n"
    second = "with jax.set_mesh(B):\n    y = check(x)\n"
    copied = f"{ENTER_B}    y = check(x)\n    {RAISE}" if is_copied else second
    before, after = (LOGGER + in_function(first + block + following) for block in (second, copied))
    assert analysed(before)[0] == after


def test_only_a_loop_that_enters_a_mesh_again_recompiles_more():
    sweep = "for mesh in {}:\n    with jax.set_mesh(mesh):\n        jitted(x)\n        " + RAISE
    assert verdict(in_function(sweep.format("A, B"))) == "safe"
    assert reasons(in_function(sweep.format("A, B, A"))) == {"recompiles-in-loop"}


@pytest.mark.parametrize(
    ("placed", "given", "mesh"),
    [
        ("jax.device_put(x, where)", "jax.NamedSharding(B, jax.P('b'))", "where.mesh"),
        ("jax.tree.map(lambda v: jax.device_put(v, jax.NamedSharding(where, jax.P('b'))), x)", "B", "where"),
    ],
)
def test_a_function_that_places_its_array_gets_the_block_itself(placed, given, mesh):
    result, _ = analysed(
        f"def audit(x, where):\n    check({placed})\n    {RAISE}" + after_a(f"audit(x, {given})")
    )
    assert result.startswith(f"def audit(x, where):\n    {ENTER_B.replace('B', mesh)}")
