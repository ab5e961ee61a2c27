"""Generated programs: sites that are entered, checked and raised in any way, in a row or nested."""

from dataclasses import dataclass
from textwrap import indent

import pytest
import real_jax
from harness import scratch_tree
from hypothesis import event, given, settings
from hypothesis import strategies as st

RULE = ("--select", "error-context-mesh")
PRELUDE = """\
import contextlib

import jax
import jax.numpy as jnp
import numpy as np
from jax._src.error_check import error_checking_context, raise_if_error, set_error_if
from jax._src.numpy.error import error_checking_behavior

ROWS = jax.make_mesh((8,), ("rows",))
TWIN = jax.make_mesh((8,), ("rows",))
COLS = jax.make_mesh((8,), ("cols",))
LOW = jax.make_mesh((4,), ("half",), devices=jax.devices()[:4])
HIGH = jax.make_mesh((4,), ("half",), devices=jax.devices()[4:8])
AUTO = jax.sharding.Mesh(np.array(jax.devices()).reshape(8), ("rows",))


def eager(x):
    set_error_if(x < 0, "negative")
    return jnp.sqrt(x)


jitted = jax.jit(eager)
rematted = jax.checkpoint(eager)


def step(_, x):
    return eager(x)


def looped(x):
    return jax.lax.fori_loop(0, 1, step, x)


def implicit(x):
    with error_checking_behavior(nan="raise"):
        return jnp.sqrt(x)


def flush():
    raise_if_error()


@contextlib.contextmanager
def on(mesh):
    with jax.set_mesh(mesh):
        yield


def put(values, mesh):
    return jax.device_put(values, jax.NamedSharding(mesh, jax.P(*mesh.axis_names)))


def run(data):
    out = {}
"""
ENTRIES = {
    "with": "with jax.set_mesh({}):",
    "manager": "with on({}):",
    "swapped": "with error_checking_context(), jax.set_mesh({}):",
    "argument": "with error_checking_context({}):",
}
CHECK = """
import sys

import numpy as np
from error_checks import rejects

import job

count, is_fixed = int(sys.argv[1]), sys.argv[2] == "fixed"
good = [np.arange(8, dtype="float32") + index for index in range(count)]
found = job.run(good)
np.testing.assert_allclose([found[index] for index in range(count)], np.sqrt(good), rtol=1e-5)
for index in range(count) if is_fixed else ():  # each is a further entry
    rejects("", job.run, [*good[:index], good[index] - 99, *good[index + 1 :]])
"""


@dataclass
class Site:
    mesh: str
    entry: str
    check: str
    raising: str
    holds_the_next: bool


SITES = st.builds(
    Site,
    st.sampled_from(["ROWS", "COLS", "TWIN", "LOW", "HIGH", "AUTO", ""]),
    st.sampled_from(["with", "with", "with", *ENTRIES]),
    st.sampled_from(["jitted", "eager", "rematted", "looped", "implicit"]),
    st.sampled_from(["raise_if_error()", "raise_if_error()", "flush()", "after", "at the end"]),
    st.sampled_from([False, False, True]),
)
PROGRAMS = st.lists(SITES, min_size=2, max_size=3)


def block(sites, index=0, outer=""):
    if index == len(sites):
        return ""
    site = sites[index]
    mesh = site.mesh or outer
    array = f"put(data[{index}], {mesh})" if mesh else f"jnp.asarray(data[{index}])"
    inner = block(sites, index + 1, mesh) if site.holds_the_next else ""
    body = f"{inner}out[{index}] = jax.device_get({site.check}({array}))\n"
    body += f"{site.raising}\n" if site.raising.endswith(")") else ""
    text = f"{ENTRIES[site.entry].format(site.mesh)}\n{indent(body, '    ')}" if site.mesh else body
    text += "raise_if_error()\n" if site.raising == "after" else ""
    return text + ("" if site.holds_the_next else block(sites, index + 1, outer))


def source(sites):
    return PRELUDE + indent(f"{block(sites)}raise_if_error()\nreturn out\n", "    ")


@given(PROGRAMS)
def test_a_fix_leaves_no_finding_and_keeps_every_check_and_raise(sites):
    with scratch_tree({"job.py": source(sites)}) as tree:
        findings = tree.findings(*RULE)
        tree.run(*RULE, "--unsafe-fixes")
        after = tree.read("job.py")
        assert (after != source(sites)) == any(finding["fix"] for finding in findings)
        assert after == source(sites) or not tree.findings(*RULE)
    for word in ("flush()", "device_get"):
        assert after.count(word) == source(sites).count(word)
    assert after.count("raise_if_error()") >= source(sites).count("raise_if_error()")


@pytest.mark.jax
@settings(max_examples=max(3, settings().max_examples // 8))
@given(PROGRAMS)
def test_findings_are_real_and_fixes_keep_values_and_errors(sites):
    def run(state):
        return real_jax.run("check.py", tree.root, str(len(sites)), state)

    with scratch_tree({"job.py": source(sites), "check.py": CHECK}) as tree:
        before = run("original")
        findings = tree.findings(*RULE, "job.py", jax=real_jax.VERSION)
        assert bool(findings) == (before.status != 0), source(sites) + before.stderr
        tree.run(*RULE, "--unsafe-fixes", "job.py", jax=real_jax.VERSION)
        is_fixed = tree.read("job.py") != source(sites)
        event("fixed" if is_fixed else "reported" if findings else "silent")
        if is_fixed:
            after = run("fixed")
            assert after.status == 0, tree.read("job.py") + after.stderr
