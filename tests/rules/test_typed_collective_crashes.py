"""From a crash under real JAX, through `--from-error`, to a program that runs."""

import pytest
import real_jax
from harness import code

HAS_KINDS = real_jax.RELEASE >= (0, 11, 1)

# The kind is a setting, so the source alone does not show it.
MAIN = """
import sys
import jax
from collectives import put, same, use_mesh, values
from stats import summary

kind = sys.argv[1]
use_mesh(rows=4, cols=2)
x = values(8, 6)
options = {} if kind == "sum" else {"unreduced_kind": jax.sharding.UnreducedKind[kind]}
spec = jax.P("cols", unreduced={"rows"}, **options)
reduce = getattr(jax.lax, f"reduce_{kind}")
run = jax.jit(lambda x: summary(reduce(x, (0,), out_sharding=spec)))
same(run(put(x, "rows", "cols")), getattr(x, kind)(0))
"""
STATS = """
import jax
from jax import lax

def _body(v):
    {}

def summary(v):
    return jax.shard_map(_body, out_specs=jax.P())(v)
"""
GATHER = 'lax.all_gather({}, "cols", tiled=True, to="invarying")'


def through_the_log(tree, *flags, arguments=()):
    crashed = real_jax.run("main.py", tree.root, *arguments)
    assert crashed.status
    return tree.run("--from-error", "-", *flags, jax=real_jax.VERSION, stdin=crashed.stderr)


@pytest.mark.jax
@pytest.mark.parametrize(
    ("statement", "flags"),
    [
        (f'return lax.pmax({GATHER.format("v")}, "rows")', ()),
        (f"""return {GATHER.format('lax.psum(v, "rows")')}""", ("--unsafe-fixes",)),
    ],
)
def test_the_logged_kind_settles_what_the_source_leaves_open(tree, statement, flags):
    tree.write({"main.py": MAIN, "stats.py": STATS.format(statement)})
    assert tree.findings("--select", "typed-collective", jax=real_jax.VERSION) == []
    if HAS_KINDS:
        assert through_the_log(tree, *flags, arguments=["max"]).status == 0
        real_jax.assert_passes("main.py", tree.root, "max")
    else:  # the release has no kinds, and its error is not this rule's
        before = tree.files()
        assert through_the_log(tree, *flags, arguments=["max"]).status == 1
        assert tree.files() == before


@pytest.mark.jax
@pytest.mark.parametrize(
    ("imported", "name"), [("from jax.lax import pvary", "pvary"), ("", "jax.lax.pvary")]
)
def test_a_name_that_has_gone(tree, imported, name):
    other = (
        "from jax._src.lax import parallel\n\ndef finish(v):\n    return parallel.unreduced_psum(v, 'i')\n"
    )
    main = f"""
        import jax
        import other
        from collectives import same, use_mesh, values
        {imported}

        use_mesh(i=2)
        twice = jax.shard_map(lambda v: {name}(v, "i"), in_specs=jax.P(), out_specs=jax.P("i"))
        same(twice(values(2)), [*values(2), *values(2)])
        """
    tree.write({"main.py": main, "other.py": other})
    assert through_the_log(tree).status == 0
    real_jax.assert_passes("main.py", tree.root)
    assert tree.read("other.py") == other


@pytest.mark.jax
def test_a_logged_wrong_state_stops_the_rename(tree):
    main = """
        import jax
        from collectives import use_mesh, values
        from jax._src.lax import parallel

        use_mesh(i=2)
        jax.shard_map(lambda v: parallel.unreduced_psum(v, "i"), out_specs=jax.P())(values(2))
        """
    run = through_the_log(tree.write({"main.py": main}))
    assert run.status == 1
    assert "in the observed run" in run.stdout + run.stderr
    assert tree.read("main.py") == code(main)


def log(line, error):
    return f'Traceback (most recent call last):\n  File "/job/m.py", line {line}, in f\n{error}\n'


@pytest.mark.parametrize(
    ("release", "text"),
    [
        (
            "0.9.2",
            "/job/m.py:3: DeprecationWarning: jax.lax.pvary is deprecated. Use `jax.lax.pcast",
        ),
        (
            "0.10.0",
            log(3, "AttributeError: jax.lax.pvary was deprecated in JAX v0.8.2 and removed in JAX v0.10.0"),
        ),
        ("0.12.1", log(3, "AttributeError: module 'jax.lax' has no attribute 'pvary'")),
    ],
)
def test_each_wording_mends_only_the_logged_call(tree, release, text):
    source = "from jax import lax\ndef f(x):\n    y = lax.pvary(x, 'a')\n    return y, lax.pvary(x, 'b')\n"
    tree.write({"m.py": source}).run("--from-error", "-", jax=release, stdin=text)
    assert tree.read("m.py") == source.replace("pvary(x, 'a')", "pcast(x, 'a', to='varying')")


def test_two_calls_on_the_logged_line_are_only_reported(tree):
    tree.write({"m.py": "from jax import lax\ndef f(x, y):\n    return lax.psum(x, 'a'), lax.psum(y, 'a')\n"})
    error = "ValueError: unreduced_psum cannot accept args with unreduced_kind=UnreducedKind.max. Expected"
    findings = tree.findings("--from-error", "-", stdin=log(3, error))
    assert [finding["fix"] for finding in findings] == [None, None]


@pytest.mark.jax
def test_a_total_that_still_varies_on_another_axis(tree):
    """JAX words the error in another way then."""
    main = """
        import jax
        from collectives import put, use_mesh, values

        use_mesh(i=2, j=2)
        reduce = getattr(jax.lax, "psum")
        gather = lambda v: jax.lax.all_gather(reduce(v, "i"), "i", to="reduced")
        jax.shard_map(gather, out_specs=jax.P())(put(values(2, 2), "i", "j"))
        """
    assert tree.write({"main.py": main}).findings(jax=real_jax.VERSION) == []
    run = through_the_log(tree)
    assert "needs an operand that is varying on 'i'" in run.stdout + run.stderr


@pytest.mark.parametrize(
    ("source", "error", "result"),
    [
        (
            "from jax.lax.parallel import unreduced_psum\ny = unreduced_psum(x, 'a')\n",
            "ModuleNotFoundError: No module named 'jax.lax.parallel'",
            "lax.psum(x, 'a')",
        ),
        (
            "y = jax.lax.parallel.unreduced_psum(x, 'a')\n",
            "AttributeError: module 'jax.lax' has no attribute 'parallel'",
            "lax.psum(x, 'a')",
        ),
        (
            "spec = jax.P(unreduced={'a'}, unreduced_kind='max')\n",
            "TypeError: Expected unreduced_kind to be of type `jax.sharding.UnreducedKind` but got",
            "UnreducedKind.max",
        ),
    ],
)
def test_a_logged_spelling_that_jax_never_had(tree, source, error, result):
    tree.write({"m.py": f"import jax\n{source}"}).run("--from-error", "-", stdin=log(2, error))
    assert result in tree.read("m.py")
