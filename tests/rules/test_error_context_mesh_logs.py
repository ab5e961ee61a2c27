"""A program crashes under real JAX, its log is piped through jaxfix, and then it runs right."""

import pytest
import real_jax
from harness import code

from jaxfix.codemods.analysis.facts import Fact, Mesh, Raised, Site
from jaxfix.codemods.engine.registry import RULES
from jaxfix.codemods.observe.refusals import explained

SAME = "The error code state and the predicate must be on the same mesh, but got {} and {} respectively."
ONE_AXIS = "AbstractMesh('a': 8, axis_types=(Explicit,))"
KERNEL = """
import jax
import jax.numpy as jnp
from jax._src.error_check import set_error_if


@jax.jit
def root(x):
    set_error_if(x < 0, "negative input")
    return jnp.sqrt(x)
"""
STAGES = """
import jax
from jax._src.error_check import raise_if_error
from kernel import root


def first(mesh, values):
    with jax.set_mesh(mesh):
        y = root(jax.device_put(values, jax.P(*mesh.axis_names)))
        raise_if_error()
    return jax.device_get(y)


def second(mesh, values):
    with jax.set_mesh(mesh):
        y = root(jax.device_put(values, jax.P(*mesh.axis_names)))
    raise_if_error()
    return jax.device_get(y)
"""
DRIVER = """
import json

import jax
import stages
from error_checks import verify_roots

one, other = (jax.make_mesh((8,), (name,)) for name in json.loads('["rows", "cols"]'))
verify_roots(lambda a, b: ({}))
"""
UNDECIDED = {
    "meshes from settings": "stages.first(one, a), stages.second(other, b)",
    "no visible caller": "vars(stages)['first'](one, a), vars(stages)['first'](other, b)",
}


def traceback(tree, message, *frames):
    lines = [
        f'  File "/srv/job/{name}", line {line}, in f\n    {text}\n'
        for name, line, text in located(tree, frames)
    ]
    return f"Traceback (most recent call last):\n{''.join(lines)}{message}\n"


def located(tree, frames):
    for name, line in frames:
        yield name, line, tree.read(name).splitlines()[line - 1].strip()


@pytest.mark.jax
@pytest.mark.parametrize("calls", UNDECIDED.values(), ids=UNDECIDED)
def test_the_log_settles_what_the_source_does_not(tree, calls):
    tree.write({"kernel.py": KERNEL, "stages.py": STAGES, "main.py": DRIVER.format(calls)})
    assert not tree.findings(jax=real_jax.VERSION)
    crash = real_jax.run("main.py", tree.root)
    [finding] = tree.findings("--from-error", "-", stdin=crash.stderr, jax=real_jax.VERSION)
    assert "mesh (rows=8)" in finding["message"] and "mesh (cols=8)" in finding["message"]
    assert tree.run("--from-error", "-", stdin=crash.stderr, jax=real_jax.VERSION).status == 0
    real_jax.assert_passes("main.py", tree.root)


DISPATCH = """
import importlib

import jax
from jax._src.error_check import raise_if_error

ROWS, COLS = jax.make_mesh((8,), ("rows",)), jax.make_mesh((8,), ("cols",))


def run(a, b, name="kernel:root"):
    module, _, attribute = name.partition(":")
    kernel = getattr(importlib.import_module(module), attribute)
    with jax.set_mesh(ROWS):
        x = kernel(jax.device_put(a, jax.P("rows")))
        raise_if_error()
    with jax.set_mesh(COLS):
        y = kernel(jax.device_put(b, jax.P("cols")))
        raise_if_error()
    return jax.device_get((x, y))
"""


@pytest.mark.jax
def test_the_call_path_leads_through_a_call_that_the_source_hides(tree):
    main = "import job\nfrom error_checks import verify_roots\nverify_roots(job.run)\n"
    tree.write({"kernel.py": KERNEL, "job.py": DISPATCH, "main.py": main})
    crash = real_jax.run("main.py", tree.root)
    assert tree.run("--from-error", "-", stdin=crash.stderr, jax=real_jax.VERSION).status == 0
    real_jax.assert_passes("main.py", tree.root)


