"""Pending kinds: where they come from, the two safe repairs, and what is only reported."""

import pytest
from harness import assert_becomes, assert_declined, assert_silent, code, fix

ONLY = {"select": ["typed-collective"]}
HEAD = """\
import functools
import jax
import jax.numpy as jnp
from jax import lax
from jax.sharding import PartitionSpec as P, UnreducedKind

SPLIT = P("a", "b")
SUM = P("b", unreduced={"a"})
MAX = P("b", unreduced={"a"}, unreduced_kind=UnreducedKind.max)
MIN = MAX.update(unreduced_kind=UnreducedKind.min)
"""


def program(spec, statements, helpers="", options=""):
    lines = "".join(f"    {line}\n" for line in code(statements).splitlines())
    mapped = f"mapped = jax.shard_map(body, in_specs={spec}, out_specs=P(){options})"
    return f"{HEAD}{code(helpers)}\ndef body(x):\n{lines}\n{mapped}\n"


@pytest.mark.parametrize("spec", ["SUM", "MAX", "MIN"])
@pytest.mark.parametrize("operation", ["psum", "pmean", "psum_scatter", "pmax", "pmin"])
def test_over_the_pending_axis(spec, operation):
    source, finish = program(spec, f'return lax.{operation}(x, "a")'), f"p{spec.lower()}"
    if operation == finish or (spec == "SUM" and operation not in ("pmax", "pmin")):
        assert_silent(source, **ONLY)
        return
    assert_declined(source, "other-kind", **ONLY)
    expected = source if operation in ("pmean", "psum_scatter") else source.replace(operation, finish)
    assert_becomes(source, expected, unsafe_fixes=True, **ONLY)


@pytest.mark.parametrize(
    "call",
    [
        'psum(x, "b")',
        'pmax(x, "b")',
        'ppermute(x, "b", ring)',
        'pcast(x, "c", to="varying")',
        'all_gather(x, "b")',
    ],
)
def test_over_another_axis(call):
    assert_silent(program("SUM", f"return lax.{call}"), **ONLY)
    reason = "gather-has-other-use" if "gather" in call else "still-pending"
    assert_declined(program("MAX", f"return lax.{call}"), reason, unsafe_fixes=True, **ONLY)
    assert_silent(program("MAX", f'x = lax.pmax(x, "a")\nreturn lax.{call}'), **ONLY)


def test_kinds_start_with_their_release_and_need_the_check():
    assert_silent(program("SUM", 'return lax.pmax(x, "a")'), target_jax="0.11.0", **ONLY)
    assert_silent(program("MAX", 'return lax.psum(x, "a")', options=", check_vma=False"), **ONLY)
    assert_silent(program("spec_from_elsewhere", 'return lax.psum(x, "a")'), **ONLY)


def test_each_axis_is_finished_separately():
    both = 'P(unreduced={"a", "b"}, unreduced_kind=UnreducedKind.max)'
    assert_silent(program(both, 'return lax.pmax(lax.pmax(x, "a"), "b")'), **ONLY)
    assert_declined(program(both, 'return lax.psum(lax.pmax(x, "a"), "b")'), "other-kind", **ONLY)


def test_each_leaf_has_its_own_kind():
    specs = '({"high": MAX, "total": SUM},)'
    assert_silent(program(specs, 'return lax.pmax(x["high"], "a"), lax.psum(x["total"], "a")'), **ONLY)
    mapped = program(specs, 'return jax.tree.map(lambda v: lax.psum(v, "a"), x)')
    assert_declined(mapped, "mixed-kinds", unsafe_fixes=True, **ONLY)


def test_specs_in_a_named_tuple():
    stats = "import typing\nclass Stats(typing.NamedTuple):\n    high: object\n    total: object\n"
    assert_silent(program("(Stats(MAX, total=SUM),)", 'return lax.psum(x.total, "a")', stats), **ONLY)
    assert_declined(
        program("(Stats(MAX, total=SUM),)", 'return lax.psum(x.high, "a")', stats), "other-kind", **ONLY
    )


