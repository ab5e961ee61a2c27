"""Releases, options, spellings, layout and crash logs of nested-compute-on."""

import ast
import re

import pytest
import real_jax
from harness import assert_declined, assert_silent, code, fix
from nested_compute_on_bench import RULE, prelude

from jaxfix.codemods.analysis.project import Project
from jaxfix.codemods.checking.settings import Settings
from jaxfix.codemods.engine.inspection import Task, inspect

NEW, OLD = prelude("new", (0, 12, 1)), prelude("old")
FIRST = "@on_device\ndef main(x):\n    return jnp.cos(inner(x))\n"
LOOP = "@on_device\ndef main(x):\n    for _ in range(2):\n        x = inner(x)\n    return x\n"
OLD_FIRST = '@compute_on("device")\ndef main(x):\n    return jnp.cos(inner(x))\n'
WRITE_UP = """
    import jax
    import jax.numpy as jnp

    @jax.compute_on(compute_type="cpu")
    def inner(x):
        return jnp.sin(x)

    @jax.compute_on(compute_type="gpu")
    def main(x):
        return inner(x) + 1
"""
RUN = "\nprint(jax.jit(main)(np.ones(3, 'f')))\n"


def fixed(source, **options):
    return fix(source, select=[RULE], **options)


@pytest.mark.parametrize(
    ("release", "old", "second", "new"),
    [
        ("0.4.35", True, False, False),
        ("0.10.0", True, False, False),
        ("0.10.1", False, True, True),
        ("0.11.0", False, True, True),
        ("0.11.1", False, True, True),
    ],
)
def test_each_form_nests_only_in_its_releases(release, old, second, new):
    sources = OLD + OLD_FIRST, prelude("new", (0, 10, 2)) + FIRST, NEW + FIRST
    assert [bool(fixed(source, target_jax=release)[1]) for source in sources] == [old, second, new]


def test_the_two_forms_may_be_mixed():
    source = prelude("new", (0, 10, 2)) + "from jax.experimental.compute_on import compute_on as tag\n"
    assert_silent(source + FIRST.replace("on_device", 'tag("device")'), target_jax="0.10.2", select=[RULE])


def test_the_other_way_is_the_alternative(tree):
    def finding(source, mode=None):
        path = str(tree.write({"app.py": source}).root / "app.py")
        settings = Settings((0, 12, 1), (0, 12, 1), frozenset({RULE}), compute_on=mode)
        return inspect(Project([str(tree.root)]), Task(path, settings)).findings[0]

    hoisting, inlining = finding(NEW + FIRST), finding(NEW + FIRST, "inline")
    assert (hoisting.alternative.label, hoisting.alternative.fix) == ("inline", inlining.fix)
    assert (inlining.alternative.label, inlining.alternative.fix) == ("hoist", hoisting.fix)
    assert finding(NEW + LOOP).alternative is None


def test_equal_types_are_inlined_unless_their_options_differ():
    same = FIRST.replace("on_device", "on_host")
    assert "loses no placement" in fixed(NEW + same)[1][0].message
    assert "fix hoists" in fixed(NEW + same, compute_on="hoist")[1][0].message
    tuned = 'compute_on(compute_type="device_host", out_memory_spaces=DEVICE, compiler_options={"a": 1})'
    assert "fix hoists" in fixed(NEW + FIRST.replace("on_device", tuned))[1][0].message


def test_lost_compiler_options_are_named():
    source = NEW.replace('"device_host",', '"device_host", compiler_options={"a": 1},') + LOOP
    assert "and its compiler_options" in fixed(source)[1][0].message


def test_an_earlier_split_is_used_again():
    once = fixed(NEW + LOOP)[0]
    twice = fixed(once + "\n\n" + LOOP.replace("main", "second"))[0]
    assert twice.count("def _inner_body") == 1
    assert twice.count("x = _inner_body(x)") == 2


@pytest.mark.parametrize(
    ("source", "release"), [(NEW + FIRST, "0.12.1"), (NEW + LOOP, "0.12.1"), (OLD + OLD_FIRST, "0.8.2")]
)
def test_tabs_and_line_endings_are_kept(source, release, tree):
    def restyled(text):
        return text.replace("    ", "\t").replace("\n", "\r\n").encode()

    tree.write({"app.py": restyled(source)}).run("--select", RULE, jax=release)
    assert tree.files()["app.py"] == restyled(fixed(source, target_jax=release)[0])


def test_many_paths_through_helpers_cost_no_more_than_the_helpers():
    helpers = "".join(f"def f{i}(x):\n    return f{i + 1}(x) + f{i + 1}(x * 2)\n" for i in range(30))
    result, findings = fixed(NEW + helpers + "f30 = inner\n" + FIRST.replace("inner(", "f0("))
    assert len(findings) == 1
    assert helpers in result  # a flag is a smaller diff than thirty copies


