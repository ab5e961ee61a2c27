"""Error checks and collectives are found through libraries, callbacks, fixtures and calls left unresolved."""

import pytest
from error_context_mesh_texts import CLEAR, HEAD, analysed, reasons, verdict
from harness import assert_declined, code, fix

IMPORTS = "import flax.linen as nn, haiku as hk, optax\nfrom flax import nnx, training\n"
LINEN = "class Net(nn.Module):\n    def __call__(self, x):\n        return work(x)\n"
NNX = "class Net(nnx.Module):\n    def __call__(self, x):\n        return work(x)\n"
STATE = "state = training.train_state.TrainState.create(apply_fn=Net().apply, tx=optax.sgd(1))\n"
CHAIN = "tx = optax.chain(optax.sgd(1), optax.GradientTransformation(None, lambda g, s, p=None: work(g)))\n"
CALLBACKS = """\
class Hook:
    def on_step(self, x):
        work(x)
class Trainer:
    def __init__(self):
        self.hooks = []
        self.hooks.append(Hook())
    def step(self, x):
        for hook in self.hooks:
            hook.on_step(x)
"""

# Definitions, and a statement that runs `work` through them.
ROUTES = {
    "apply": (LINEN, "Net().apply({}, x)"),
    "apply_fn": (LINEN + STATE, "jax.jit(lambda s: s.apply_fn({}, x))(state)"),
    "merge": (NNX + "graph, weights = nnx.split(Net())\n", "nnx.merge(graph, weights)(x)"),
    "chain": (CHAIN, "tx.update(x, None)"),
    "transform": ("net = hk.transform(lambda x: work(x))\n", "net.apply({}, None, x)"),
    "callbacks": (CALLBACKS, "Trainer().step(x)"),
    "a library with no model": ("import lib\nloop = lib.Loop(on_step=work)\n", "loop.run(x)"),
}


def on_both_meshes(statement):
    site = (
        f"    with jax.set_mesh({{}}):\n        {statement.replace('{}', '{{}}')}\n        raise_if_error()\n"
    )
    return f"def main(x):\n{site.format('A')}{site.format('B')}"


@pytest.mark.parametrize(("definitions", "statement"), ROUTES.values(), ids=ROUTES)
def test_a_check_is_found(definitions, statement):
    result, _ = analysed(f"{IMPORTS}def work(x):\n    check(x)\n{definitions}{on_both_meshes(statement)}")
    assert result.count("error_checking_context()") == 1
    assert (CLEAR in result) == ("jit" in statement or "lib" in definitions)


@pytest.mark.parametrize(("definitions", "statement"), ROUTES.values(), ids=ROUTES)
def test_a_collective_is_found(definitions, statement):
    work = "def work(x):\n    return jax.lax.vary_unreduced_cast(x, 'a')\n"
    body = f"@jax.shard_map(out_specs=jax.P(), check_vma=False)\ndef body(x):\n    return {statement}\n"
    assert_declined(
        f"import jax\n{IMPORTS}{work}{definitions}{body}", "unchecked", select=["typed-collective"]
    )


def test_a_raise_shows_that_an_unresolved_call_checks():
    result, [finding] = analysed(on_both_meshes("x.model.run(x)"))
    assert CLEAR in result and "cannot be followed" in finding.message
    assert verdict(on_both_meshes("jnp.log(x)")) == "silent"
    assert not fix(HEAD.replace("set_error_if", "print") + on_both_meshes("x.model.run(x)"))[1]


def test_a_function_that_an_unknown_object_keeps_may_be_cached():
    body = "def attach(holder):\n    holder.step = jitted\n" + on_both_meshes("check(x); x.step(x)")
    assert CLEAR in analysed(body)[0]


def test_an_error_that_a_test_waits_for_is_left():
    body = "check(x)\nwith pytest.raises({}):\n    jax.jit(raise_if_error)()\n"
    assert verdict(body.format("ValueError")) == "silent"
    assert reasons(body.format("JaxValueError")) == {"traced-raise"}


