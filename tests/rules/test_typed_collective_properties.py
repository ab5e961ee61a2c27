"""Generated chains of collectives, run under real JAX before and after the rewrite."""

import json

import pytest
import real_jax
from harness import fix, scratch_tree
from hypothesis import given, settings
from hypothesis import strategies as st

pytestmark = pytest.mark.jax

HAS_KINDS = real_jax.RELEASE >= (0, 11, 1)
OPTIONS = {"target_jax": real_jax.VERSION, "select": ["typed-collective"]}
GATHER_INVARIANT = "_" * (real_jax.RELEASE >= (0, 12)) + "all_gather_invariant"
RUNNER = """
import json
from collectives import outcome, use_mesh

use_mesh(a=2, b=2)
with open("programs.json") as file:
    sources, gradient = json.load(file)
print(json.dumps([outcome(source, gradient=gradient) for source in sources]))
"""
HEAD = """\
import functools
import jax
from jax import lax
from jax._src import core
from jax._src.lax import parallel
from jax.sharding import PartitionSpec as P
"""

# A function, its further arguments, and the state on the axis before and after it.
MOVES = [
    ("parallel.all_gather_reduced", ", tiled=True", "varying", "reduced"),
    (f"parallel.{GATHER_INVARIANT}", ", axis=1, tiled=True", "varying", "invarying"),
    ("parallel.vary_unreduced_cast", "", "varying", "unreduced"),
    ("parallel.unreduced_psum", "", "unreduced", "invarying"),
    ("parallel.unreduced_psum_scatter", ", tiled=True", "unreduced", "varying"),
    ("parallel.preduced", "", "invarying", "reduced"),
    ("core.pvary", "", "invarying", "varying"),
    ("core.reduced_vary_cast", "", "reduced", "varying"),
    ("parallel.psum_invariant_p.bind", "", "varying", "invarying"),
    ("parallel.unreduced_psum_p.bind", "", "unreduced", "invarying"),
    ("lax.psum", "", "varying", "invarying"),
]
STYLES = [
    "x = {function}(x, {axis}{options})",
    "x = functools.partial({function}, {axis}{options})(x)",
    "x = jax.tree.map(lambda leaf: {function}(leaf, {axis}{options}), [x])[0]",
    "x = jax.jit(lambda v: {function}(v, {axis}{options}))(x + x)",
]
ALIAS = "step = {function}\n    x = step(x, {axis}{options})"


def batches(programs):
    """A process costs more than a program, so each example is several."""
    return st.lists(programs, min_size=6, max_size=6)


