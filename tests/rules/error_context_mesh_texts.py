"""Small programs for the rule, and what it makes of them."""

from functools import cache
from textwrap import indent

from harness import code, fix

HEAD = """\
import contextlib, enum, functools, os, threading
import jax
import jax.numpy as jnp
import numpy as np
from jax._src.error_check import error_checking_context, raise_if_error, set_error_if
from jax._src.numpy.error import error_checking_behavior
from jax.sharding import AxisType, Mesh
A = jax.make_mesh((8,), ("a",))
B = jax.make_mesh((8,), ("b",))
def check(x):
    set_error_if(x < 0, "negative")
jitted = jax.jit(check)
"""
USE = """\
def use(mesh, x):
    with jax.set_mesh(mesh):
        check(x)
        raise_if_error()
"""
CLEAR = "jax.clear_caches()  # cached traces hold an old error state; recompiles"


@cache
def analysed(body, **options):
    """The rewritten body, and the findings."""
    result, findings = fix(HEAD + code(body), select=["error-context-mesh"], **options)
    assert result.startswith(HEAD)
    return result.removeprefix(HEAD), findings


def verdict(body, **options):
    result, findings = analysed(body, **options)
    if result != code(body):
        return "safe"
    if not findings:
        return "silent"
    return "unsafe" if analysed(body, unsafe_fixes=True, **options)[0] != result else "reported"


def reasons(body, **options):
    """Why it is left as it is."""
    result, findings = analysed(body, **options)
    assert result == code(body)
    return {finding.reason for finding in findings}


def in_function(statements):
    return f"{USE}def main(x, flag):\n{indent(code(statements), '    ')}\n"


def after_a(statements):
    """A function that uses mesh A rightly, and then runs some statements."""
    return in_function("with jax.set_mesh(A):\n    jitted(x)\n    raise_if_error()\n" + code(statements))


def under_b(*statements):
    return after_a("with jax.set_mesh(B):\n" + indent("\n".join(statements), "    "))