LIBRARY = """
import jax
import jax.numpy as jnp
from jax._src.error_check import raise_if_error
from kernel import root


def run(mesh, values, function=root):
    with jax.set_mesh(mesh):
        y = function(jax.device_put(values, jax.P(*mesh.axis_names)))
        raise_if_error()
    return jax.device_get(y)


def plain(values):
    y = root(jnp.asarray(values))
    raise_if_error()
    return jax.device_get(y)


def rows(values):
    with jax.set_mesh(jax.make_mesh((8,), ("rows",))):
        y = root(jax.device_put(values, jax.P("rows")))
        raise_if_error()
    return jax.device_get(y)
"""
CALLER = """
import jax
import job
from error_checks import verify_roots
from jax._src.error_check import set_error_if

low, high = (jax.sharding.Mesh(part, "d") for part in (jax.devices()[:4], jax.devices()[4:]))
one, other = (jax.make_mesh((8,), (name,)) for name in "ab")
own = jax.jit(lambda x: set_error_if(x < 0, "negative input") or x**0.5)
verify_roots(lambda a, b: ({}))
"""
FROM_OUTSIDE = {
    "a jitted call with no frame inside it": "job.run(low, a), job.run(high, b)",
    "a check outside the project": "job.run(one, a, own), job.run(other, b, own)",
    "a failure under no mesh": "job.rows(a), job.plain(b)",
}


@pytest.mark.jax
@pytest.mark.parametrize("calls", FROM_OUTSIDE.values(), ids=FROM_OUTSIDE)
def test_a_library_is_mended_from_the_log_of_its_caller(tree, calls):
    tree.write({"kernel.py": KERNEL, "job.py": LIBRARY, "unseen": CALLER.format(calls)})
    assert not tree.findings(jax=real_jax.VERSION)
    crash = real_jax.run("unseen", tree.root)
    assert tree.run("--from-error", "-", stdin=crash.stderr, jax=real_jax.VERSION).status == 0
    real_jax.assert_passes("unseen", tree.root)


def test_a_failure_in_jax_numpy_shows_that_its_checks_were_on(tree):
    stages = STAGES.replace("from kernel import root", "from jax.numpy import log as root")
    tree.write({"stages.py": stages.replace("    return", "        root(y)\n    return", 1)})
    log = traceback(tree, f"ValueError: {WORDINGS['0.12.1']}", ("stages.py", 8))
    [finding] = tree.findings("--from-error", "-", stdin=log)
    assert finding["reason"] == "raise-outside-block"


WORDINGS = {
    "0.6.2": SAME.format(
        "AbstractMesh('a': 8, axis_types=(Explicit,))",
        "AbstractMesh('a': 4, 'b': 2, axis_types=(Explicit, Explicit))",
    ),
    "0.12.1": SAME.format(
        "AbstractMesh('a': 8, axis_types=(Explicit,), device_kind=cpu, num_cores=None, platform=cpu)",
        "AbstractMesh('a': 4, 'b': 2, axis_types=(Explicit, Explicit), device_kind=cpu, num_cores=None)",
    ),
    "at the raise": (
        "For primitive reduce_min, "
        "context mesh AbstractMesh('a': 4, 'b': 2, axis_types=(Explicit, Explicit)) "
        "should match the aval mesh AbstractMesh('a': 8, axis_types=(Explicit,)) for shape uint32[8@a]."
    ),
}
OTHER_DEVICES = (
    "Received incompatible devices for jitted computation. Got argument args[0] of get with shape "
    "Ref{uint32[]} and with device ids [0] on platform CPU and jit's context mesh with device ids [0, 1]"
)


def logged_meshes(message):
    site = Site("m.py", 1)
    _, told = explained([Fact(site, (site,), "exception", Raised("ValueError", message))])
    return told.data.state, told.data.predicate or told.data.current


