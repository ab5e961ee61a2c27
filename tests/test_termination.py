"""jaxfix ends on programs whose calls, values and paths multiply."""

from unittest import mock

from harness import scratch_tree
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxfix.codemods.analysis import fuel

# `T` is the level below: a value, or a function of `x`.
VALUES = [
    "(T, T)",
    "(*T, *T)",
    "T + T",
    "{'a': T, 'b': T}",
    "[(a, b) for a in T for b in T]",
    "(T, T) if flag else T",
    "f'{T}{T}'",
    "list(zip(T, T))",
]
BODIES = [
    "return T(x), T(x)",
    "return T(T(x))",
    "T(x)\n    T(x)\n    x.count = x",
    "return SELF(T(x)) + SELF(x)",
    "return lambda y: T(x)(T(y))",
    "for y in (x, x):\n        x.append(T(y))\n    return x",
    "return jax.jit(T)(x) if x else jax.vmap(T)(SELF(x))",
    "yield from T(x)\n    yield from SELF(x)",
]
USES = [
    "compute_on(F, compute_type='device_host')(V)",
    "with jax.set_mesh(F(V)):\n    set_error_if(F(V), 'x')\n    raise_if_error()",
    "jax.shard_map(lambda x: jax.lax.pmax(F(unreduced_psum(x, 'i')), V), out_specs=P())(V)",
    "pl.pallas_call(F, V, in_specs=[pl.BlockSpec((F(V),), lambda i: i)], grid=V)(F(V))",
]


@settings(max_examples=12, derandomize=True, deadline=None)
@given(*(st.lists(st.sampled_from(kind), min_size=1, max_size=3) for kind in (VALUES, BODIES, USES)))
def test_a_fault_beside_a_program_that_multiplies_is_still_found(values, bodies, uses):
    lines = ["import jax", "v0 = (1, flag)", "def f0(x):\n    return x"]
    for n in range(1, 40):
        lines.append(f"v{n} = {values[n % len(values)].replace('T', f'v{n - 1}')}")
        body = bodies[n % len(bodies)].replace("T", f"f{n - 1}").replace("SELF", f"f{n}")
        lines.append(f"def f{n}(x):\n    {body}")
    lines += [use.replace("F", "f39").replace("V", "v39") for use in uses]
    lines.append("jax.tree_map(f39, v39, f39(v39))\n")
    with scratch_tree({"main.py": "\n".join(lines)}) as tree, mock.patch.object(fuel, "TANK", 2_000):
        assert any("tree_map" in finding["message"] for finding in tree.findings("--tpu", "v5e"))


def test_the_user_is_told_where_the_fuel_ran_out(tree):
    calls = "".join(f"def f{n + 1}(x):\n    return f{n}(x) + f{n}(x)\n" for n in range(30))
    source = (
        f"def f0(x):\n    return 1\n{calls}pl.pallas_call(k, s, in_specs=[pl.BlockSpec((f30(0),), m)])(x)\n"
    )
    with mock.patch.object(fuel, "TANK", -len(source)):
        findings = tree.write({"main.py": source}).findings("--tpu", "v5e")
    assert any("Too many paths" in finding["message"] for finding in findings)


def test_many_guesses_do_not_starve_the_last(tree, monkeypatch):
    monkeypatch.setattr(fuel, "TANK", 300)
    chain = "".join(f"def f{n}(x):\n    return f{n + 1}(x) + 1\n" for n in range(50))
    uses = "".join(f"jnp.sum(f0({n}))\n" for n in range(5))
    source = f"import jax.numpy as jnp\n{chain}{uses}def pair():\n    return [1, 2]\njnp.sum(pair())\n"
    assert [finding["line"] for finding in tree.write({"a.py": source}).findings()] == [source.count("\n")]