def test_a_very_long_path_is_reported():
    helpers = "".join(f"def f{i}(x):\n    return f{i + 1}(x) * 2\n" for i in range(300))
    source = OLD + helpers + "f300 = inner\n" + OLD_FIRST.replace("inner(", "f0(")
    assert_declined(source, "too-deep", target_jax="0.8.2")


def test_a_factory_with_set_up_work_is_not_run_twice():
    factory = "def make():\n    w = np.random.rand()\n    return lambda x: inner(x) * w\n\nstep = make()\n"
    result = fixed(NEW + factory + FIRST.replace("inner(", "step("))[0]
    assert result.count("= make()") == 1 and "inner(x) * w" in result and "@_unless_nested(on_host)" in result


def test_a_function_handed_to_an_unknown_library_may_run_there():
    source = NEW + "import solver\n" + FIRST.replace("inner(x)", "solver.solve(inner, x)")
    assert "with in_outer_region(True):" in fixed(source)[0]
    assert [finding.severity for finding in fixed(source)[1]] == ["warning"]
    assert_silent(NEW + FIRST.replace("inner(x)", "jax.pure_callback(inner, x, x)"))


SHARED = """
class A:
    def run(self, x):
        return jnp.cos(inner(x))
class B:
    def run(self, x):
        return x
LAYERS = [A(), B()]
def other(x):
    return [layer.run(x) for layer in LAYERS]
"""
TABLE = "STAGES = [inner, jnp.cos]\ndef other(x):\n    return STAGES[0](x)\n"


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("for _ in x: x = inner(x)", "in-a-loop"),
        ("if x.ndim: x = inner(x)", "conditional"),
        ("with open('f'): x = inner(x)", "other-block"),
        ("x = lax.map(inner, x)", "takes-other-work"),
        ("LOG.append(1); x = inner(x)", "side-effect"),
        ("key = rngs.draw(); x = inner(x) + key", "unresolved-call"),
        ("n = x.shape[0]; x = inner(x * 2) / n", "not-an-array"),
        ("global y; x = inner(x)", "indivisible"),
    ],
)
def test_forced_hoisting_says_why_a_call_cannot_move(body, reason):
    source = f"{NEW}LOG = []\n@on_device\ndef main(x, rngs):\n    {body}\n    return x\n"
    assert_declined(source, reason, compute_on="hoist")


def test_the_old_form_has_no_flag_for_what_other_code_shares():
    loop = LOOP.replace("_ in range(2)", "inner in STAGES").replace("on_device", 'compute_on("device")')
    assert_declined(OLD + TABLE + loop, "shared-function", target_jax="0.8.2")
    main = OLD_FIRST.replace("jnp.cos(inner(x))", "[layer.run(x) for layer in LAYERS]")
    assert_declined(OLD + SHARED + main, "shared-function", target_jax="0.8.2")


def test_a_second_region_sets_the_flag_that_is_there():
    main = FIRST.replace("jnp.cos(inner(x))", "[layer.run(x) for layer in LAYERS]")
    twice, [finding] = fixed(fixed(NEW + SHARED + main)[0] + main.replace("main", "second"))
    assert finding.message.startswith("`inner`")
    assert (twice.count("make_user_context"), twice.count("with in_outer_region(True):")) == (1, 2)


@pytest.mark.parametrize("release", ["0.8.2", "0.10.2", "0.12.1"])
def test_invented_spellings_get_the_fix_and_the_real_name(release, tree):
    findings = tree.write({"app.py": WRITE_UP}).findings("--select", RULE, jax=release)
    assert [finding["fix"] for finding in findings] == ["unsafe", "unsafe", "safe"]
    assert "`jax.experimental.compute_on.compute_on" in findings[0]["message"]
    assert '"cpu": it is "device_host"' in findings[0]["message"]
    assert "fix hoists" in findings[2]["message"]


@pytest.mark.parametrize("arguments", ["", '("cpu")', '(device="cpu")', "(jax.devices()[0])", "(KIND)"])
def test_two_misspelt_regions_are_a_nest_whatever_their_arguments(arguments):
    source = re.sub(r"\(compute_type=.*", arguments, WRITE_UP)
    assert [finding.line for finding in fixed(source)[1]][-1] == 10


def test_an_invented_spelling_under_partial_is_named():
    source = WRITE_UP.replace("jax.compute_on(", "functools.partial(jax.compute_on, ")
    assert ["JAX has no function" in finding.message for finding in fixed(source)[1]].count(True) == 2


@pytest.mark.parametrize("release", ["0.10.2", "0.12.1"])
def test_an_import_shim_means_the_new_form(release):
    shim = """
        try:
            from jax.experimental.compute_on import compute_on2 as compute_on
        except ImportError:
            from jax.experimental.compute_on import compute_on
    """
    source = NEW.replace("from jax.experimental.compute_on import compute_on\n", code(shim)) + FIRST
    assert "inner_out = inner(x)" in fixed(source, target_jax=release)[0]


