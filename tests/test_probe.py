"""The probe, inside the installed JAX."""

import ast
import shlex
import sys
from pathlib import Path

import pytest
import real_jax
from harness import code, scratch_tree

from jaxfix.codemods.analysis.facts import Collective, ErrorCheck, PallasCall, Raised, Region
from jaxfix.codemods.engine import objections
from jaxfix.codemods.observe.runner import Program, Trial, runner_of

pytestmark = pytest.mark.jax
MAIN = f"JAX_DISABLE_MOST_OPTIMIZATIONS=1 {shlex.quote(sys.executable)} main.py"

PROGRAM = """
    import warnings
    import jax
    import jax.numpy as jnp
    from jax._src import compute_on
    from jax.experimental import pallas as pl

    def placed(kind):
        if hasattr(compute_on, "compute_on_p") and not hasattr(compute_on, "compute_on2"):
            return compute_on.compute_on(compute_type=kind, out_memory_spaces=jax.memory.Space.Device)
        return compute_on.compute_on(kind)

    @placed("device_host")
    def inner(x):
        return x + 1

    @placed("device")
    def outer(x):
        return inner(x)

    def kernel(x_ref, o_ref):
        o_ref[...] = x_ref[...] * 2

    def double(x, settings, **more):
        spec = pl.BlockSpec((settings["block"],), lambda i: (i,))
        shape, grid = jax.ShapeDtypeStruct(x.shape, x.dtype), (pl.cdiv(len(x), settings["block"]),)
        return pl.pallas_call(kernel, out_shape=shape, grid=grid, in_specs=[spec], out_specs=spec, **more)(x)

    def check(size):
        from jax._src import error_check
        with jax.set_mesh(jax.make_mesh((size,), ("i",), axis_types=(jax.sharding.AxisType.Explicit,))):
            x = jax.device_put(jnp.ones(8), jax.P("i"))
            jax.shard_map(lambda x: jax.lax.pmax(x, "i"), out_specs=jax.P())(x)
            error_check.set_error_if(x < 0, "negative")

    try:
        jax.make_jaxpr(outer)(1.0)
    except NotImplementedError:
        pass
    assert double(jnp.ones(3000), {"block": 100}).sum() == 6000
    jax.vmap(lambda x: double(x, {"block": 1024}, interpret=True))(jnp.ones((2, 3000), "bfloat16"))
    for step in range(20_000):
        warnings.warn(f"step {step}", DeprecationWarning)
    if hasattr(jax, "set_mesh"):
        check(4)
        try:
            check(2)
        except ValueError:
            pass
    items = [1.0, 2.0]
    jnp.sum(items)
"""
needs_meshes = pytest.mark.skipif(real_jax.RELEASE < (0, 8), reason="this JAX has no set_mesh")


@pytest.fixture(scope="module")
def run():
    with scratch_tree({"main.py": PROGRAM}) as tree:
        program = Program(f"cd {shlex.quote(str(tree.root))} && {MAIN}", 300, [str(tree.root)], "v5e", 4)
        with runner_of(program) as runner:
            return runner.run("")


def facts(run, data):
    return [(fact, fact.data) for fact in run.facts if isinstance(fact.data, data)]


def source_at(site):
    first, start, _, end = site.span
    return code(PROGRAM).splitlines()[first - 1][start:end]


def test_every_hook_suits_this_jax(run):
    assert (run.jax, run.unknown) == (real_jax.VERSION, {})


def test_a_region_knows_the_one_round_it(run):
    ((fact, region),) = [(fact, region) for fact, region in facts(run, Region) if region.outer]
    assert source_at(fact.site) == "inner(x)"
    assert (region.compute_type, region.function.function) == ("device_host", "inner")
    assert (region.outer.compute_type, region.outer.function.function) == ("device", "outer")


def test_a_tpu_kernel_runs_on_the_cpu_and_meets_the_chips_rule(run):
    (fact, odd), (_, even), (_, batched) = facts(run, PallasCall)
    assert odd.blocks[0][:4] == ("args[0]", (100,), (3000,), "float32") and not odd.is_interpreted
    assert "rank 1 block shapes" in odd.blocks[0].rejected
    assert source_at(odd.blocks[0].spec).startswith("pl.BlockSpec(")
    assert fact.site.seen(ast.parse('settings["block"]').body[0].value).value == 100
    assert even.is_interpreted and not any(block.rejected for block in even.blocks)
    assert batched.blocks[0].block == (None, 1024) and "last two dimensions" in batched.blocks[0].rejected