def test_a_mocked_mesh_is_no_mesh():
    assert verdict("@mock.patch('jax.set_mesh')\n" + on_both_meshes("check(x)")) == "silent"


TESTS = {
    "two tests": """
        def test_a(x):
            with jax.set_mesh(A):
                check(x)
                raise_if_error()
        def test_b(x):
            with jax.set_mesh(B):
                check(x)
                raise_if_error()
        """,
    "parameters": """
        @pytest.mark.parametrize("mesh", [A, B])
        def test_it(mesh, x):
            with jax.set_mesh(mesh):
                check(x)
                raise_if_error()
        """,
    "a decorator that enters the mesh": """
        def on(mesh):
            def decorate(test):
                def run():
                    with jax.set_mesh(mesh):
                        test()
                return run
            return decorate
        @on(A)
        def test_a():
            check(jnp.ones(8))
            raise_if_error()
        @on(B)
        def test_b():
            check(jnp.ones(8))
            raise_if_error()
        """,
    "a fixture that keeps the mesh on self": """
        class TestIt:
            @pytest.fixture(params=[A, B], autouse=True)
            def choose(self, request):
                self.mesh = request.param
            def test_it(self, x):
                with jax.set_mesh(self.mesh):
                    check(x)
                    raise_if_error()
        """,
    "an automatic fixture that raises": """
        @pytest.fixture(params=[A, B], autouse=True)
        def on_mesh(request):
            with jax.set_mesh(request.param):
                yield
                raise_if_error()
        def test_it(x):
            check(x)
        """,
}


@pytest.mark.parametrize("tests", TESTS.values(), ids=TESTS)
def test_the_tests_of_a_module_share_a_process(tree, tests):
    text = f"import pytest\n{HEAD}{code(tests)}"
    assert tree.write({"test_it.py": text}).run().status == 0
    assert tree.read("test_it.py").count("error_checking_context()") == 1
    assert not tree.write({"test_it.py": text.replace('("b",)', '("a",)')}).findings()


SHIMS = {
    "a guarded import": """
        try:
            from jax._src.error_check import raise_if_error as flush, set_error_if as fail_if
        except ImportError:
            def fail_if(predicate, message): pass
            def flush(): pass
        """,
    "a switch": """
        import os
        from jax._src import error_check
        IS_ON = os.getenv("CHECKS")
        fail_if = error_check.set_error_if if IS_ON else lambda predicate, message: None
        flush = error_check.raise_if_error if IS_ON else lambda: None
        """,
}


@pytest.mark.parametrize("shim", SHIMS.values(), ids=SHIMS)
def test_checks_that_another_module_renames(tree, shim):
    main = """
        import jax
        from checks import fail_if, flush
        for axis in ("a", "b"):
            with jax.set_mesh(jax.make_mesh((8,), (axis,))):
                fail_if(x < 0, "negative")
                flush()
        """
    assert tree.write({"checks.py": shim, "main.py": main}).run().status == 0
    assert "error_checking_context()" in tree.read("main.py")


def test_a_table_of_reductions_is_followed_row_by_row():
    source = """
        import jax
        import jax.numpy as jnp
        from jax import lax
        ROWS = [(jnp.sum, lax.psum), (jnp.max, lax.pmax)]
        @jax.shard_map(in_specs=jax.P("a"), out_specs=jax.P())
        def body(x):
            return [combine(lax.pcast(local(x), "a", to="unreduced"), "a") for local, combine in ROWS]
        """
    assert '[combine(local(x), "a") for' in fix(source)[0]


def test_a_cast_that_a_setting_switches_on():
    source = """
        import jax
        from jax import lax
        def stage(x, is_lazy):
            return lax.pcast(x, "a", to="unreduced") if is_lazy else x
        def least(x, is_lazy):
            return lax.pmin(stage(x.min(), is_lazy), "a")
        jax.shard_map(lambda x: least(x, True), in_specs=jax.P("a"), out_specs=jax.P())
        """
    assert_declined(source, "cast-not-found")