few = settings(max_examples=max(3, settings().max_examples // 8))


def outcomes(sources, *, gradient):
    with scratch_tree({"runner.py": RUNNER, "programs.json": json.dumps([sources, gradient])}) as tree:
        return json.loads(real_jax.assert_passes("runner.py", tree.root).stdout)


@st.composite
def chains(draw):
    """Moves on axis "a" that suit the state, with at most one that does not. The result varies again."""
    state, lines = "varying", []
    length = draw(st.integers(1, 4))
    misfit = draw(st.sampled_from([None, None, *range(length)]))
    while len(lines) < length or state != "varying":
        fitting = [move for move in MOVES if move[2] == state]
        if len(lines) == misfit:
            # Before 0.12 the invariant gather accepts more, and psum always does.
            fitting = [
                m for m in MOVES if m[2] != state and "psum" not in m[0][:8] and "gather_inv" not in m[0]
            ]
        elif len(lines) >= length:
            fitting = [move for move in fitting if move[3] == "varying"]
        function, options, _, state = draw(st.sampled_from(fitting))
        axis = "axes=('a',)" if function.endswith(".bind") else "axis_name='a'"
        style = draw(st.sampled_from(STYLES if function.endswith(".bind") else [*STYLES, ALIAS]))
        lines.append(style.format(function=function, axis=axis, options=options))
    body = "".join(f"    {line}\n" for line in lines)
    mapped = "run = jax.shard_map(body, in_specs=P('a', 'b'), out_specs=P('a', 'b'))\n"
    return f"{HEAD}\ndef body(x):\n{body}    return x * x\n\n{mapped}", misfit is None


@few
@given(batches(chains()))
def test_a_rename_keeps_values_types_gradients_and_errors(batch):
    sources = [source for source, _ in batch]
    fixed = [fix(source, **OPTIONS) for source in sources]
    results = outcomes(sources + [text for text, _ in fixed], gradient=True)
    for (source, is_valid), (text, findings), before, after in zip(
        batch, fixed, results, results[len(batch) :], strict=False
    ):
        assert ("error" not in before) == is_valid, (source, before)
        assert after == before, text
        if is_valid:
            assert "parallel." not in text
            assert "core." not in text
        else:
            assert any(finding.fix != "safe" for finding in findings), source


OPERATIONS = [
    *(f"lax.{name}(x, 'a')" for name in ("psum", "pmax", "pmin", "pmean")),
    *(f"lax.{name}(x, 'b')" for name in ("psum", "pmax")),
    "lax.all_gather(x, 'b', tiled=True, to='reduced')",
    "lax.psum_scatter(x, 'a', tiled=True)",
]


def pending_program(kind, lines, out_specs="P()"):
    """Column reductions of that kind enter the body unfinished."""
    marked = f", unreduced_kind=jax.sharding.UnreducedKind.{kind}" if HAS_KINDS else ""
    body = "".join(f"    {line}\n" for line in lines)
    return (
        f"{HEAD}\nPENDING = P('b', unreduced={{'a'}}{marked})\n\ndef body(x):\n{body}\n"
        f"def run(x):\n    owed = lax.reduce_{kind}(x, (0,), out_sharding=PENDING)\n"
        f"    return jax.shard_map(body, in_specs=PENDING, out_specs={out_specs})(owed)\n"
    )


kinds = st.sampled_from(["sum", "max", "min"] if HAS_KINDS else ["sum"])


@few
@given(batches(st.tuples(kinds, st.lists(st.sampled_from(OPERATIONS), min_size=1, max_size=3))))
def test_the_kind_error_is_reported_where_jax_raises_it(batch):
    sources = [
        pending_program(kind, [*(f"x = {call}" for call in calls), "return ()"], "()")
        for kind, calls in batch
    ]
    sources = [f"{source[:-1]} or x\n" for source in sources]
    for source, result in zip(sources, outcomes(sources, gradient=False), strict=True):
        is_reported = any("unreduced_kind" in finding.message for finding in fix(source, **OPTIONS)[1])
        if "cannot accept args with unreduced_kind" in result.get("error", ""):
            assert is_reported, source
        elif "error" not in result:
            assert not is_reported, source


@st.composite
def repairable(draw):
    """A program, and its like with the operations in the order that JAX accepts."""
    kind, name = draw(kinds), draw(st.sampled_from(["x", "step"]))
    finish = f"{draw(st.sampled_from(['lax.p', 'parallel.unreduced_p']))}{kind}({{}}, 'a')"
    if draw(st.booleans()):
        first = draw(
            st.sampled_from(["lax.all_gather(x, 'b', to='reduced')", "parallel.all_gather_reduced(x, 'b')"])
        )
        right = [f"return lax.all_gather(lax.p{kind}(x, 'a'), 'b', to='reduced')"]

        def program(lines):
            return pending_program(kind, lines, "P(reduced={'b'})")
    else:
        cast = draw(
            st.sampled_from(["lax.pcast({}, 'a', to='unreduced')", "parallel.vary_unreduced_cast({}, 'a')"])
        )
        first, right = cast.format(f"x.{kind}(0)"), [f"return lax.p{kind}(x.{kind}(0), 'a')"]

        def program(lines):
            body = "".join(f"    {line}\n" for line in lines)
            return f"{HEAD}\n@jax.shard_map(in_specs=P('a', 'b'), out_specs=P('b'))\ndef run(x):\n{body}"

    nested = [f"return {finish.format(first)}"]
    stepwise = [f"{name} = {first}", f"{name} = {finish.format(name)}", f"return {name}"]
    return program(draw(st.sampled_from([nested, stepwise]))), program(right)


@few
@given(batches(repairable()))
def test_a_safe_repair_computes_what_was_meant(batch):
    fixed = [fix(source, **OPTIONS)[0] for source, _ in batch]
    results = outcomes(fixed + [right for _, right in batch], gradient=False)
    assert all("error" not in result for result in results), (fixed, results)
    assert results[: len(batch)] == results[len(batch) :]
    assert not any("parallel." in text for text in fixed)
