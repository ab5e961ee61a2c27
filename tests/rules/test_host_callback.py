"""The successors of host_callback differ from it under some transforms, so a safe fix rules those out."""

import pytest
from harness import fix

HEAD = """\
import flax.linen as nn
import jax
import elsewhere
from jax.experimental import host_callback as hcb
from jax.experimental.host_callback import id_tap
"""
TAP, PRINT, CALL = "id_tap(print, x)", "hcb.id_print(x)", "hcb.call(abs, x, result_shape=x)"
METHOD = "class M(nn.Module):\n    def __call__(self, x):\n        return f(x)\n"


@pytest.mark.parametrize(
    ("body", "rest", "reason"),
    [
        (TAP, "jax.jit(f)(1.0)", None),
        (TAP, "jax.grad(jax.checkpoint(f))(1.0)", None),
        (TAP, "def main():\n    jax.lax.scan(lambda c, x: (c, f(x)), 0, xs)\nmain()", None),
        (CALL, "jax.vmap(f)(xs)", None),
        (TAP, "jax.jit(f)(1.0)\njax.vmap(f)(xs)", "behaviour-differs"),
        (PRINT, "@jax.vmap\ndef g(x):\n    return f(x)\ng(xs)", "behaviour-differs"),
        (CALL, "def g(x):\n    return jax.checkpoint(f)(x)\njax.grad(g)(1.0)", "behaviour-differs"),
        (CALL, METHOD + "nn.remat(M)().apply({}, 1.0)", "behaviour-differs"),
        (TAP, "", "callers-unknown"),
        (TAP, "def g(x):\n    return f(x)\nf(1.0)", "callers-unknown"),
        (TAP, "f(1.0)\nelsewhere.run(f)", "callers-unknown"),
        (TAP, "f(1.0)\nelsewhere.run(lambda x: f(x))", "callers-unknown"),
        (TAP, "f(1.0)\nbatched = jax.vmap(f)", "behaviour-differs"),
        (TAP, "jax.jit(lambda x: f(x))(1.0)", None),
        (TAP, "@elsewhere.batched\ndef g(x):\n    return f(x)\ng(xs)", "callers-unknown"),
    ],
)
def test_the_fix_is_safe_only_where_the_transform_is_ruled_out(body, rest, reason):
    source = f"{HEAD}def f(x):\n    return {body}\n{rest}\n"
    result, findings = fix(source, select=["removed-name"])
    assert (f"return {body}" in result) == bool(reason)
    assert not reason or reason in {finding.reason for finding in findings}
    assert "host_callback" not in fix(source, unsafe_fixes=True)[0]