@needs_meshes
def test_the_meshes_at_each_error_check(run):
    first, second = (check for _, check in facts(run, ErrorCheck))
    assert (first.state, first.predicate.sizes, first.is_refused) == (None, (4,), False)
    assert (second.state.sizes, second.predicate.sizes, second.is_refused) == ((4,), (2,), True)
    assert source_at(second.mesh_set[-1]).startswith("jax.set_mesh(")
    assert source_at(second.state_made[0]) == "check(4)"


@needs_meshes
def test_the_kinds_at_a_collective(run):
    assert {data for _, data in facts(run, Collective)} == {
        Collective("pmax", ("i",), ((("i", "varying"),),))
    }


def test_an_exception_has_its_expression_and_operands(run):
    (fact,) = (fact for fact in run.facts if fact.kind == "exception")
    items = fact.site.seen(ast.Name("items"))
    assert (fact.data.type, source_at(fact.site)) == ("TypeError", "jnp.sum(items)")
    assert (items.type, items.item(1).value) == ("list", 2.0)


def test_facts_stay_bounded_in_a_loop(run):
    assert 1 <= sum(raised.message.startswith("step") for _, raised in facts(run, Raised)) <= 16


KERNELS = """
    import jax
    import jax.numpy as jnp
    from jax.experimental import pallas as pl

    BLOCK = 100

    def launch(kernel, x, steps):
        spec = pl.BlockSpec((BLOCK,), lambda i: (i,))
        shape = jax.ShapeDtypeStruct(x.shape, x.dtype)
        return pl.pallas_call(kernel, out_shape=shape, grid=(steps,), in_specs=[spec], out_specs=spec)

    def double(x_ref, o_ref):
        o_ref[...] = x_ref[...] * 2

    def below_the_peak(x_ref, o_ref):
        o_ref[...] = jnp.where(x_ref[...].max() > 50, 0, x_ref[...])

    def right(x):
        return launch(double, x, pl.cdiv(len(x), BLOCK))(x)

    def reads_the_padding(x):
        return launch(below_the_peak, x, pl.cdiv(len(x), BLOCK))(x)

    def right_for_one_length(x):
        return launch(double, x, len(x) // 100 if BLOCK == 100 else 2)(x)

    for function in (right, reads_the_padding, right_for_one_length):
        function(jnp.ones(200))
"""


def test_resized_kernels_are_compared_with_poison_and_on_a_second_shape(tree, monkeypatch):
    monkeypatch.chdir(tree.write({"main.py": KERNELS}).root)
    path = str(tree.root / "main.py")
    sampled = {path: ["right", "reads_the_padding", "right_for_one_length"]}
    with runner_of(Program(MAIN, 300, [str(tree.root)])) as runner:
        runner.run("", Trial(sampled=sampled, is_reference=True))
        resized = code(KERNELS).replace("BLOCK = 100", "BLOCK = 128").encode()
        trial = runner.run("", Trial({path: resized}, sampled=sampled))
    problems = {(each.function[1], each.level) for each in trial.comparisons if each.problem}
    assert {("reads_the_padding", "function"), ("right_for_one_length", "second")} <= problems
    assert ("right_for_one_length", "function") not in problems
    assert [each.problem for each in trial.comparisons if each.function[1] == "right"] == ["", ""]
    assert "padding" in objections.changed_values(trial)


@needs_meshes
def test_a_context_that_swallows_an_error_is_seen(tree, monkeypatch):
    source = """
        import jax.numpy as jnp
        from jax._src.error_check import error_checking_context, raise_if_error, set_error_if
        with error_checking_context():
            set_error_if(jnp.array(False), "never")
        with error_checking_context():
            set_error_if(jnp.array(True), "dropped on the way out")
        set_error_if(jnp.array(True), "hidden")
        with error_checking_context():
            raise_if_error()
    """
    monkeypatch.chdir(tree.write({"main.py": ""}).root)
    with runner_of(Program(MAIN, 300, [str(tree.root)])) as runner:
        trial = runner.run("", Trial({str(tree.root / "main.py"): code(source).encode()}))
    assert sorted(site.line for site in trial.swallowed) == [5, 8]


def test_it_has_only_the_syntax_of_python_3_9():
    for path in (Path(__file__).parent.parent / "codemods/observe/probe").glob("*.py"):
        tree = ast.parse(path.read_text(), feature_version=(3, 9))
        assert "jaxfix" not in {
            (n.module or "").split(".")[0] for n in ast.walk(tree) if isinstance(n, ast.ImportFrom)
        }
