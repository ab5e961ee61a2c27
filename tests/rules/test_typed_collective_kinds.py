"""Pending kinds: where they come from, the two safe repairs, and what is only reported."""

import pytest
from harness import assert_becomes, assert_reported, assert_silent, code, fix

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
    assert_reported(source, f"unreduced_kind=UnreducedKind.{spec.lower()}", **ONLY)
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
    assert_reported(
        program("MAX", f"return lax.{call}"), "Finish it with pmax first", unsafe_fixes=True, **ONLY
    )
    assert_silent(program("MAX", f'x = lax.pmax(x, "a")\nreturn lax.{call}'), **ONLY)


def test_kinds_start_with_their_release_and_need_the_check():
    assert_silent(program("SUM", 'return lax.pmax(x, "a")'), target_jax="0.11.0", **ONLY)
    assert_silent(program("MAX", 'return lax.psum(x, "a")', options=", check_vma=False"), **ONLY)
    assert_silent(program("spec_from_elsewhere", 'return lax.psum(x, "a")'), **ONLY)


def test_each_axis_is_finished_separately():
    both = 'P(unreduced={"a", "b"}, unreduced_kind=UnreducedKind.max)'
    assert_silent(program(both, 'return lax.pmax(lax.pmax(x, "a"), "b")'), **ONLY)
    assert_reported(program(both, 'return lax.psum(lax.pmax(x, "a"), "b")'), "pending max", **ONLY)


def test_each_leaf_has_its_own_kind():
    specs = '({"high": MAX, "total": SUM},)'
    assert_silent(program(specs, 'return lax.pmax(x["high"], "a"), lax.psum(x["total"], "a")'), **ONLY)
    mapped = program(specs, 'return jax.tree.map(lambda v: lax.psum(v, "a"), x)')
    assert_reported(mapped, "other values that reach this call", unsafe_fixes=True, **ONLY)


def test_specs_in_a_named_tuple():
    stats = "import typing\nclass Stats(typing.NamedTuple):\n    high: object\n    total: object\n"
    assert_silent(program("(Stats(MAX, total=SUM),)", 'return lax.psum(x.total, "a")', stats), **ONLY)
    assert_reported(
        program("(Stats(MAX, total=SUM),)", 'return lax.psum(x.high, "a")', stats), "pending max", **ONLY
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
    ],
)
def test_the_cast_is_dropped(before, after):
    helpers = 'owed = functools.partial(lax.pcast, axis_name="a", to="unreduced")\n'
    helpers += 'def everywhere(v):\n    return lax.pmax(v, "a")\n'
    assert_becomes(program("SPLIT", before, helpers), program("SPLIT", after, helpers), **ONLY)


@pytest.mark.parametrize(
    ("statements", "phrase"),
    [
        ('return lax.pmax(lax.pcast(x.sum(), "a", to="unreduced"), "a")', "computes something else"),
        ('return lax.pmin(lax.pcast(x.max(), "a", to="unreduced"), "a")', "computes something else"),
        (
            'p = lax.pcast(x.max(), "a", to="unreduced")\nreturn lax.pmax(p, "a"), lax.psum(p, "a")',
            "other uses",
        ),
        ('return lax.pmax(lax.pcast(x.max(), ("a", "b"), to="unreduced"), "a")', "cast only the axes"),
    ],
)
def test_the_cast_stays(statements, phrase):
    assert_reported(program("SPLIT", statements), phrase, **ONLY)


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
    ("statements", "phrase"),
    [
        ('g = lax.all_gather(x, "b")\nreturn lax.pmax(g, "a"), g', "not the only use"),
        ('return lax.pmin(lax.all_gather(x, "b"), "a")', "not the only use"),
        ('return lax.pmax(lax.all_gather(x, "b"), ("a", "b"))', "just the pending axes"),
        ('g = lax.all_gather(x, "b")\naxis = "a"\nreturn lax.pmax(g, axis)', "not yet defined"),
    ],
)
def test_the_gather_stays(statements, phrase):
    assert_reported(program("MAX", statements), phrase, **ONLY)


def test_renames_wait_for_the_error_that_they_lead_to():
    source = program("SPLIT", 'return lax.unreduced_pmax(lax.vary_unreduced_cast(x.sum(), "a"), "a")')
    assert_reported(source, "has to be settled first", **ONLY)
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
    assert_reported(source, "pending max", **ONLY)