def test_invented_blocks_are_split():
    source = 'with jax.compute_on("gpu"):\n    a = f(1)\n    with jax.compute_on("cpu"):\n        b = f(a)\n'
    assert [type(node) for node in ast.parse(fixed(source)[0]).body] == [ast.With, ast.With]


@pytest.mark.jax
def test_a_write_up_runs_after_unsafe_fixes(tree):
    check = "import app, placement\nplacement.assert_placed(app.main, 1.0, sine='host', add='device')\n"
    tree.write({"app.py": WRITE_UP}).run("--unsafe-fixes", jax=real_jax.VERSION)
    real_jax.assert_passes("check.py", tree.write({"check.py": check}).root)


@pytest.mark.jax
def test_old_decorators_are_upgraded_and_unnested_in_one_run(tree):
    check = "import app, placement\nplacement.assert_placed(app.main, 1.0, sine='host', cosine='device')\n"
    tree.write({"app.py": OLD + OLD_FIRST}).run("--unsafe-fixes", jax=real_jax.VERSION)
    real_jax.assert_passes("check.py", tree.write({"check.py": check}).root)


UNDECIDED = {
    "a backward rule that only the run shows to be differentiated": """
        @jax.custom_vjp
        def act(x):
            return jnp.cos(x)

        act.defvjp(lambda x: (act(x), None), lambda _, g: (inner(g),))

        @on_device
        def loss(x):
            return act(x).sum()

        def main(x):
            return getattr(jax, bytes.fromhex("67726164").decode())(lambda y: loss(y))(x)
    """,
    "a callee in a module that is imported by name": """
        import importlib

        @on_device
        def step(x):
            return jnp.cos(importlib.import_module(__name__).inner(x))

        def main(x):
            return step(x)
    """,
}


@pytest.mark.jax
@pytest.mark.parametrize("name", UNDECIDED)
def test_a_crash_settles_what_the_source_leaves_open(name, tree):
    tree.write({"app.py": prelude("new") + code(UNDECIDED[name]) + RUN})
    assert tree.findings("--select", RULE, jax=real_jax.VERSION) == []
    crash = real_jax.run("app.py", tree.root)
    assert "Nesting `compute_on`" in crash.stderr
    tree.run("--from-error", "-", "--unsafe-fixes", jax=real_jax.VERSION, stdin=crash.stderr)
    real_jax.assert_passes("app.py", tree.root)


@pytest.mark.jax
def test_a_crash_is_answered_in_one_pass_and_for_its_region_only(tree):
    failing = LOOP.replace("main(x):", "step(x):\n    x = inner(x)") + "def main(x):\n    return step(x)\n"
    untouched = FIRST.replace("main", "never_called")
    tree.write({"app.py": prelude("new") + untouched + failing + RUN})
    tree.run("--from-error", "-", jax=real_jax.VERSION, stdin=real_jax.run("app.py", tree.root).stderr)
    real_jax.assert_passes("app.py", tree.root)
    assert untouched in tree.read("app.py")


@pytest.mark.jax
def test_a_crash_that_no_call_explains_is_reported_at_its_region(tree):
    source = """
        class Wave:
            def __pow__(self, x):
                return inner(x)

        @on_device
        def main(x):
            return Wave() ** x
    """
    tree.write({"app.py": prelude("new") + code(source) + RUN})
    tree.write({"crash.log": real_jax.run("app.py", tree.root).stderr})
    (finding,) = tree.findings("--from-error", "crash.log", jax=real_jax.VERSION)
    assert "overloaded operator" in finding["message"]
    assert tree.read("app.py").splitlines()[finding["line"] - 1] == "@on_device"


@pytest.mark.parametrize(
    "ending", ["Current stack: ['device', 'device_host']", "Current compute_on type: device"]
)
def test_an_old_log_shows_that_unknown_types_differ(ending, tree):
    source = OLD + 'import os\nKIND = os.environ["WHERE"]\n'
    source += "def main(x):\n  with compute_on(KIND):\n    x = jnp.cos(inner(x))\n    return inner(x)\n"
    log = f"""
        Traceback (most recent call last):
          File "/srv/job/app.py", line {source.count(chr(10)) - 1}, in main
            x = jnp.cos(inner(x))
          File "/usr/lib/python3.12/contextlib.py", line 80, in inner
            with self._recreate_cm():
        NotImplementedError: Nesting `compute_on` with different compute types is not supported yet. {ending}
    """
    assert tree.write({"app.py": source}).findings("--select", RULE, jax="0.8.2") == []
    tree.run("--from-error", "-", jax="0.8.2", stdin=code(log))
    assert tree.read("app.py").endswith(
        "  inner_out = inner(x)\n  with compute_on(KIND):\n    x = jnp.cos(inner_out)\n  return inner(x)\n"
    )
