"""Generated nestings: whatever the rule writes computes the same, and leaves the outer work where it was."""

import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from nested_compute_on_bench import Program, failures, module

# Ways to reach the inner function with a value `{}`, and whether the call can be hoisted.
CALLS = {
    "inner({})": True,
    "jax.vmap(inner)({})": True,
    "jax.jit(inner)({})": True,
    "functools.partial(scaled, 2)({})": True,
    "scaled(3, {})": True,
    "remote({})": True,
    "forward({})": True,
    "helper({})": False,
    "ops.block({})": False,
    "apply(inner, {})": False,
    "lax.map(inner, {})": False,
    "jax.checkpoint(lambda v: jnp.tanh(inner(v)))({})": False,
    "lax.fori_loop(0, 2, lambda _, v: inner(v), {})": False,
    "lax.cond(x.sum() > 0, inner, helper, {})": False,
    "jax.tree.map(inner, [{}])[0]": False,
}
OPERANDS = ["{a}", "jnp.cos({a})", "{a} * {b}", "{a}[::-1]"]
STATEMENTS = [
    "{new} = {value}",
    "{new} = jnp.cos({value}) + {b}",
    "{a} = {value}\n{new} = {a} * {b}",
    "{new} = {b}\n{new} += {value}",
    "{new}, _ = {value}, {b}",
    "# A comment.\n{new} = {value}  # and another",
    "{new} = {b}\nfor _ in range(2):\n    {new} = {new} + {value}",
    "if x.ndim == 2:\n    {new} = {value}\nelse:\n    {new} = {b}",
    "n{new} = {b}.shape[0]\n{new} = {value} / jnp.ones(n{new}).sum()",
]
SHARED = """
import ops
from ops import remote


@{host}
def scaled(k, x):
    return jnp.sin(x) * {factor}


def forward(x):
    return inner(x)


def helper(x):
    return jnp.tanh(inner(x))


def apply(f, x):
    return jnp.tanh(f(x))


def other(x):
    return helper(x) + forward(x) + scaled(2, x) + ops.block(x) + apply(inner, x)
"""
OPS = "remote = {host}(lambda x: jnp.sin(x) / 2)\n\n\ndef block(x):\n    return jnp.tanh(remote(x))\n"


@st.composite
def bodies(draw):
    """Statements that each make a new variable, and whether every nested call is sure to be hoisted."""
    names, lines, is_hoistable = ["x"], [], True
    for index in range(draw(st.integers(1, 3))):
        a, b = names[-1], draw(st.sampled_from(names))
        value = draw(st.sampled_from(OPERANDS)).format(a=a, b=b)
        statement = draw(st.sampled_from(STATEMENTS))
        if index == 0 or draw(st.booleans()):
            call = draw(st.sampled_from(list(CALLS)))
            value, is_hoistable = call.format(value), is_hoistable and CALLS[call]
        is_hoistable = is_hoistable and statement in STATEMENTS[:6]
        names.append(f"v{index}")
        lines += statement.format(new=names[-1], a=a, b=b, value=value).splitlines()
    result = draw(st.sampled_from(["{}", "jnp.cos({})", "inner({})"])).format(names[-1])
    return [*lines, f"return {result}"], is_hoistable


@st.composite
def programs(draw):
    form = draw(st.sampled_from(["new", "new", "old"]))
    lines, is_hoistable = draw(bodies())
    is_forced = draw(st.sampled_from([False, False, False, True]))
    spaces = draw(st.sampled_from(["DEVICE", "DEVICE", "HOST"])) if form == "new" else "DEVICE"
    placing = f'compute_on(compute_type="device", out_memory_spaces={spaces})'
    placing, host = (
        (placing, "on_host") if form == "new" else ('compute_on("device")', 'compute_on("device_host")')
    )
    body = "".join(f"    {line}\n" for line in lines)
    shapes = [f"@{placing}\ndef main(x):\n{body}", f"def _main(x):\n{body}\n\nmain = {placing}(_main)\n"]
    if form == "old":
        shapes.append(f"def main(x):\n    with {placing}:\n" + "".join(f"        {line}\n" for line in lines))
    shared = SHARED.format(host=host, factor="k.astype(x.dtype)" if form == "new" else "k")
    files = {
        "app.py": module(form, f"{shared}\n\n{draw(st.sampled_from(shapes))}"),
        "ops.py": module(form, OPS.format(host=host)),
    }
    sine = "device" if is_forced else "host" if is_hoistable else "host|device"
    places = {"sine": sine, "cosine": "device", "tanh": "device"}
    return Program(form, files, places, spaces == "DEVICE", args=("--compute-on", "inline") * is_forced)


@pytest.mark.jax
def test_generated_nestings_keep_values_gradients_and_placements(tmp_path):
    numbers = itertools.count()

    @settings(max_examples=settings().max_examples // 3)
    @given(programs())
    def rewrite(program):
        findings = program.rewrite(tmp_path / str(next(numbers)))
        assert findings and all(finding["fix"] == "safe" for finding in findings), findings

    rewrite()
    assert failures(tmp_path) == {}