@pytest.mark.parametrize(
    "finish",
    [
        'if kind == "max":\n        return lax.pmax(v, "a")\n    return lax.psum(v, "a")',
        'return lax.pmax(v, "a") if is_max(kind) else lax.psum(v, "a")',
        'return {"max": lax.pmax, "sum": lax.psum}[choose(kind)](v, "a")',
        'match kind:\n        case "max":\n            return lax.pmax(v, "a")\n    return lax.psum(v, "a")',
    ],
)
def test_a_choice_of_collective_is_no_error(finish):
    assert_silent(program("MAX", 'return finish(x, "max")', f"def finish(v, kind):\n    {finish}\n"), **ONLY)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (
            'peak = x.max()\npending = lax.pcast(peak, "a", to="unreduced")\nreturn lax.pmax(pending, "a")',
            'peak = x.max()\nreturn lax.pmax(peak, "a")',
        ),
        (
            'low = lax.pcast(jnp.min(x, 0)[None], "a", to="unreduced")\nreturn lax.pmin(low, "a")',
            'low = jnp.min(x, 0)[None]\nreturn lax.pmin(low, "a")',
        ),
        (
            'm = x.max()\np = lax.pcast(m, "a", to="unreduced")\nm = 2\nreturn m * lax.pmax(p, "a")',
            'm = x.max()\np = m\nm = 2\nreturn m * lax.pmax(p, "a")',
        ),
        (
            'p = lax.pcast(\n    abs(x).max()  # per device\n    / 127,\n    "a",  # rows\n'
            '    to="unreduced",\n)\nreturn lax.pmax(p, "a")',
            '# rows\np = (abs(x).max()  # per device\n    / 127)\nreturn lax.pmax(p, "a")',
        ),
        (
            "m = 0.0\nfor row in x:\n    m = jnp.maximum(m, row.max())\nreturn everywhere(owed(m))",
            "m = 0.0\nfor row in x:\n    m = jnp.maximum(m, row.max())\nreturn everywhere(m)",
        ),
        (
            'return everywhere(lax.pcast(x.max(), "a", to="unreduced"))',
            "return everywhere(x.max())",
        ),
        (
            "lo, hi = x.min(), x.max()\nlo, hi = owed(lo), owed(hi)\n"
            'return lax.pmin(lo, "a"), everywhere(hi)',
            'lo, hi = x.min(), x.max()\nlo, hi = lo, hi\nreturn lax.pmin(lo, "a"), everywhere(hi)',
        ),
        ("return everywhere(owed(jnp.isnan(x).any()))", "return everywhere(jnp.isnan(x).any())"),
        (
            "return everywhere(owed(jnp.linalg.norm(x, ord=jnp.inf)))",
            "return everywhere(jnp.linalg.norm(x, ord=jnp.inf))",
        ),
        ("return everywhere(owed(1 + jnp.sqrt(x.max())))", "return everywhere(1 + jnp.sqrt(x.max()))"),
        ("return everywhere(jax.tree.map(owed, x.max()))", "return everywhere(x.max())"),
        ("return everywhere(jax.tree.map(lambda v: owed(v), x.max()))", "return everywhere(x.max())"),
        (
            'm = x.max()\np = owed(m)\nreturn lax.pmax(p, "a"), lax.psum(p, "a")',
            'm = x.max()\np = owed(m)\nreturn lax.pmax(m, "a"), lax.psum(p, "a")',
        ),
    ],
)
def test_the_cast_is_dropped(before, after):
    helpers = 'owed = functools.partial(lax.pcast, axis_name="a", to="unreduced")\n'
    helpers += 'def everywhere(v):\n    return lax.pmax(v, "a")\n'
    assert_becomes(program("SPLIT", before, helpers), program("SPLIT", after, helpers), **ONLY)


