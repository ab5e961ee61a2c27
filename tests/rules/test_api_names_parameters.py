"""changed-parameter, and the filters of all four rules."""

import pytest
from harness import assert_becomes, assert_declined, assert_silent

from jaxfix.codemods.analysis import scanning

HEAD = "from functools import partial\nimport jax\nimport jax.numpy as jnp\nfrom jax import lax\n"


@pytest.mark.parametrize(
    "line",
    [
        "jnp.clip(x, min=0, max=1)",
        "np.clip(x, a_min=0, a_max=jnp.clip(y, 0, 1))",
        "jnp.pad(x, 1, constant_values=2)",
        "jnp.sort(x, kind=None)",
        "jnp.where(c, x, y, size=3)",
        "jax.jit(*things)",
        "jnp.clip(x, min=0) if jax.__version_info__ >= (0, 4, 27) else jnp.clip(x, a_min=0)",
    ],
)
def test_left_alone(line):
    assert_silent(f"{HEAD}{line}\n")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("jnp.reshape(x, newshape = s)", "jnp.reshape(x, shape = s)"),
        ("jnp.where(c, x=a, y=(b))", "jnp.where(c, a, (b))"),
        ("jnp.where(y=b, condition=c, x=a)", "jnp.where(c, a, b)"),
        ("jnp.clip(a_max=1, a=x)", "jnp.clip(x, max=1)"),
        ("jnp.maximum(x1=a, x2=2.0)", "jnp.maximum(a, 2.0)"),
        ("jnp.exp(x=1.0)", "jnp.exp(1.0)"),
        ("partial(jnp.clip, a_min=0)", "partial(jnp.clip, min=0)"),
        ("f = partial(jnp.clip, min=0)\nf(x, a_max=1)", "f = partial(jnp.clip, min=0)\nf(x, max=1)"),
        ("limit = jnp.clip\nlimit(x, a_max=1)", "limit = jnp.clip\nlimit(x, max=1)"),
        ("jnp.clip(x, **{'a_min': 0})", "jnp.clip(x, **{'min': 0})"),
        ("jax.jit(f, (0, 1))", "jax.jit(f, static_argnums=(0, 1))"),
        ("jax.jit(f, ins, outs)", "jax.jit(f, in_shardings=ins, out_shardings=outs)"),
        ("jax.jit(fun=f, inline=True)", "jax.jit(f, inline=True)"),
        ("lax.dot(a, b, 'highest')", "lax.dot(a, b, precision='highest')"),
        ("lax.linalg.eigh(a, False)", "lax.linalg.eigh(a, lower=False)"),
        ("jnp.array(x, float, False)", "jnp.array(x, float, copy=False)"),
        ("jnp.argsort(x, -1, 'stable')", "jnp.argsort(x, -1, stable=True)"),
        ("jnp.sort(x, kind='quicksort')", "jnp.sort(x)"),
        ("jnp.quantile(x, q, interpolation='lower')", "jnp.quantile(x, q, method='lower')"),
        ("jax.nn.softmax(x, where=m, initial=-np.inf)", "jax.nn.softmax(x, where=m)"),
        ("jax.scipy.linalg.solve(a, b, sym_pos=True)", 'jax.scipy.linalg.solve(a, b, assume_a="pos")'),
        (
            "jax.scipy.linalg.solve(a, b, sym_pos=p or q)",
            'jax.scipy.linalg.solve(a, b, assume_a="pos" if (p or q) else "gen")',
        ),
        (
            "jax.pure_callback(f, s, x, vectorized=False)",
            'jax.pure_callback(f, s, x, vmap_method="sequential")',
        ),
        ("lax.with_sharding_constraint(x, axis_resources=p)", "lax.with_sharding_constraint(x, shardings=p)"),
    ],
)
def test_fixed(before, after):
    assert_becomes(f"{HEAD}{before}\n", f"{HEAD}{after}\n")


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("jax.checkpoint(f, concrete=True)", "no-successor"),
        ("partial(jnp.where, x=1)", "spread-arguments"),
        ("jnp.where(*head, y=1)", "spread-arguments"),
        ("jnp.clip(x, a_min=0, min=1)", "given-twice"),
        ("jnp.where(c, y=f(), x=g())", "evaluation-order"),
        ("jax.nn.softmax(x, initial=f())", "evaluation-order"),
        ("bounds = dict(a_min=0)\njnp.clip(x, **bounds), np.clip(x, **bounds)", "mapping-shared"),
    ],
)
def test_declined(line, reason):
    assert_declined(f"{HEAD}{line}\n", reason)


def test_the_release_being_left_settles_the_old_order(tree):
    tree.write({"requirements.txt": "jax==0.4.35", "a.py": "import jax\njax.jit(f, None, None)\n"}).run()
    assert "jax.jit(f, in_shardings=None, out_shardings=None)" in tree.read("a.py")


def test_keyword_newer_than_the_target():
    assert_declined(f"{HEAD}jnp.sort(x, stable=True)\n", "no-successor", target_jax="0.4.20")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("jnp.clip(x, a_min=0, a_max=1)", "jnp.clip(x, 0, 1)"),
        ("jnp.clip(x, a_max=1)", "jnp.clip(x, None, 1)"),
        ("jnp.reshape(x, newshape=s, order='F')", "jnp.reshape(x, s, order='F')"),
    ],
)
def test_positions_suit_both_releases(before, after):
    assert_becomes(f"{HEAD}{before}\n", f"{HEAD}{after}\n", min_jax="0.4.20")


@pytest.mark.parametrize(
    "line",
    [
        "jnp.sort(x, kind='stable')",
        "jax.nn.softmax(x, where=m, initial=0)",
        "jax.pure_callback(f, x, x, vectorized=True)",
        "jax.core.get_aval(x), jax.typeof",
    ],
)
def test_no_fix_writes_what_the_minimum_lacks(line):
    assert_declined(f"{HEAD}{line}\n", "needs-newer-jax", min_jax="0.4.20")


@pytest.mark.parametrize(
    ("text", "shapes"),
    [
        (b"f()", [(0, [])]),
        (b"m.f(a, g(b, c=1), [d, e],)", [(3, [])]),
        (b"f(a == b, ')', # c=1\n k = 2, **rest)", [(2, ["k", "**"])]),
        (b"partial(m.f, 1, k=2)", [(1, ["k"])]),
        (b"from m import f as g\ng(k=1)", [(0, ["k"])]),
    ],
)
def test_call_shapes(text, shapes):
    assert [(len(call.positional), [*call.keywords]) for call in scanning.calls_of(text, "f")] == shapes


def test_prose_goes_but_code_in_strings_stays():
    text = b'"""jax.a"""\nx: "List[jax.b]" = f"""{jax.c}"""  # jax.d\n"do not use jax.e"\n'
    assert scanning.without_prose(text) == b'""\nx: "List[jax.b]" = f"""{jax.c}"""  \n""\n'


@pytest.mark.parametrize(
    ("use", "reason"), [("a, b, c, d = prepare(x, 'in')", "result-may-differ"), ("prepare(x, 'in')", None)]
)
def test_a_renamed_private_function_may_give_another_result(tree, use, reason):
    source = f"from jax.experimental.pjit import _prepare_axis_resources as prepare\n{use}\n"
    assert [finding["reason"] or None for finding in tree.write({"a.py": source}).findings()] == [reason]