@pytest.mark.parametrize("message", WORDINGS.values(), ids=WORDINGS)
def test_each_wording_names_the_state_and_the_use(message):
    assert RULES["error-context-mesh"].answers(f"ValueError: {message}")
    state, use = logged_meshes(message)
    assert state == Mesh(("a",), (8,), ("Explicit",))
    assert use == Mesh(("a", "b"), (4, 2), ("Explicit", "Explicit"))


def test_no_mesh_is_read_from_either_wording():
    empty = SAME.format(ONE_AXIS, "AbstractMesh((), axis_types=())")
    assert logged_meshes(empty)[1] == Mesh()
    assert logged_meshes(OTHER_DEVICES)[0] == Mesh()


def test_other_arrays_on_the_wrong_devices_are_not_this_rule():
    message = OTHER_DEVICES.replace("Ref{uint32[]}", "float32[8]")
    assert not RULES["error-context-mesh"].answers(f"ValueError: {message}")


@pytest.mark.parametrize("message", [WORDINGS["0.6.2"], OTHER_DEVICES])
def test_only_the_logged_site_changes_when_no_trace_is_shared(tree, message):
    tree.write({"kernel.py": KERNEL.replace("@jax.jit\n", ""), "stages.py": STAGES})
    log = traceback(tree, f"ValueError: {message}", ("stages.py", 8), ("kernel.py", 7))
    assert tree.run("--from-error", "-", stdin=log).status == 0
    assert tree.read("stages.py") == code(STAGES).replace(
        "import raise", "import error_checking_context, raise"
    ).replace("(mesh):", "(mesh), error_checking_context():", 1)


def test_a_log_does_not_make_a_fix_that_would_lose_an_error(tree):
    tree.write({"kernel.py": KERNEL, "stages.py": STAGES.replace("        raise_if_error()\n", "")})
    log = traceback(tree, f"ValueError: {WORDINGS['0.12.1']}", ("stages.py", 8), ("kernel.py", 8))
    [finding] = tree.findings("--from-error", "-", stdin=log)
    assert finding["fix"] is None and finding["reason"] == "raise-outside-block"


def test_a_fault_that_the_log_does_not_show_is_left(tree):
    unrelated = (
        "from jax._src.error_check import error_checking_context\nwith error_checking_context(m):\n    pass\n"
    )
    tree.write({"kernel.py": KERNEL, "stages.py": STAGES, "other.py": unrelated})
    log = traceback(tree, f"ValueError: {WORDINGS['0.12.1']}", ("stages.py", 8), ("kernel.py", 8))
    tree.run("--from-error", "-", stdin=log)
    assert tree.read("other.py") == unrelated and tree.read("stages.py") != code(STAGES)


def test_the_type_error_and_the_invented_module_are_answered(tree):
    tree.write({"job.py": "import jax\nwith jax.error_check.error_checking_context(m):\n    pass\n"})
    log = traceback(tree, "AttributeError: module 'jax' has no attribute 'error_check'", ("job.py", 2))
    findings = tree.findings("--from-error", "-", "--select", "error-context-mesh", stdin=log)
    assert any("jax._src.error_check" in finding["message"] for finding in findings)
    assert any("takes no argument" in finding["message"] for finding in findings)


@pytest.mark.parametrize(
    ("message", "reason"),
    [
        (SAME.format(ONE_AXIS, "AbstractMesh((), axis_types=())"), "predicate-elsewhere"),
        (SAME.format(ONE_AXIS, ONE_AXIS.replace("Explicit", "Manual")), "check-in-shard-map"),
        (
            "shard_map applied to the function 'any' was given an out_specs entry which is too long",
            "predicate-rank",
        ),
    ],
)
def test_a_log_that_blames_the_predicate_gets_no_context(tree, message, reason):
    tree.write({"kernel.py": KERNEL, "stages.py": STAGES})
    log = traceback(tree, f"ValueError: {message}", ("stages.py", 8), ("kernel.py", 8))
    [finding] = tree.findings("--from-error", "-", stdin=log)
    assert finding["fix"] is None and finding["reason"] == reason