@pytest.mark.parametrize(
    ("statements", "reason"),
    [
        ('return lax.pmax(lax.pcast(x.sum(), "a", to="unreduced"), "a")', "other-kind"),
        ('return lax.pmax(lax.pcast(x.max() + x.sum(), "a", to="unreduced"), "a")', "other-kind"),
        ('return lax.pmin(lax.pcast(x.max(), "a", to="unreduced"), "a")', "other-kind"),
        (
            'p = lax.pcast(x.max(), "a", to="unreduced")\nreturn lax.pmax(p, "a"), lax.psum(p, "a")',
            "cast-has-other-use",
        ),
        ('return lax.pmax(lax.pcast(x.max(), ("a", "b"), to="unreduced"), "a")', "other-axes"),
    ],
)
def test_the_cast_stays(statements, reason):
    assert_declined(program("SPLIT", statements), reason, **ONLY)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ('return lax.pmax(lax.all_gather(x, "b"), "a")', 'return lax.all_gather(lax.pmax(x, "a"), "b")'),
        (
            'return -lax.pmax(x=lax.all_gather(x, "b", tiled=True), axis_name="a").T',
            'return -lax.all_gather(lax.pmax(x, axis_name="a"), "b", tiled=True).T',
        ),
        (
            'g = lax.all_gather(x, "b")\ng = lax.all_gather(g, "c")\nhigh = lax.pmax(g, "a")\nreturn high',
            'g = lax.all_gather(lax.pmax(x, "a"), "b")\ng = lax.all_gather(g, "c")\nreturn g',
        ),
        (
            'return lax.pmax(lax.all_gather_reduced(x, "b"), "a")',
            'return lax.all_gather(lax.pmax(x, "a"), "b", to="reduced")',
        ),
    ],
)
def test_the_gather_moves_behind_pmax(before, after):
    assert_becomes(program("MAX", before), program("MAX", after), **ONLY)


@pytest.mark.parametrize(
    ("statements", "reason"),
    [
        ('g = lax.all_gather(x, "b")\nreturn lax.pmax(g, "a"), g', "gather-has-other-use"),
        ('return lax.pmin(lax.all_gather(x, "b"), "a")', "gather-has-other-use"),
        ('return lax.pmax(lax.all_gather(x, "b"), ("a", "b"))', "other-axes"),
        (
            'finish = lambda v: lax.pmax(v, axis)\ng = lax.all_gather(x, "b")\naxis = "a"\nreturn finish(g)',
            "not-in-scope",
        ),
        ('g = lax.all_gather(x, "b")\naxis = "a"\nreturn lax.pmax(g, axis)', "not-in-scope"),
    ],
)
def test_the_gather_stays(statements, reason):
    assert_declined(program("MAX", statements), reason, **ONLY)


def test_renames_wait_for_the_error_that_they_lead_to():
    source = program("SPLIT", 'return lax.unreduced_pmax(lax.vary_unreduced_cast(x.sum(), "a"), "a")')
    assert_declined(source, "tied-to-fault", **ONLY)
    after = program("SPLIT", 'return lax.psum(lax.pcast(x.sum(), "a", to="unreduced"), "a")')
    assert_becomes(source, after, unsafe_fixes=True, **ONLY)


def test_spec_body_and_shard_map_in_three_modules(tree):
    tree.write(
        {
            "specs.py": HEAD,
            "bodies.py": "from jax import lax\ndef total(x, axis):\n    return lax.psum(x, axis)\n",
            "run.py": """
                import functools, jax
                import bodies, specs

                def mapped(body, spec):
                    return jax.shard_map(body, in_specs=spec, out_specs=jax.P())

                def run(x):
                    return mapped(functools.partial(bodies.total, axis="a"), specs.MIN)(x)
                """,
        }
    )
    assert [(found["path"], found["fix"]) for found in tree.findings()] == [("bodies.py", "unsafe")]


def test_long_chains_and_wide_call_graphs():
    chain = "x = x.reshape(-1)\n" * 80
    assert not fix(program("MAX", f'{chain}return lax.pmax(x, "a")'), **ONLY)[1]
    diamonds = "".join(f"@jax.jit\ndef f{n}(v):\n    return f{n + 1}(v), f{n + 1}(v)\n" for n in range(40))
    source = program("MAX", "return f0(x)", f'{diamonds}def f40(v):\n    return lax.psum(v, "a")\n')
    assert_declined(source, "other-kind", **ONLY)


@pytest.mark.parametrize(
    "statements",
    [
        'x["high"] = lax.pmax(x["high"], "a")\nreturn lax.psum(x["high"], "b")',
        'x.high = lax.pmax(x.high, "a")\nreturn lax.psum(x, "b")',
        'for key in x:\n    x[key] = lax.pmax(x[key], "a")\nreturn lax.psum(x["high"], "b")',
        'x.update(high=lax.pmax(x["high"], "a"))\nreturn [lax.psum(v, "b") for v in x.values()]',
        'def finish(m):\n    m["high"] = lax.pmax(m["high"], "a")\nfinish(x)\nlax.psum(x["high"], "b")',
        'return lax.psum(x | {"high": lax.pmax(x["high"], "a")}, "b")',
        'return lax.psum(dict(x, high=lax.pmax(x["high"], "a")), "b")',
    ],
)
def test_a_value_finished_inside_its_container(statements):
    assert_silent(program("MAX", statements), **ONLY)


@pytest.mark.parametrize(
    "statements",
    [
        'x["high"] = lax.psum(x["high"], "a")',
        'x["low"] = lax.pmax(x["low"], "a")\nreturn lax.psum(x["high"], "a")',
        'out = {}\nout["high"] = x\nreturn lax.psum(out["high"], "a")',
        'return lax.psum([x for _ in range(count())], "a")',
        'for _ in range(2):\n    x = lax.ppermute(x, "b", ring)',
        'return lax.scan(lambda carry, row: (carry, lax.psum(row, "a")), 0, x)',
        'return lax.fori_loop(0, 2, lambda i, carry: lax.psum(carry, "b"), x)',
    ],
)
def test_the_kind_is_followed_through_stores_and_loops(statements):
    reason = "still-pending" if '"b"' in statements else "other-kind"
    assert_declined(program("MAX", statements), reason, **ONLY)


def test_a_choice_for_each_leaf_is_no_error():
    choice = 'lambda is_max, v: lax.pmax(v, "a") if is_max else lax.psum(v, "a")'
    assert_silent(program("([MAX, SUM],)", f"return jax.tree.map({choice}, flags, x)"), **ONLY)


WRAPPERS = """
def owed(v):
    return lax.pcast(v, "a", to="unreduced")
def gathered(v):
    return lax.all_gather(v, "b")
def highest(v, axis):
    "Across devices."
    return lax.pmax(v, axis)
"""


@pytest.mark.parametrize(
    ("spec", "before", "after"),
    [
        ("SPLIT", 'highest(owed(x.max()), "a"), owed(x)', 'highest(x.max(), "a"), owed(x)'),
        (
            "MAX",
            'highest(gathered(x), "a"), lax.pmax(gathered(x.T), "a")',
            'gathered(highest(x, "a")), gathered(lax.pmax(x.T, "a"))',
        ),
        (
            "MAX",
            'jax.tree.map(lambda v: lax.pmax(v, "a"), gathered(x))',
            'gathered(jax.tree.map(lambda v: lax.pmax(v, "a"), x))',
        ),
    ],
)
def test_a_helper_that_wraps_a_collective_is_mended_at_its_call(spec, before, after):
    assert_becomes(*(program(spec, f"return {text}", WRAPPERS) for text in (before, after)), **ONLY)


@pytest.mark.parametrize(
    ("spec", "statement", "helpers"),
    [
        ("MAX", "f(x, lax.pmax), f(y, scan)", 'def f(v, g):\n    return g(lax.all_gather(v, "b"), "a")'),
        (
            "MAX",
            "f(x, lax.pmax), f(y, scan)",
            'def on(v, g):\n    return g(v, "a")\ndef f(v, g):\n    return on(lax.all_gather(v, "b"), g)',
        ),
        ("MAX", 'f(x, "b"), f(y, "a")', 'def f(v, over):\n    return lax.pmax(lax.all_gather(v, over), "a")'),
        (
            "SPLIT",
            "f(x, lax.pmax), f(x, keep)",
            'def f(v, g):\n    return g(lax.pcast(v.max(), "a", to="unreduced"), "a")',
        ),
        (
            "SPLIT",
            'f(x, "a"), f(x, "b")',
            'def f(v, over):\n    return lax.pmax(lax.pcast(v.max(), "a", to="unreduced"), over)',
        ),
        (
            "SPLIT",
            "Base().run(x)",
            """
            class Base:
                prepare = staticmethod(functools.partial(lax.pcast, axis_name="a", to="unreduced"))
                def run(self, v):
                    return lax.pmax(self.prepare(v.max()), "a")
            class Squared(Base):
                prepare = staticmethod(jnp.square)
            """,
        ),
    ],
)
def test_a_repair_must_suit_the_other_callers(spec, statement, helpers):
    source = program(spec, f"return {statement}", helpers)
    result, [finding] = fix(source, **ONLY)
    assert result == source and finding.reason


def test_kinds_as_write_ups_spell_them():
    source = program('P(unreduced={"a"}, unreduced_kind="max")', 'return lax.pmax(x, "a")')
    assert_becomes(source, source.replace('"max"', "UnreducedKind.max"), **ONLY)
    assert_declined('y = lax.psum(x, "a", unreduced_kind="max")', "kind-on-collective", **ONLY)


@pytest.mark.parametrize(
    ("fragment", "grade"),
    [
        ('y = all_gather_reduced(x, "i")', "safe"),
        ('y = lax.pvary(x, "i")', "safe"),
        ('y = psum_invariant_p.bind(x, axes=("i",))', "safe"),
        ('y = all_gather_reduced(psum(x, "i"), "i")', "unsafe"),
        ('y = lax.pmax(lax.pcast(x.max(), "i", to="unreduced"), "i")', "safe"),
        (
            'spec = P(unreduced={"i"}, unreduced_kind=UnreducedKind.max)\n'
            'shard_map(lambda v: psum(v, "i"), in_specs=spec)',
            "unsafe",
        ),
    ],
)
def test_a_fragment_without_imports(fragment, grade):
    assert [finding.fix for finding in fix(fragment, **ONLY)[1]] == [grade]


@pytest.mark.parametrize(
    "local",
    ["x.max()", "optax.tree.max(x)", "jax.tree.reduce(jnp.maximum, jax.tree.map(jnp.max, x))"],
)
def test_the_cast_in_a_helper_that_every_caller_gives_a_reduction(local):
    helper = 'import optax\ndef everywhere(v, op=lax.psum):\n    return op({}, "a")'
    calls = f"return everywhere(x.sum()), everywhere({local}, lax.pmax)"
    before, after = (helper.format(operand) for operand in ('lax.pcast(v, "a", to="unreduced")', "v"))
    assert_becomes(program("SPLIT", calls, before), program("SPLIT", calls, after), **ONLY)


def test_a_variable_that_a_branch_assigns_twice():
    text = 'm = x.max()\nif flag:\n{}    m = lax.pmax(m, "a")\nreturn m'
    cast = '    m = lax.pcast(m, "a", to="unreduced")\n'
    assert_becomes(program("SPLIT", text.format(cast)), program("SPLIT", text.format("")), **ONLY)
